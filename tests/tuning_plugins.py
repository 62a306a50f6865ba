import os
import signal
import time
from pathlib import Path

from plugins import Constant

from gr_runner.recognition.nearest_goal import NearestGoal


class Knob(Constant):
    """As good as nearest_goal at knob=3, and at chance elsewhere. The environment arms its mishaps."""

    def __init__(self, knob=0):
        self.knob, self.nearest = knob, NearestGoal()

    def adapt(self, context, goals):
        super().adapt(context, goals)
        self.nearest.learn_domain(context, goals)
        self.nearest.adapt(context, goals)
        if os.environ.get("KNOB_CRASHES") == str(self.knob):
            os.kill(os.getpid(), signal.SIGKILL)
        if os.environ.get("KNOB_HANGS") == str(self.knob):
            Path(os.environ["KNOB_SIGN"]).write_text(str(os.getpid()))
            time.sleep(600)
        if self.knob < 0:
            raise RuntimeError("the knob came off")

    def score(self, observations):
        return self.nearest.score(observations) if self.knob == 3 else super().score(observations)


class Fussy(Knob):
    """At knob=4 it is as good as at 3, but fails where the actor is very noisy."""

    def __init__(self, knob=0, beta=1):
        super().__init__(min(knob, 3))
        self.is_fussy = knob == 4

    def adapt(self, context, goals):
        super().adapt(context, goals)
        if self.is_fussy and context.noise.epsilon > 0.5:
            raise RuntimeError("too noisy")
