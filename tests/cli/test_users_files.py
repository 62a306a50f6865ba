"""A command replaces only the files that it wrote itself, and otherwise refuses before it writes anything."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import made_up
from support import TESTS

import gr_runner
from gr_runner.cli.main import main
from gr_runner.errors import UserError
from gr_runner.tools.ownership import WrittenFiles

SCORED = str(TESTS / "fixtures/v1/scored")
PLANNER = ["env=minigrid_lava", "actor=planner", "rollout.episodes=1", "video.episodes=0"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@given(st.lists(st.tuples(st.booleans(), st.sets(st.sampled_from("abc"))), max_size=8))
def test_no_order_of_writes_loses_a_file_of_the_user(tmp_path_factory, turns):
    folder, users = tmp_path_factory.mktemp("shared"), {}
    for number, (is_user, names) in enumerate(turns):
        if is_user:
            users |= {name: write(folder / name, f"user {number}").read_text() for name in names}
            continue
        before = contents(folder)
        try:
            with WrittenFiles(folder, "report").replacing(outdated="abc") as scratch:
                for name in names:
                    write(scratch / name, f"ours {number}")
        except UserError:
            assert names & users.keys() and contents(folder) == before
        else:
            expected = dict.fromkeys(names, f"ours {number}") | users
            assert {path.name: path.read_text() for path in folder.glob("?")} == expected


def test_a_report_leaves_the_users_files_and_replaces_its_own(tmp_path, capsys):
    runs, paper = tmp_path / "runs", tmp_path / "paper"
    made_up(runs, 1.0, {"recognizer.name": "a"})
    rival = made_up(runs, 1.0, {"recognizer.name": "b"})
    command, figure = ["report", str(runs), "--out", str(paper)], write(paper / "levels.png")
    table = write(paper / "results.csv")
    before = contents(paper)
    assert main(command) == 1 and "results.csv" in capsys.readouterr().err and contents(paper) == before

    table.unlink()
    assert main(command) == 0 and (paper / "ranking.csv").is_file()
    edited = write(paper / "ranking.tex")
    assert main(command) == 1
    shutil.rmtree(rival)
    assert main(command) == 0 and not (paper / "ranking.csv").exists()
    assert figure.read_text() == edited.read_text() == "mine"


def test_show_replaces_its_own_picture_only(tmp_path):
    command = ["show", SCORED, "--out", str(picture := tmp_path / "a.png")]
    assert main(command) == main([*command, "--episode", "1"]) == 0
    write(picture)
    assert main(command) == 1 and picture.read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["score", SCORED, "recognizer=nearest_goal", "--out={}"], "results.json"),
        (["export", SCORED, "--format=csv", "--out={}"], "steps.csv"),
        ([*PLANNER, "hydra.run.dir={}"], "figures/plan.png"),
        ([*PLANNER, "hydra.run.dir={}"], "summary.json"),
        ([*PLANNER, "hydra.run.dir={}"], ".hydra/config.yaml"),
        (["-m", *PLANNER, "seed=0,1", "hydra.sweep.dir={}"], "sweep.json"),
        (["-m", *PLANNER, "seed=0,1", "hydra.sweep.dir={}"], "1/log.txt"),
        (["-m", *PLANNER, "seed=0,1", "hydra.sweep.dir={}"], "report/results.csv"),
    ],
)
def test_a_folder_whose_files_would_be_replaced_is_refused_untouched(command, name, root, tmp_path, capsys):
    write(tmp_path / name, "{}")
    before = contents(tmp_path)
    assert main([*(word.format(tmp_path) for word in command), f"output_root={root}"]) == 1
    assert str(tmp_path) in capsys.readouterr().err and contents(tmp_path) == before


def test_a_recognizer_is_not_saved_over_another_programs_files(tmp_path):
    write(tmp_path / "recognizer.json", json.dumps({"language": "en"}))
    with pytest.raises(UserError, match="did not write"):
        gr_runner.load_recognizer(TESTS / "fixtures/v2/recognizer").save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["recognizer.json"]


def test_a_sweep_resumes_over_a_report_without_digests_and_stops_at_an_edited_one(root, tmp_path):
    command = ["-m", *PLANNER, "seed=0", f"output_root={root}", f"hydra.sweep.dir={tmp_path}"]
    notes = write(tmp_path / "report/notes.txt")
    assert main(command) == 0
    (tmp_path / "report/.gr-runner-report.json").unlink()
    table = write(tmp_path / "report/results.csv")
    assert main(command) == 0 and table.read_text().startswith("group,")
    assert (tmp_path / ".earlier/1/results.csv").read_text() == notes.read_text() == "mine"

    write(table)
    before = contents(tmp_path)
    assert main(command) == 1 and contents(tmp_path) == before
