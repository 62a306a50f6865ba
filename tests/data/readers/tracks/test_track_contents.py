"""What the cells of a table of tracks mean: coordinates, names, labels, and rows that hold no point."""

import tempfile

import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from track_tables import PLAIN, PLANE, WALKS, read, saved, walks

from gr_runner import UserError
from gr_runner.config.base import MAX_EPISODE_STEPS
from gr_runner.data.readers.tracks.goal_table import read_goals


def goals_of(folder, content, **columns):
    return read_goals(saved(folder, content, "goals.csv"), columns, PLANE)


@given(st.floats(-180, 180) | st.just(179.9999), st.floats(-89, 89), st.floats(0, 360))
def test_degrees_become_metres_anywhere_on_earth(lon, lat, bearing):
    earth = pyproj.Geod(ellps="WGS84")
    ahead, aside = (
        "{:.10f},{:.10f}".format(*earth.fwd(lon, lat, bearing + turn, metres)[:2])
        for turn, metres in ((0, 300), (90, 400))
    )
    with tempfile.TemporaryDirectory() as folder:
        goals = goals_of(folder, f"goal,lng,lat\nahead,{ahead}\naside,{aside}\n")
        ((_, goal, (start, end)),) = walks(
            read(folder, f"track,Longitude,Latitude\na,{lon:.10f},{lat:.10f}\na,{ahead}", goals)
        )
    assert end == list(goal) == list(goals.goals[0])
    assert np.linalg.norm(np.subtract(goals.goals, start), axis=1) == pytest.approx([300, 400], abs=0.01)


def test_degrees_are_known_by_their_headings_or_by_keys(tmp_path):
    places, rows = "east,11.01,60\nnorth,11,60.01\n", "a,11,60\na,0,0\na,11.005,60\n"
    expected = walks(read(tmp_path, f"track,lon,lat\n{rows}", goals_of(tmp_path, f"goal,lon,lat\n{places}")))
    assert np.diff(expected[0][2], axis=0)[0] == pytest.approx([279, 0], abs=0.1)
    for headings, columns in {
        "lon,lat": {"x": "lat", "y": "lon"},
        "Longitude (°),Latitude (°)": {},
        "E,N": {"lon": "E", "lat": "N"},
        "x,y": {"lon": "x", "lat": "y"},
    }.items():
        goals = goals_of(tmp_path, f"goal,{headings}\n{places}", **columns)
        assert walks(read(tmp_path, f"track,{headings}\n{rows}", goals, **columns)) == expected
    with pytest.raises(UserError, match="the tracks have lon and lat, and the goals have x and y"):
        read(tmp_path, f"track,lon,lat\n{rows}")
    with pytest.raises(UserError, match="with lon and lat swapped"):
        read(tmp_path, f"track;lat;lon\n{rows}".replace(",", ";"), goals)
    with pytest.raises(UserError, match="is no latitude"):
        goals_of(tmp_path, "goal,lon,lat\na,35,139\n")
    assert walks(read(tmp_path, "track,lon,lat,x,y\na,11,60,1,2\na,12,61,3,4\n"))[0][2] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("header", ["track,x (mm),y [cm]", "track,x_mm,y_cm", "track,x,y\nName,X,Y\n,(mm),(cm)"])
def test_tracks_are_converted_to_the_goals_unit(tmp_path, header):
    content = f"{header}\na,2010,319\na,3140,322\n"
    assert walks(read(tmp_path, content, goals_of(tmp_path, "goal,x (m),y (m)\nc,1,1")))[0][2] == [
        [2.01, 3.19],
        [3.14, 3.22],
    ]
    with pytest.raises(UserError, match="x is in mm, and the goals or other points are in px"):
        read(tmp_path, content, goals_of(tmp_path, "goal,x (px),y (px)\nc,1,1"))


def test_a_point_that_may_group_thousands_is_settled_or_refused(tmp_path):
    (track,) = read(tmp_path, "track;t;x;y\na;975;1,5;1\na;1.000;2,5;1\n")
    assert track.times.tolist() == [975, 1000]
    for separator in ";\t":
        content = "track;x;y\na;974;1\na;1.087;1\n".replace(";", separator)
        with pytest.raises(UserError, match=r"data.decimal=comma"):
            read(tmp_path, content)
        assert [walks(read(tmp_path, content, decimal=mark))[0][2][1][0] for mark in ("comma", "point")] == [
            1087,
            1.087,
        ]
    assert walks(read(tmp_path, "track,x,y\na,974,1\na,1.087,1\n"))[0][2][1][0] == 1.087
    with pytest.raises(UserError, match=r"reach 1087.5, and the goals 2.1: .* may group thousands"):
        read(tmp_path, "track;x;y\na;974;1\na;1.087,5;1\n", goals_of(tmp_path, "goal;x;y\nc;2.100;1.100"))


