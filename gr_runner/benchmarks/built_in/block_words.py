"""People watch lettered blocks being stacked, with mistakes, and say which of five words is meant."""

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part, Published, Repository

FOLDER = "domains/block-words"
DOMAIN, SCRIPT = f"{FOLDER}/domain.pddl", f"{FOLDER}/new-scenarios/experiment-scenarios.jl"
JUDGEMENTS = f"{FOLDER}/average_human_results_arrays"

# Scenarios of the first kind have no mistake. The other kinds have one of action, of planning, and of goal.
_PAIRS = [(kind, number) for kind in range(1, 5) for number in range(1, 5)]
PROBLEMS = {f"{kind}_{number}": f"{FOLDER}/new-scenarios/scenario-{kind}-{number}.pddl" for kind, number in _PAIRS}

_PAPER = (
    "Alanqary, Lin, Le, Zhi-Xuan, Mansinghka and Tenenbaum, Modeling the Mistakes of Boundedly Rational Agents Within "
    "a Bayesian Theory of Mind, arXiv 2106.13249, 2021"
)


def _published(method: str, model: str, correlation: float) -> Published:
    return Published(
        method,
        f"{_PAPER}. Computed from the mean of the ten runs in results_entire_dataset/{model}/results_single_trial",
        {"all": {"human_correlation": correlation}},
        "Its constants were fitted on the same 16 scenarios that it is scored on. Those of inverse_planning are fitted "
        "on the other 15, but the form of its model was chosen on all 16.",
    )


BENCHMARK = Benchmark(
    title="Block words: agreement with people",
    protocol=(
        "People judged five words after 0, 2, 4, ... actions of each scenario. A view cannot be empty, so each begins "
        "with an added action, (start), which is the only one that applies at first and tells nothing. The score is "
        "Pearson's r between a method's probabilities and people's mean ones, over all judgements and words. For each "
        "scenario, the constants of inverse_planning are fitted on the other scenarios. The form of its model was "
        "chosen on all of them."
    ),
    # Each part needs the files of all scenarios, because its constants are fitted on the others.
    parts=[
        Part(name, [DOMAIN, SCRIPT, *PROBLEMS.values(), JUDGEMENTS, f"{JUDGEMENTS}/{name}.csv"]) for name in PROBLEMS
    ],
    citation=_PAPER,
    licence="None stated",
    repository=Repository("https://github.com/ztangent/Plinf.jl", "6974ff2a7a1254556cffa531b30b878356b04a2b"),
    metrics=["human_correlation", "accuracy"],
    unit="scenario",
    recognizers=["inverse_planning", "cost_difference"],
    published=[
        _published("Boundedly rational agent", "apg", 0.877),
        _published("Bayesian inverse reinforcement learning", "birl", 0.812),
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    from gr_runner.benchmarks.built_in._block_words_fit import fitted_model
    from gr_runner.benchmarks.built_in._block_words_scenarios import read_scenario, write_job

    source = folders.source
    scenarios = {
        name: read_scenario(name, source / DOMAIN, source / problem, source / SCRIPT, judgements)
        for name, problem in PROBLEMS.items()
        if (judgements := source / JUDGEMENTS / f"{name}.csv").exists() or name == part.name
    }
    overrides = write_job(scenarios.pop(part.name), folders)
    constants = fitted_model(list(scenarios.values())).model_dump()
    fitted = [f"recognizer.actor_model.{key}={value}" for key, value in constants.items()]
    return [Condition(overrides, unit=part.name, recognizer_overrides={"inverse_planning": fitted})]
