"""Optuna's two decisions: which values to try next, and whether to prune a trial.

Each is made on a study that is built afresh from the trials so far. A search that was killed therefore continues
exactly as it would have, and the workers need no shared database.
"""

import itertools
from collections.abc import Sequence

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from gr_runner.experiments.tuning.space import Params, SearchSpace
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.tools import seeding

_RANDOM_TRIALS = 8
_FINISHED_BEFORE_PRUNING = 4
_STAGES_BEFORE_PRUNING = 3
_MOST_REDRAWS = 10_000


def suggest(space: SearchSpace, ranked: Sequence[Trial], others: Sequence[Trial], seed: int) -> Params | None:
    """Values that no trial has had, or None if none are left. `ranked` are the finished trials, the best first."""
    ranks = {trial.number: rank for rank, trial in enumerate(ranked)}
    # TPE gives recent trials more weight than old ones, so it must get them in the order in which they were drawn.
    trials = sorted((trial for trial in (*ranked, *others) if trial.values), key=lambda trial: trial.number)
    known = [_frozen(space, trial, ranks.get(trial.number)) for trial in trials]
    tried = [trial.values for trial in trials]
    if len(tried) >= space.size:
        return None
    study = _study(TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed), known)
    at_random = _study(RandomSampler(seeding.derive(seed, "redraws")), [])
    for source in (study, *itertools.repeat(at_random, _MOST_REDRAWS)):
        if (values := space.rounded(source.ask(space.distributions).params)) not in tried:
            return values
    return None


def should_prune(stages: Sequence[float], finished: Sequence[Trial]) -> bool:
    """Whether a running trial's best stage so far is below the median of the finished trials at the same stage."""
    curves = [create_trial(value=0, intermediate_values=_by_stage(trial.stages)) for trial in finished]
    pruner = optuna.pruners.MedianPruner(_FINISHED_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING)
    running = create_trial(state=TrialState.RUNNING, intermediate_values=_by_stage(stages))
    return pruner.prune(_study(RandomSampler(0), curves), running)


def _study(sampler: BaseSampler, trials: Sequence[FrozenTrial]) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(trials)
    return study


def _frozen(space: SearchSpace, trial: Trial, rank: int | None) -> FrozenTrial:
    """A trial as Optuna takes it.

    TPE uses only the order of the trials' values, so it is given their ranks, in which ties are already broken.
    TPE ignores failed trials and would draw similar values again, so those are given as pruned, which ranks them last.
    """
    state = {"finished": TrialState.COMPLETE, "pending": TrialState.RUNNING}.get(trial.state, TrialState.PRUNED)
    return create_trial(
        state=state,
        value=None if rank is None else -rank,
        params=trial.values,
        distributions=space.distributions,
        intermediate_values=_by_stage(trial.stages if trial.state == "pruned" else []),
    )


def _by_stage(stages: Sequence[float]) -> dict[int, float]:
    return dict(enumerate(stages, start=1))
