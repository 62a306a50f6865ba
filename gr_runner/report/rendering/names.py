"""What keys, values, metrics and views are called in tables and figures. CSV files keep the real names."""

import os
import re
from collections.abc import Mapping, Sequence

from gr_runner.config.views import view_title
from gr_runner.errors import UserError, did_you_mean
from gr_runner.report.analysis.grouping import PAIR, RECOGNIZER, Group
from gr_runner.report.analysis.metrics import title_of
from gr_runner.report.loading.queries import count_failures
from gr_runner.report.loading.runs import NO_VALUE, StoredRun, View, metric_suffix, short_key
from gr_runner.report.rendering.equal_terms import CEILING_MARK
from gr_runner.tools.files import json_digest

LATEX_NAMES = {
    **{name: name.upper() for name in ("a2c", "ddpg", "dqn", "ppo", "sac", "td3", "tqc", "trpo")},
    **{name: name.upper() for name in ("aura", "draco", "graml", "graql", "lstm")},
    **{"crossq": "CrossQ", "qrdqn": "QR-DQN", "recurrent_ppo": "Recurrent PPO", "q_learning": "Q-learning"},
    **{"bayes": "Bayes", "mirroring": "Mirroring", "neighbours": "Neighbours", "nearest_goal": "Nearest goal"},
    **{"cost_difference": "Cost difference", "inverse_planning": "Inverse planning", "ranker": "Ranker"},
    **{"action_counts": "Action counts", "sequence": "Sequence", "sampled_plans": "Sampled plans"},
    **{"landmarks": "Landmarks", "operator_counting": "Operator counting", "fact_probabilities": "Fact probabilities"},
    **{"point_maze_obstacles": "Obstacle maze", "point_maze_four_rooms": "Four rooms", "panda_reach": "Panda reach"},
    **{"minigrid_lava": "Lava", "minigrid_crossing": "Crossing", "bit_flipping": "Bit flipping", "parking": "Parking"},
    **{"env": "environment", "oracle": "Oracle"},
}
"""The display names that LaTeX tables have unless the user gives others."""

_SHOWN_WITHOUT_KEY = ("recognizer.name", "algorithm.name", "env.name", "env.id", "env.task", PAIR)
_MOST_KEYS_IN_FULL = 3
_LONGEST_VALUE = 48
_VERSION = re.compile(r" \(version \d+\)$")


class Names:
    """Display names. `given` maps a key, value, metric or view to the name that replaces it."""

    def __init__(self, groups: Sequence[Group], given: Mapping[str, str]) -> None:
        self._given = given
        columns = {key: [each.values[key] for each in groups] for key in groups[0].values}
        self._folders = {key: _shared_folder(column) for key, column in columns.items()}
        self._oracles = {each.values[RECOGNIZER] for each in groups if each.is_oracle}
        self.is_crowded = len(columns) > _MOST_KEYS_IN_FULL
        """Whether there are too many keys for a column each."""

    def key(self, key: str) -> str:
        return self._given.get(key) or self._given.get(short_key(key)) or short_key(key)

    def value(self, key: str, value: str) -> str:
        """Paths lose the folder that they all share, and a long value is cut short and given a digest."""
        plain = _VERSION.sub("", value)
        text = " ".join(plain.removeprefix(self._folders.get(key, "")).split())
        if len(text) > _LONGEST_VALUE:
            text = f"{text[: _LONGEST_VALUE // 2]}... {json_digest(plain)[:6]}"
        version = value.removeprefix(plain)
        as_a_whole = self._given.get(value) or self._given.get(text + version)
        shown = as_a_whole or (self._given.get(plain) or self._given.get(text) or text) + version
        return shown + CEILING_MARK * self.is_oracle({key: value})

    def is_oracle(self, values: Mapping[str, str]) -> bool:
        return values.get(RECOGNIZER) in self._oracles

    def metric(self, metric: str) -> str:
        return self._given.get(metric) or self._given.get(title_of(metric)) or title_of(metric)

    def view(self, view: View, steps: Sequence[float] = ()) -> str:
        """`steps` are the mean steps of such views, in each group."""
        title = view_title(view) if view[1] else f"{metric_suffix(view)} views"
        return self._given.get(metric_suffix(view)) or (f"{title} ({steps_text(steps)} steps)" if steps else title)

    def label(self, values: Mapping[str, str]) -> str:
        return ", ".join(
            self.value(key, value) if key in _SHOWN_WITHOUT_KEY else f"{self.key(key)}={self.value(key, value)}"
            for key, value in values.items()
            if value != NO_VALUE
        )


def given_names(typed: Sequence[str], groups: Sequence[Group], keys: Sequence[str] = ()) -> dict[str, str]:
    """Parse the values of `--name OLD=NEW`. OLD must be in the report, which shows `keys` besides the groups' own."""
    runs = [run for each in groups for run in each.runs]
    metrics = {name for run in runs for name in run.metrics}
    known = {*metrics, *map(title_of, metrics), *(metric_suffix(view) for run in runs for view in run.views)}
    for key, value in {(key, run.text(key)) for run in runs for key in (*groups[0].values, *keys)}:
        texts = {value, _VERSION.sub("", value)}
        known |= {key, short_key(key), *texts, *map(os.path.basename, texts)}
    given = {}
    for text in typed:
        old, _, new = text.partition("=")
        if not new:
            raise UserError(f"--name {text}: give the name and what to show for it, as in --name bayes=Ours.")
        if old not in known:
            raise UserError(f"--name {text}: no key, value, metric or view is called {old}.{did_you_mean(old, known)}")
        given[old] = new
    return given


def failures_text(runs: Sequence[StoredRun]) -> str:
    """How many of the runs' queries got no answer, as in `12 of 600`."""
    queries = sum(run.metrics.get("recognition/queries", 0) for run in runs)
    return f"{failed:,} of {queries:,.0f}" if (failed := count_failures(runs)) else "0"


def steps_text(steps: Sequence[float]) -> str:
    """The least and the most of these means, as in `1.0-3.5`, or one number if they look the same."""
    return "-".join(dict.fromkeys(f"{mean:.{int(mean < 10)}f}" for mean in (min(steps), max(steps))))


def _shared_folder(values: Sequence[str]) -> str:
    paths = [value for value in values if value != NO_VALUE]
    if not paths or not all(map(os.path.isabs, paths)):
        return ""
    return os.path.join(os.path.commonpath([os.path.dirname(path) for path in paths]), "")
