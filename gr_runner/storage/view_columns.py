"""Writes and reads the columns that say which kind of view a row of a stored table is about."""

from collections.abc import Sequence

import pyarrow as pa

from gr_runner.config.views import STEPS_MODE, ViewKind, are_pooled, mode_name

_STEP_LIMIT = "step_limit"


def view_columns(kinds: Sequence[ViewKind]) -> dict[str, pa.Array]:
    """A view by steps has no `fraction`, but a `step_limit`. Only a table with such views has that column."""
    limits = [size if mode == STEPS_MODE else None for mode, size in kinds]
    columns = {
        "mode": pa.array([mode_name(mode) for mode, _ in kinds], pa.string()),
        "fraction": pa.array([None if mode == STEPS_MODE else size for mode, size in kinds], pa.float64()),
    }
    return columns | ({_STEP_LIMIT: pa.array(limits, pa.int64())} if any(limits) else {})


def view_kinds(table: pa.Table) -> list[ViewKind]:
    """The mode and the size of each row's view."""
    limits = table[_STEP_LIMIT].to_pylist() if _STEP_LIMIT in table.column_names else [None] * len(table)
    rows = zip(table["mode"].to_pylist(), table["fraction"].to_pylist(), limits, strict=True)
    return [(STEPS_MODE, limit) if limit else (mode, fraction) for mode, fraction, limit in rows]


def pooled_rows(table: pa.Table) -> pa.Table:
    """The rows of a run's queries that count in the metrics that end in `all`."""
    return table.filter(are_pooled(view_kinds(table))) if _STEP_LIMIT in table.column_names else table
