"""Checks whether the trials' episodes are ones that a later run will score.

Trials have seeds of their own. But where little is random, as with a deterministic actor or on a small grid, another
seed gives the same paths, and a recognizer would be tuned on the very episodes that it is later scored on.
"""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.runs.process import one_thread
from gr_runner.experiments.tuning.space import Params
from gr_runner.experiments.tuning.trial_configs import TrialConfigs
from gr_runner.recognition.duplicates.copies import copies_across
from gr_runner.tools import console
from gr_runner.types import state_matrix


def check_overlap(configs: TrialConfigs, values: Params, may_train: bool) -> None:
    """Warns if some of a condition's episodes are not new, and raises ConfigError if none is."""
    later = list(configs.later_plans(values))
    trials = [make_plan(configs.job(values, repeat)) for repeat in range(configs.seeds)]
    if not may_train and any(map(_has_untrained_actor, [*later, *trials])):
        return
    scored = {path for plan in later for path in _paths(plan)}
    paths = [path for plan in trials for path in _paths(plan)]
    repeated, observe = sum(path in scored for path in paths), later[0].settings.observe
    overlap = f"{repeated:,} of the trials' {len(paths):,} episodes take a path that a later run scores too"
    if repeated == len(paths) and not (observe.sensor_noise or observe.outliers or observe.has_event_noise):
        raise ConfigError(
            f"Other seeds give no new episodes here: {overlap}, so the search would tune on the test. Let the episodes "
            "vary, as with noise=epsilon or env.starts=random, or tune on other goals (env.goals or env.task)."
        )
    if repeated:
        where = f"With {configs.condition.name}, " if configs.condition.name else ""
        console.warn(f"{where}{overlap}. On those paths, the score is not independent of the search.")


def refuse_scored_elsewhere(conditions: Sequence[TrialConfigs], values: Params, trials: Sequence[Plan]) -> None:
    """One condition's `data.train` may be another's `data.path`, as when each scene is left out in turn."""
    read = {data.digest: data for plan in trials for data in (plan.stored, plan.training) if data is not None}
    for configs in conditions if read and len(conditions) > 1 else ():
        scored = next(configs.later_plans(values)).stored
        if scored is not None and any(_shares_episodes(scored, data) for data in read.values()):
            raise ConfigError(
                f"The episodes that are scored with {configs.condition.name} are in another condition's data.train, "
                "so the search would tune on the test. Tune on episodes that no condition scores."
            )


def _shares_episodes(first: Dataset, second: Dataset) -> bool:
    widths = {state_matrix(dataset.trajectory(0).states).shape[1] for dataset in (first, second)}
    return len(widths) == 1 and bool(copies_across(first, second))


def _has_untrained_actor(plan: Plan) -> bool:
    specs = plan.agents.specs.values() if plan.agents else ()
    return not all(plan.cache.has(spec.key) for spec in specs)


def _paths(plan: Plan) -> list[bytes]:
    """A digest of each episode's states. An actor that is trained for this stays in the cache, for the run itself."""
    with one_thread(), tempfile.TemporaryDirectory() as scratch:
        return _digests(plan.dataset_in(Path(scratch, "dataset")))


def _digests(dataset: Dataset) -> list[bytes]:
    paths = (state_matrix(episode.states) if episode.has_states else episode.actions for episode in dataset)
    return [hashlib.sha256(np.asarray(path).tobytes()).digest() for path in paths]
