"""The order of a track's points: right, or refused, and never changed in silence."""

import datetime
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from track_tables import read

from gr_runner import UserError

NEEDS_PANDAS_3 = pytest.mark.skipif(
    pd.__version__ < "3", reason="pandas 2 has no dates after 2262, so they are refused"
)


def table(times, heading="t", order=slice(None)):
    """One straight walk, whose x counts its points."""
    rows = np.array([f"a;{time};{x};0" for x, time in enumerate(times)])[order]
    return "\n".join([f"track;{heading};x;y", *rows])


def test_a_counter_that_wraps_is_refused_on_a_round_trip_and_misplaced_halves_are_sorted(tmp_path):
    rows = [f"a,{(65000 + 100 * n) % 65536},{np.cos(n * np.pi / 6)},{np.sin(n * np.pi / 6)}" for n in range(13)]
    with pytest.raises(UserError, match="wrapped round"):
        read(tmp_path, "\n".join(["track,t,x,y", *rows]))
    assert steps(read(tmp_path, table(range(24), order=np.roll(np.arange(24), 12)))) == [1] * 23


def steps(tracks):
    (track,) = tracks
    assert track.states["achieved_goal"][:, 0].tolist() == list(range(len(track) + 1))
    return None if track.times is None else np.diff(track.times).tolist()


@pytest.mark.parametrize(
    ("earlier", "later", "seconds"),
    [
        ("24-03-31 23:59:59", "24-04-01 00:00:01", 2),
        ("31.12.24 23:59", "01.01.25 00:00", 60),
        ("Sun Oct 29 2023 02:59:00 GMT+0200 (CEST)", "Sun Oct 29 2023 02:00:00 GMT+0100 (CET)", 60),
        ("Fri Mar  1 10:00:00 2024", "Fri Mar  1 10:00:05 2024", 5),
        ("2024-03-01 10:00:00 UTC-3", "2024-03-01 18:30:01+05:30", 1),
        ("March 1, 2024 12:59 p.m.", "March 1, 2024 1:00 p.m.", 60),
        ("20240301T235959", "20240302T000000", 1),
        ("2024-03-01 10:00:00.000000001", "2024-03-01 10:00:00.5", 0.499999999),
        ("2024-03-01", "2024-03-01 00:00:10", 10),
        pytest.param("9999-12-30", "9999-12-31", 86400, marks=NEEDS_PANDAS_3),
        ("0 days 23:59:59.500000", "1 days 00:00:00", 0.5),
        ("Sept 1st, 2024 10:00", "Sept 2nd, 2024 10:00", 86400),
        ("PT59S", "PT1M1S", 2),
        ("14-35-59", "14-36-00", 1),
        ("24:59:59", "25:00:01", 2),
        ("Mar 31 23:59:59", "Apr 1 00:00:00", 1),
    ],
)
def test_a_column_has_one_format(tmp_path, earlier, later, seconds):
    tracks = read(tmp_path, table([earlier, later], order=[1, 0]))
    assert steps(tracks) == [seconds] and "Sorted the rows of 1 track" in tracks.notes[0]


FORMATS = ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%y-%m-%d %H:%M:%S", "%d %b %Y %H:%M:%S"]


@given(
    st.dates(datetime.date(1990, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(FORMATS),
    st.permutations(range(6)),
    st.booleans(),
)
def test_a_walk_through_any_midnight_is_read_from_shuffled_rows(day, time_format, order, is_stated):
    start = datetime.datetime.combine(day, datetime.time(23, 58))
    times = [(start + datetime.timedelta(seconds=50 * step)).strftime(time_format) for step in range(6)]
    with tempfile.TemporaryDirectory() as folder:
        tracks = read(folder, table(times, order=order), time_format=time_format if is_stated else None)
    assert steps(tracks) == [50] * 5


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["12:58:00", "12:59:00", "1:00:00"], "12-hour clock"),
        ([f"2023-10-29 02:{minute:02}:00" for minute in (57, 58, 59, 0, 1, 2)], "line 5: the time jumps from"),
        ([f"2023-10-29 02:{minute:02}" for minute in (10, 30, 50, 5, 25, 45)], "the time jumps from"),
        ([57, 58, 59, 0, 1, 2], "the time jumps from '59' to '0'"),
        ([235958, 235959, 0, 1], "the time jumps from"),
        (["58:00", "59:00", "00:00", "01:00"], "the time jumps from"),
        (["14-05-09", "14-05-10"], "data.time_format"),
        (["14-05-59", "14-06-00"], "a date or a time of day"),
        (["Dec 31 23:59:59", "Jan 1 00:00:00"], "has no year"),
        (["31/12 23:59", "01/01 00:00"], "has no year"),
        (["2024-03-01 10:00", "01/03/2024 10:01"], "is no time like the others"),
        (["2023-10-29 02:59 CEST", "2023-10-29 02:00 CET"], "another time zone"),
    ],
)
def test_times_that_may_be_misread_are_refused_and_can_be_ignored(tmp_path, times, expected):
    with pytest.raises(UserError, match=expected):
        read(tmp_path, table(times))
    assert steps(read(tmp_path, table(times), t=None)) is None


def test_a_stated_format_settles_the_doubt_and_must_fit(tmp_path):
    content = table(["14-05-59", "14-06-00"])
    assert steps(read(tmp_path, content, time_format="%H-%M-%S")) == [1]
    for time_format, expected in {"%Y": "does not fit", "%Q": "is no format", "HH": "has no code"}.items():
        with pytest.raises(UserError, match=expected):
            read(tmp_path, content, time_format=time_format)


@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [3, 4, 5, 0, 1, 2], [0, 1, 3, 2, 4, 5]])
@pytest.mark.parametrize("heading", ["t", "timestamp", "Tracked At"])
def test_rows_that_are_out_of_order_are_sorted_with_a_note(tmp_path, heading, order):
    tracks = read(tmp_path, table([f"2024-05-01 10:00:0{second}" for second in range(6)], heading, order))
    assert steps(tracks) == [1] * 5 and any("Sorted the rows" in note for note in tracks.notes)


def test_another_column_of_dates_must_agree_with_the_rows(tmp_path):
    times = ["2024-05-01 10:00:00", "2024-05-01 10:00:01", "2024-05-01 10:00:02"]
    assert steps(read(tmp_path, table(times, "seen"))) is None
    assert steps(read(tmp_path, table([times[0], *times[:2]], "timestamp"))) is None
    with pytest.raises(UserError, match=r"data.columns.t='seen'.*data.columns.t=null"):
        read(tmp_path, table(times, "seen", [2, 1, 0]))


def test_a_usual_heading_is_not_trusted_where_it_would_scramble_the_track(tmp_path):
    with pytest.raises(UserError, match="the column 'step' seems to hold times"):
        read(tmp_path, table([0.9, 1.2, 0.7, 1.1, 0.8, 1.3], "step"))


def test_a_column_of_dates_carries_times_of_day_over_midnight(tmp_path):
    assert steps(read(tmp_path, table(["2024-05-01;23:59:59", "2024-05-02;00:00:01"], "date;time"))) == [2]
