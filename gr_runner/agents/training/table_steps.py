"""Steps a training environment for Q-learning, whose states are tuples of whole numbers."""

from typing import TYPE_CHECKING, NamedTuple, cast

from gr_runner.agents.policy.table import state_keys, state_of
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.envs.spaces import parts_of

if TYPE_CHECKING:
    from gr_runner.envs.simulators.minigrid import GridSimulator, Pose

TableState = tuple[int, ...]

_REWARDS_OF_THE_STATE_ALONE = ("success", "sparse", "distance")


class Transition(NamedTuple):
    state: TableState
    reward: float
    terminated: bool


class TableSteps:
    def __init__(self, env: TrainingEnv) -> None:
        self._env, self._keys = env, state_keys(env.observation_space)

    def reset(self, seed: int | None) -> TableState:
        return state_of(self._env.reset(seed=seed)[0], self._keys)

    def step(self, action: int) -> tuple[Transition, bool]:
        """The transition, and whether a time limit cut the episode off there."""
        observation, reward, terminated, truncated, _ = self._env.step(action)
        return Transition(state_of(observation, self._keys), reward, terminated), truncated


class RememberedGridSteps(TableSteps):
    """In the built-in grid a move always has the same outcome, so the simulator is asked about each move only once."""

    def __init__(self, env: TrainingEnv) -> None:
        super().__init__(env)
        self._simulator = cast("GridSimulator", env.unwrapped)
        self._limit = min(env.step_limit, self._simulator.max_steps)
        self._outcomes: dict[tuple[TableState, int], Transition] = {}
        self._poses: dict[TableState, Pose] = {}

    def reset(self, seed: int | None) -> TableState:
        self._state, self._steps = super().reset(seed), 0
        self._poses[self._state] = self._simulator.pose
        return self._state

    def step(self, action: int) -> tuple[Transition, bool]:
        move = self._state, action
        if (outcome := self._outcomes.get(move)) is None:
            self._simulator.pose = self._poses[self._state]
            outcome = self._outcomes[move] = super().step(action)[0]
            self._poses[outcome.state] = self._simulator.pose
        self._state, self._steps = outcome.state, self._steps + 1
        return outcome, self._steps >= self._limit


def table_steps(spec: ModelSpec, env: TrainingEnv) -> TableSteps:
    """Remembers moves where that gives the same table, which is several times quicker."""
    domain, train = spec.domain, spec.learning.train
    is_plain_grid = domain.is_built_in() and domain.motion_model() == "turn_and_step" and not domain.kwargs
    has_image = "image" in parts_of(env.observation_space)
    is_repeatable = train.reward in _REWARDS_OF_THE_STATE_ALONE and train.action_repeat == 1
    return RememberedGridSteps(env) if is_plain_grid and not has_image and is_repeatable else TableSteps(env)
