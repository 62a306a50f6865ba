"""Holding a recognizer's own agents to the actor's threshold: an agent that cannot reach a goal stops the run."""

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.protocol import Actor
from gr_runner.errors import UnreachableGoalError
from gr_runner.types import Goal, goal_label

_LEAST_SUCCESS_RATE = 0.5
_ATTEMPTS_FOR_A_RATE = 20


def require_competence(
    loop: EpisodeLoop, agent: Actor, goal: Goal, max_attempts: int, rate_in_training: float | None
) -> None:
    """As an actor must, the agent has to reach the goal within `max_attempts`.

    Even an agent that learnt nothing may do that by luck. So if its last evaluation in training mostly failed, it must
    also succeed in half of its attempts here. One that did well there is spared this, since noise may be to blame.
    """
    if loop.until_success(agent, goal, 0, max_attempts).success is False:
        raise _incompetent(goal, f"{max_attempts} attempts in a row failed")
    if rate_in_training is not None and rate_in_training < _LEAST_SUCCESS_RATE:
        successes = sum(bool(loop.attempt(agent, goal, 1 + number).success) for number in range(_ATTEMPTS_FOR_A_RATE))
        if successes < _LEAST_SUCCESS_RATE * _ATTEMPTS_FOR_A_RATE:
            raise _incompetent(
                goal,
                f"its training ended at {rate_in_training:.0%} success, "
                f"and {successes} of {_ATTEMPTS_FOR_A_RATE} new attempts succeeded",
            )


def _incompetent(goal: Goal, evidence: str) -> UnreachableGoalError:
    return UnreachableGoalError(
        f"The recognizer's own agent has not learnt to reach the goal {goal_label(goal)}: {evidence}. "
        "Its scores would not show what the method can do.\n"
        "Raise recognizer.agent.train.timesteps, or choose another recognizer.agent.algorithm. In a run that plays "
        "its own episodes, rollout.require_success=false accepts agents that fail."
    )
