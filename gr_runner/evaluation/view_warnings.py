"""Warns of views that show far less, or far more, of their episodes than their size suggests."""

from collections.abc import Iterator

from gr_runner.config.views import STEPS_MODE, is_partial, metric_suffix
from gr_runner.errors import shortened
from gr_runner.evaluation.evaluation import Evaluation

_NEARLY_ALL = 0.9
_LONGEST_LIST = 120


def view_warnings(evaluation: Evaluation, has_inferred_labels: bool, chose_fractions: bool) -> Iterator[str]:
    """Single steps are no mistake under the default fractions, or in problem files, whose lengths are given."""
    queries, by_kind = evaluation.queries, evaluation.judged_by_kind
    is_single = queries.steps_seen == 1
    kinds = [kind for kind, rows in by_kind.items() if is_partial(kind) and is_single[rows].mean() >= _NEARLY_ALL]
    if kinds and chose_fractions and not queries.observed[0].task:
        yield (
            f"At least {_NEARLY_ALL:.0%} of the views are a single step in "
            f"{shortened(', '.join(map(metric_suffix, kinds)), _LONGEST_LIST)}, as the episodes are short. "
            "Use greater observe.fractions, or count in steps, as in 'observe.steps=[1,2,3]'."
        )
    is_whole = queries.steps_seen == queries.episode_lengths
    whole_views = sum(is_whole[rows].sum() for (mode, _), rows in by_kind.items() if mode == STEPS_MODE)
    if has_inferred_labels and whole_views:
        yield (
            f"{whole_views:,} of the views of observe.steps show a whole track. Labels were inferred from the tracks' "
            "ends, so such a view may show its answer. To avoid that, keep observe.steps below "
            f"{queries.episode_lengths.min():,}, the length of the shortest track."
        )