def test_lost_frames_and_repeated_rows_are_left_out_and_counted(tmp_path):
    rows = ["a,-1,,,Door", "a,0,0.5,1,NA", "a,0.5,inf,NaN,", "a,,7,7,", "a,1,2.25,1,", "a,1,2.25,1,", "NA,1,1,1,"]
    tracks = read(tmp_path, "\n".join(["track,t,x,y,goal", *rows, "b,0,NA,NA,desk"]))
    assert walks(tracks) == WALKS[:1]
    assert [note.split(" ")[:4] for note in tracks.notes] == [
        ["Left", "out", "1", "row"],
        ["Left", "out", "4", "rows"],
        ["Left", "out", "1", "row"],
        ["Left", "out", "1", "track"],
    ]


def test_the_first_cell_alone_says_whether_a_row_is_a_comment(tmp_path):
    def names(*rows):
        return [name for name, _, _ in walks(read(tmp_path, "\n".join(["track,x,y", *(rows * 2)])))]

    assert names("#w1,1,1", "w2,1,1", "# old,1,1", "#note") == ["w2"]
    assert names('#1,"1,087.0",1', "#2,1,1", "# a note") == ["#1", "#2"]
    assert names('"#1",1,1', "w2,1,1") == ["#1", "w2"]
    with pytest.raises(UserError, match="line 2 starts with #, so it may be a comment or a row"):
        names("#1,1,1", "w2,1,1")
    goals = goals_of(tmp_path, "goal,x,y\ncafe,1,1\n# old cafe,2,2\n")
    assert goals.goals == [(1, 1)] and "1 row of goals.csv as commented out" in goals.notes[0]


def test_a_track_is_its_subject_and_its_name(tmp_path):
    content = "Participant ID,track,x,y\n" + "".join(
        f"{who},{name},{x},0\n" for who in "pq" for name in "12" for x in "123"
    )
    tracks = read(tmp_path, content)
    assert [(track.name, track.subject, len(track)) for track in tracks][1:3] == [("p/2", "p", 2), ("q/1", "q", 2)]
    with pytest.raises(UserError, match="line 8: the track '1' comes back after other tracks"):
        read(tmp_path, content.replace("Participant ID", "who"))
    with pytest.raises(UserError, match="line 3: track '1' has two subjects"):
        read(tmp_path, content.replace("p,1,2", "pp,1,2"))


@pytest.mark.parametrize("other", ["ANA B", "ana  b", "\uff41na b", "ana b."])
def test_subjects_that_may_be_one_person_are_refused(tmp_path, other):
    with pytest.raises(UserError, match="are ambiguous"):
        read(tmp_path, f"track,x,y,subject\na,1,1,ana b\na,2,2,\nb,1,1,{other}\nb,2,2,\n")


def test_a_subjects_address_is_not_kept(tmp_path):
    first, second = read(tmp_path, "track,x,y,user\na,1,1,ana@example.org\na,2,2,\nb,1,1,bo@example.org\nb,2,2,\n")
    assert first.subject != second.subject and "example" not in first.subject + second.subject


def test_a_column_that_holds_the_goals_names_is_the_label(tmp_path):
    def labels(headings, first, second, **columns):
        content = f"track,x,y,{headings}\na,0,0,{first}\na,9,0,{first}\nb,0,0,{second}\nb,5,5,{second}\n"
        tracks = read(tmp_path, content, **columns)
        return [track.goal for track in tracks], tracks.inferred_labels

    by_end = [(9, 0), (5, 5)]
    assert labels("origin,destination", "Door,desk", "desk,Door") == (by_end[::-1], 0)
    assert labels("Ziel", "Door", "desk") == (by_end, 0)
    assert labels("label,start", "person,desk", "cart,Door") == labels("goal", "desk", "Door", goal=None) == (by_end, 2)
    with pytest.raises(UserError, match=r"data.columns.goal='room'"):
        labels("room", "desk", "Door")
    with pytest.raises(UserError, match=r"no goal is named 'Tür'.* data.columns.goal=null"):
        labels("destination", "Tür", "Tisch")
    with pytest.raises(UserError, match="no goal is named 'dsk'"):
        read(tmp_path, PLAIN.replace("goal", "target") + "c,0,1,1,dsk\nc,1,2,2,\n")


def test_goals_with_numbers_for_names_are_found(tmp_path):
    goals = goals_of(tmp_path, "goal,x,y\n1.00,1,1\n2.10,2,2\n007,3,3\n8,4,4\n")
    assert [goals.find(text) for text in ("1.00", "2.1", "7", "8.0")] == [(1, 1), (2, 2), None, (4, 4)]
    assert walks(read(tmp_path, "track,x,y,goal\na,4,4,1.00\na,4,5,1.00\n", goals))[0][1] == (1, 1)


def test_a_track_beyond_the_limit_of_steps_is_refused(tmp_path):
    with pytest.raises(UserError, match="track 'a' has 1,000,001 steps"):
        read(tmp_path, "track,x,y\n" + "a,1,1\n" * (MAX_EPISODE_STEPS + 2))
