"""Optuna's two decisions: which values to try, and which trial to give up.

Each is made on a study that is built afresh from the trials so far. So a search that was killed goes on exactly as it
would have, and no process shares a database with another.
"""

import itertools
from collections.abc import Sequence

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from gr_runner.experiments.tuning.space import Space, Values
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.tools import seeding

_RANDOM_TRIALS = 8
_FINISHED_BEFORE_PRUNING = 4
_STAGES_BEFORE_PRUNING = 3
_MOST_REDRAWS = 10_000


def suggest(space: Space, ranked: Sequence[Trial], others: Sequence[Trial], seed: int) -> Values | None:
    """Values that no trial has had, or None if there are none. `ranked` are the finished trials, the best first."""
    places = {trial.number: place for place, trial in enumerate(ranked)}
    # TPE gives recent trials more weight than old ones, so it must get them in the order in which they were drawn.
    trials = sorted((trial for trial in (*ranked, *others) if trial.values), key=lambda trial: trial.number)
    known = [_frozen(space, trial, places.get(trial.number)) for trial in trials]
    tried = [trial.values for trial in trials]
    if len(tried) >= space.size:
        return None
    study = _study(TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed), known)
    at_random = _study(RandomSampler(seeding.derive(seed, "redraws")), [])
    for source in (study, *itertools.repeat(at_random, _MOST_REDRAWS)):
        if (values := space.from_optuna(source.ask(space.distributions).params)) not in tried:
            return values
    return None


def is_unpromising(stages: Sequence[float], finished: Sequence[Trial]) -> bool:
    """Whether its best so far is below the median of the finished trials at the same stage."""
    curves = [create_trial(value=0, intermediate_values=_by_stage(trial.stages)) for trial in finished]
    pruner = optuna.pruners.MedianPruner(_FINISHED_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING)
    running = create_trial(state=TrialState.RUNNING, intermediate_values=_by_stage(stages))
    return pruner.prune(_study(RandomSampler(0), curves), running)


def _study(sampler: BaseSampler, trials: Sequence[FrozenTrial]) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(trials)
    return study


def _frozen(space: Space, trial: Trial, place: int | None) -> FrozenTrial:
    """TPE reads only the order of the values, so it is given places, in which ties are broken already.

    It would ignore a failed trial, and try the like again. As one that was pruned at once, that counts as the worst.
    """
    state = {"finished": TrialState.COMPLETE, "pending": TrialState.RUNNING}.get(trial.state, TrialState.PRUNED)
    return create_trial(
        state=state,
        value=None if place is None else -place,
        params=space.to_optuna(trial.values),
        distributions=space.distributions,
        intermediate_values=_by_stage(trial.stages if trial.state == "pruned" else []),
    )


def _by_stage(stages: Sequence[float]) -> dict[int, float]:
    return dict(enumerate(stages, start=1))
