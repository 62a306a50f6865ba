"""XES files, and that they give what the same log gives as a table."""

import contextlib
import datetime
import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from track_tables import DRINKS, as_csv, as_xes, contents, read_log, saved

from gr_runner.data.readers.events import xes
from gr_runner.errors import UserError

LOG = """<?xml version="1.0" encoding="UTF-8"?>
<log>
  <global scope="trace"><string key="outcome" value="__INVALID__"/></global>
  <global scope="event"><string key="concept:name" value="__INVALID__"/></global>
  <string key="concept:name" value="kitchen"/>
  <trace>
    <string key="concept:name" value="a"/>
    <event>
      <string key="concept:name" value="pour"><string key="concept:name" value="nested"/></string>
      <date key="time:timestamp" value="2024-10-27T02:10:00.000+01:00"/>
    </event>
    <event>
      <list key="tools"><values><string key="concept:name" value="kettle"/></values></list>
      <string key="concept:name" value="boil"/><string key="outcome" value="hot"/>
      <date key="time:timestamp" value="2024-10-27T02:50:00+02:00"/>
    </event>
    <string key="outcome" value="tea"/>
  </trace>
  <trace><string key="concept:name" value="empty"/></trace>
  <trace>
    <string key="concept:name" value="b"/><string key="outcome" value="coffee"/>
    <event><string key="concept:name" value="grind"/><date key="time:timestamp" value="2024-01-01T00:00:00Z"/></event>
    <event><string key="concept:name" value="boil"/><date key="time:timestamp" value="2024-01-01T00:00:00Z"/></event>
  </trace>
</log>
"""
PREFIXED = LOG.replace("<", "<x:").replace("<x:/", "</x:").replace("<x:?", "<?").replace("<x:log", '<x:log xmlns:x="x"')


@pytest.mark.parametrize(
    ("name", "content"),
    [("log.xes", LOG), ("log.xes", PREFIXED), ("LOG.XES.GZ", gzip.compress(LOG.encode())), ("log.xes.gz", LOG)],
    ids=["plain", "prefixed", "gzipped", "unpacked by a browser"],
)
def test_only_the_attributes_of_traces_and_events_count(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(xes, "_EVENTS_AT_A_TIME", 3)
    for goal in ("outcome", "case:outcome"):
        cases = read_log(tmp_path, content, name, goal=goal)
        assert contents(cases) == DRINKS and next(iter(cases)).times.tolist() == [0, 1200, 1200]
        assert "Left out 1 trace without events: 'empty'." in cases.notes


def test_every_trace_is_a_case_whatever_its_name(tmp_path):
    names = [{}, {"concept:name": "x"}, {"concept:name": "x"}, {"concept:name": "y"}]
    for goal in ("tea", "soup"):
        saved(tmp_path, as_xes([(name, [{"concept:name": "boil"}]) for name in names]), f"{goal}.xes")
    assert contents(read_log(None, tmp_path, goal="@file")) == [
        (f"{goal}/{name}", goal, ("boil",)) for goal in ("soup", "tea") for name in ("#1", "x #2", "x #3", "y")
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LOG.replace("outcome", "result"), "no column 'outcome'.* 'case:result'.* data.columns.goal=NAME"),
        (LOG.replace('<string key="outcome" value="coffee"/>', ""), "line 22: case 'b' has no goal"),
        (LOG.replace('<string key="concept:name" value="grind"/>', ""), "line 22: its action is empty"),
        (LOG[:-40], "line 23: it is no valid XML"),
        (LOG.replace("<log>", '<!DOCTYPE log [<!ENTITY drink "tea">]><log>'), "line 2: it has a DOCTYPE"),
        (LOG.replace("<log>", "<log><event/>"), "line 2: this event is not directly inside a trace"),
        (LOG.replace('"hot"/>', '"hot"/><string key="outcome" value="cold"/>'), "line 14: 'outcome' is given twice"),
        ("<html/>", "XES starts with <log>"),
        ("<log><trace/></log>", "has no events"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_the_place_and_the_remedy(tmp_path, content, message):
    with pytest.raises(UserError, match=f"log.xes.*{message}"):
        read_log(tmp_path, content, "log.xes", goal="outcome")


def test_a_cut_archive_and_a_wrong_ending_are_explained(tmp_path):
    with pytest.raises(UserError, match="Check that it is whole"):
        read_log(tmp_path, gzip.compress(LOG.encode())[:-30], "log.xes.gz")
    with pytest.raises(UserError, match="seems to be XES"):
        read_log(tmp_path, LOG, "log.xml")


@given(st.integers(0, len(LOG)), st.integers(0, 60), st.sampled_from(["", "<event/>", "<trace/>", "<string/>", "&x;"]))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, start, length, inserted):
    with contextlib.suppress(UserError):
        damaged = LOG[:start] + inserted + LOG[start + length :]
        list(read_log(tmp_path_factory.getbasetemp(), damaged, "log.xes", goal="outcome"))


NAMES = st.text("aB7 ,;\"'<&=#茶\n", min_size=1, max_size=4).filter(str.strip)
EVENTS = st.lists(st.tuples(NAMES, st.integers(0, 3), st.sampled_from(["start", "complete"])), min_size=1, max_size=5)


@settings(max_examples=20)
@given(st.lists(st.tuples(NAMES, st.sampled_from(["ana", "ben"]), EVENTS), min_size=1, max_size=4))
def test_a_log_gives_the_same_episodes_as_a_table_and_as_xes(tmp_path_factory, log):
    start = datetime.datetime(2024, 5, 6, 22, tzinfo=datetime.UTC)
    rows, traces = [], []
    for number, (goal, subject, events) in enumerate(log):
        traces.append(({"concept:name": f"c{number}", "goal": goal, "subject": subject}, written := []))
        for at, (action, hours, stage) in enumerate(events):
            time = start + datetime.timedelta(hours=hours)
            rows.append((at, f"c{number}", action, f"{time:%Y-%m-%d %H:%M:%S}", stage, goal, subject))
            stamp = time.astimezone(datetime.timezone(datetime.timedelta(hours=at))).isoformat()
            written.append({"concept:name": action, "time:timestamp": stamp, "lifecycle:transition": stage})
    table = as_csv([("row", "case", "activity", "time", "lifecycle", "goal", "subject"), *sorted(rows)])
    folder = tmp_path_factory.getbasetemp()
    from_table, from_xes = read_log(folder, table), read_log(folder, as_xes(traces), "log.xes")
    assert contents(from_table) == contents(from_xes) and len(contents(from_xes)) == len(log)
    assert [(c.subject, c.times.tolist()) for c in from_table] == [(c.subject, c.times.tolist()) for c in from_xes]
