"""Streams an XES file into the DataFrame that the same log gives as a table.

A trace's attributes become the columns `case:KEY`, and an event's the columns `KEY`. Nested attributes are left out.
So are the values under `<global>`: writers fill them with placeholders such as `__INVALID__`, which are no real names.
"""

from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import pandas as pd
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from gr_runner.config.table_columns import Columns
from gr_runner.data.readers.events.columns import CASE_NAME, CASE_PREFIX, log_indices, wanted_headings
from gr_runner.data.readers.events.names import one_spelling
from gr_runner.data.readers.goals import folded, listed
from gr_runner.data.readers.tables.files import open_decompressed
from gr_runner.data.readers.tables.layout import Layout, NoRowsError, spellings
from gr_runner.data.readers.tables.table import FileInfo
from gr_runner.errors import UserError
from gr_runner.tools.console import counted

_EVENTS_AT_A_TIME = 50_000  # As dicts, they take many times the memory that they take in a DataFrame.
_LOG_DEPTH, _TRACE_DEPTH, _EVENT_DEPTH = 1, 2, 3

Attributes = dict[str, Any]


def read_xes(path: Path, given: Columns, notes: list[str]) -> tuple[Layout, pd.DataFrame]:
    if numbered := [role for role, column in given.items() if isinstance(column, int)]:
        raise UserError(f"{path} is XES, whose attributes have no numbers. Give a name as data.columns.{numbered[0]}.")
    log = _Log(path, {folded(heading) for headings in wanted_headings(given) for heading in headings})
    if not log.blocks:
        raise NoRowsError(f"{path} has no events. Give a log that has some.")
    traces = pd.DataFrame(log.traces)
    traces[CASE_NAME] = _distinct_names(traces[CASE_NAME].fillna(""), notes)
    events = pd.concat(log.blocks, ignore_index=True)
    if empty := list(traces[CASE_NAME].drop(events["trace"].unique())):
        notes.append(f"Left out {counted(len(empty), 'trace')} without events: {listed(empty)}.")
    layout = Layout.of_headings(path, list(log.columns))
    table = pd.DataFrame({"line": events["line"], "file_info": FileInfo(path, f"{path}, line", None, {})})
    for role, index in log_indices(layout, given, notes).items():
        column = log.columns[layout.header[index]]
        cells = traces[column].take(events["trace"]) if column in traces else events[column]
        table[role] = cells.fillna("").str.strip().set_axis(table.index)
    return layout, table


def _distinct_names(given: pd.Series, notes: list[str]) -> pd.Series:
    """Each trace is a case of its own. One whose name is missing or shared is named after its place in the file."""
    names = one_spelling(given.str.strip(), "cases", notes=[])
    if (is_shared := names.duplicated(keep=False) & (names != "")).any():
        notes.append(f"Kept apart {counted(int(is_shared.sum()), 'trace')} with shared names, by adding their numbers.")
    numbered = (names + " #" + (names.index + 1).astype(str)).str.strip()
    return given.mask(is_shared | (names == ""), numbered)


class _Log:
    """Parses a file. Only the attributes with one of the `wanted` headings are kept.

    Attributes:
        columns: Every heading in the file, with the column that its values are kept in, or else with None.
        traces: The attributes of each trace.
        blocks: The events, each with its `line` and the number of its `trace`.
    """

    def __init__(self, path: Path, wanted: set[str]) -> None:
        self._path, self._wanted = path, wanted
        self.columns: dict[str, str | None] = {CASE_NAME: CASE_NAME}
        self.traces: list[Attributes] = []
        self.blocks: list[pd.DataFrame] = []
        self._events: list[Attributes] = []
        self._open_tags: list[str] = []
        # ElementTree's handlers would build an element for each attribute, at twice the cost. These replace them.
        self._parser = parser = DefusedXMLParser(forbid_dtd=True).parser
        parser.StartElementHandler, parser.EndElementHandler = self._start, lambda tag: self._open_tags.pop()
        parser.CharacterDataHandler = parser.DefaultHandlerExpand = None
        parser.ordered_attributes = False
        with open_decompressed(path) as file:
            try:
                parser.ParseFile(file)
            except DefusedXmlException:
                raise self._error("it has a DOCTYPE, which XES does not use. Remove it.") from None
            except (ExpatError, ValueError, LookupError) as error:
                raise self._error(f"it is no valid XML ({error}). Export the log again, as XES in UTF-8.") from None
        self._store_events()

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tags, tag = self._open_tags, name.rpartition("}")[2]
        tags.append(tag)
        depth = len(tags)
        if depth == _EVENT_DEPTH + 1 and tags[-2] == "event":
            self._keep(self._events[-1], attributes.get("key", ""), attributes)
        elif tag == "event":
            if depth != _EVENT_DEPTH or tags[-2] != "trace":
                raise self._error("this event is not directly inside a trace. Export the log with its traces.")
            if len(self._events) >= _EVENTS_AT_A_TIME:
                self._store_events()
            self._events.append({"line": self._parser.CurrentLineNumber, "trace": len(self.traces) - 1})
        elif depth == _TRACE_DEPTH + 1 and tags[-2] == "trace":
            self._keep(self.traces[-1], CASE_PREFIX + attributes.get("key", ""), attributes)
        elif depth == _TRACE_DEPTH and tag == "trace":
            self.traces.append({CASE_NAME: ""})
        elif depth == _LOG_DEPTH and tag != "log":
            raise self._error(f"it starts with <{tag}>, where XES starts with <log>. Export the log as XES.")

    def _keep(self, owner: Attributes, heading: str, attributes: dict[str, str]) -> None:
        if heading not in self.columns:
            self.columns[heading] = f"attribute {len(self.columns)}" if spellings(heading) & self._wanted else None
        if column := self.columns[heading]:
            value = attributes.get("value", "")
            if (owner.get(column) or value) != value:
                raise self._error(f"{heading!r} is given twice, as {owner[column]!r} and as {value!r}. Keep one.")
            owner[column] = value

    def _store_events(self) -> None:
        if self._events:
            self.blocks.append(pd.DataFrame(self._events))
            self._events = []

    def _error(self, problem: str) -> UserError:
        return UserError(f"{self._path}, line {self._parser.CurrentLineNumber}: {problem}")
