"""`rl_agents`: recognizers on the episodes of trained RL agents, in the six built-in environments."""

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part

_ENVIRONMENTS = (
    "parking",
    "point_maze_four_rooms",
    "point_maze_obstacles",
    "panda_reach",
    "minigrid_crossing",
    "minigrid_lava",
)
_TASKS = ("L1", "L5")
_EPISODES = 20
_ACTOR_SEEDS = range(3001, 3006)  # No method may be fitted or developed on these seeds, or on the two below.
_AGENT_SEEDS = (3100, 3200)

_WITH_AGENTS = ("bayes", "draco", "aura", "graql", "graml")
_LEARNERS = ("neighbours", "lstm")
_RECOGNIZERS = (*_WITH_AGENTS, *_LEARNERS, "nearest_goal", "cost_difference", "mirroring", "inverse_planning")

BENCHMARK = Benchmark(
    title="Trained RL agents in six environments",
    protocol=(
        f"In each environment, {len(_ACTOR_SEEDS)} actors are trained with different seeds. Each plays {_EPISODES} "
        f"episodes toward every goal of the tasks {' and '.join(_TASKS)}, under the environment's default noise. "
        "The views are the default ones. A recognizer is told the true noise, and may simulate episodes and train "
        "agents of its own, but never sees the actor's. A built-in recognizer with agents is scored with "
        f"{len(_AGENT_SEEDS)} sets of them, which all the actors share."
    ),
    parts=[Part(name) for name in _ENVIRONMENTS],
    metrics=("accuracy/partial", "accuracy", "calibration_error"),
    unit="actor",
    recognizers=_RECOGNIZERS,
    recognizer_seeds={name: _AGENT_SEEDS if name in _WITH_AGENTS else _AGENT_SEEDS[:1] for name in _RECOGNIZERS},
)


def read(part: Part, folders: Folders) -> list[Condition]:
    # Parking has no planner, so there the learners too get their examples from agents.
    recognizer_seeds = dict.fromkeys(_LEARNERS, _AGENT_SEEDS) if part.name == "parking" else {}
    return [
        Condition(
            [f"env={part.name}", f"env.task={task}", f"seed={seed}", f"rollout.episodes={_EPISODES}"],
            name=f"{task} actor {seed}",
            unit=f"{part.name} {seed}",
            recognizer_seeds=recognizer_seeds,
        )
        for task in _TASKS
        for seed in _ACTOR_SEEDS
    ]
