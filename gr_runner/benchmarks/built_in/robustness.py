"""Recognizers against actors, noise and goals that they were not told of. The episodes are simulated."""

from collections.abc import Sequence

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part, setting

SEEDS, AGENTS_SEED = range(5000, 5010), 5100
"""The seeds of the problems, and of the recognizers' agents. Develop methods on seeds from 9000 up, never on these."""

ENVIRONMENTS = {
    "mazes": ("point_maze_obstacles", "point_maze_four_rooms"),
    "grids": ("minigrid_crossing", "minigrid_lava"),
    "maps": ("map", "map"),
}
WITHOUT_AGENTS = ("inverse_planning", "cost_difference", "mirroring", "nearest_goal", "neighbours", "lstm")
WITH_AGENTS = ("bayes", "draco", "aura", "graql", "graml")

BENCHMARK = Benchmark(
    title="Unexpected actors, noise and goals",
    protocol=(
        "Each seed draws a problem with 5 or 20 candidates and random starts. Recognizers are told that there is no "
        "noise, and that the goal is a candidate. They are scored on 20 shortest paths, on 20 episodes of an RL agent "
        "(except on maps), and on 20 for each of two strengths of planner noise, detours, deception, switching, action "
        "noise, sensor noise and outliers. The open-set AUROC is for telling shortest paths to five further goals "
        "from those to the candidates. Recognizers that train agents do not run on maps."
    ),
    parts=[Part(family) for family in ENVIRONMENTS],
    metrics=("accuracy/partial", "calibration_error", "open_set_auroc"),
    unit="seed",
    level="kind of mismatch",
    recognizers=(*WITHOUT_AGENTS, *WITH_AGENTS),
)


def read(part: Part, folders: Folders, seeds: Sequence[int] = SEEDS, agents_seed: int = AGENTS_SEED) -> list[Condition]:
    """All mismatches of a problem share a dataset and so a job, in which the recognizer is prepared only once."""
    from gr_runner.benchmarks.built_in._mismatches import Problem, record_all

    # Four seeds in a row give each environment each number of candidates.
    environments, counts = ENVIRONMENTS[part.name], (5, 20)
    problems = [
        Problem(seed, environments[seed % 2], counts[(seed + seed // 2) % 2], folders.converted / str(seed))
        for seed in seeds
    ]
    return [
        Condition(
            [setting("data.path", problem.folder / "dataset"), f"assume.goals={candidates}"],
            name=f"{problem.seed}-{problem.env}-{problem.candidates}",
            unit=str(problem.seed),
            # With one seed, all problems in an environment share the recognizers' agents.
            recognizer_overrides={name: [f"recognizer.seed={agents_seed}"] for name in WITH_AGENTS},
            without=WITH_AGENTS if part.name == "maps" else (),
        )
        for problem, candidates in zip(problems, record_all(problems, folders.output_root), strict=True)
    ]
