"""Tables as other programs write them."""

import pytest
from track_tables import PLANE, read, saved, walks

import gr_runner
from gr_runner import UserError
from gr_runner.data.readers.tracks.goal_table import read_goals


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_the_row_names_of_r_have_no_heading(tmp_path, separator):
    content = '"track" "x" "y"\n"1" "a" 0 1\n"2" "a" 2 3\n'.replace(" ", separator)
    assert [(name, points) for name, _, points in walks(read(tmp_path, content))] == [("a", [[0, 1], [2, 3]])]


@pytest.mark.parametrize(("time", "person"), [("POSITION_T", "subject_nr"), ("frame_idx", "participant.code")])
def test_usual_headings_may_have_a_usual_ending(tmp_path, time, person):
    (track,) = read(tmp_path, f"TRACK_ID,{time},x,y,{person}\na,1,2,3,7\na,0,0,1,7\n")
    assert track.states["achieved_goal"].tolist() == [[0, 1], [2, 3]] and track.subject == "7"


@pytest.mark.parametrize(("x", "y"), [("Lon_WGS84", "Lat_WGS84"), ("pickup_longitude", "pickup_latitude")])
def test_degrees_that_are_given_as_x_and_y_are_projected(tmp_path, x, y):
    goals = read_goals(saved(tmp_path, f"goal,{x},{y}\nhere,10,60\n", "goals.csv"), {"x": x, "y": y}, PLANE)
    (track,) = read(tmp_path, f"track,{x},{y}\na,10,60\na,10.001,60\n", goals, x=x, y=y)
    assert track.states["achieved_goal"][-1] == pytest.approx([55.8, 0], abs=0.01)


@pytest.mark.parametrize(("x", "y"), [("long_pos", "lat_pos"), ("long (m)", "lat (m)")])
def test_positions_along_and_across_a_road_are_no_degrees(tmp_path, x, y):
    (track,) = read(tmp_path, f"track,{x},{y}\na,0,1\na,2,3\n", x=x, y=y)
    assert track.states["achieved_goal"].tolist() == [[0, 1], [2, 3]]


def test_files_whose_tracks_have_an_id_are_not_taken_for_one_track_each(tmp_path):
    (folder := tmp_path / "days").mkdir()
    for day in "ab":
        (folder / f"{day}.csv").write_text("id,x,y\n1,0,0\n1,1,0\n2,5,5\n2,6,5\n")
    with pytest.raises(UserError, match=r"data\.columns\.track=null"):
        read(tmp_path, folder)
    assert [track.name for track in read(tmp_path, folder, track="id")] == ["a/1", "a/2", "b/1", "b/2"]
    assert [track.name for track in read(tmp_path, folder, track=None)] == ["a", "b"]


def test_a_unit_that_one_file_alone_names_must_fit_the_other(tmp_path):
    goals = read_goals(saved(tmp_path, "goal,x,y\ndoor,4,0\n", "goals.csv"), {}, PLANE)
    assert len(list(read(tmp_path, "track,x (m),y (m)\na,0,0\na,3.9,0\n", goals))) == 1
    with pytest.raises(UserError, match="only one of the files names its unit"):
        read(tmp_path, "track,x (cm),y (cm)\na,0,0\na,390,0\n", goals)


def test_tracks_to_learn_from_must_be_in_the_unit_of_those_to_score(tmp_path):
    scored = saved(tmp_path, "track,x (m),y (m)\na,0,0\na,4,0\nb,0,0\nb,0,4\n", "scored.csv")
    training = saved(tmp_path, "track,x (ft),y (ft)\nc,3,2\nc,7,5\nc,13,1\nd,2,3\nd,4,9\nd,1,13\n", "training.csv")
    goals = saved(tmp_path, "goal,x,y\ndoor,4,0\ndesk,0,4\n", "goals.csv")
    job = [f"data.path={scored}", f"data.train={training}", f"data.goals={goals}", "recognizer=neighbours"]
    job += ["dry_run=true", f"output_root={tmp_path}/out"]
    with pytest.raises(UserError, match=r"data\.path is in m, and data\.train in ft"):
        gr_runner.run(job)
    goals.write_text(goals.read_text().replace("x,y", "x (m),y (m)"))
    gr_runner.run(job)
