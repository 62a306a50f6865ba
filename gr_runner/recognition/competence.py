"""Stops a run if one of the recognizer's own agents cannot reach its goal, since the scores would mislead."""

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.protocol import Actor
from gr_runner.errors import UnreachableGoalError
from gr_runner.types import Goal, goal_label

_LEAST_SUCCESS_RATE = 0.5
_TRIALS = 20


def require_competence(
    loop: EpisodeLoop, agent: Actor, goal: Goal, max_attempts: int, rate_in_training: float | None
) -> None:
    """Like an actor, the agent must reach the goal within `max_attempts`.

    An untrained agent may manage that by luck, so one whose training ended in mostly failures must also succeed in
    half of some new trials. An agent that trained well is spared those, since the assumed noise may be to blame.
    """
    if loop.until_success(agent, goal, 0, max_attempts).success is False:
        evidence = f"{max_attempts} attempts in a row failed"
    elif rate_in_training is None or rate_in_training >= _LEAST_SUCCESS_RATE:
        return
    else:
        wins = sum(bool(loop.attempt(agent, goal, 1 + number).success) for number in range(_TRIALS))
        if wins >= _LEAST_SUCCESS_RATE * _TRIALS:
            return
        evidence = (
            f"its training ended at {rate_in_training:.0%} success, and {wins} of {_TRIALS} new attempts succeeded"
        )
    raise UnreachableGoalError(
        f"The recognizer's own agent has not learnt to reach the goal {goal_label(goal)}: {evidence}. "
        "Its scores would not show what the method can do.\n"
        "Raise recognizer.agent.train.timesteps, or choose another recognizer.agent.algorithm. In a run that plays "
        "its own episodes, rollout.require_success=false accepts agents that fail."
    )
