import itertools
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import figure, rows
from support import client, summary

from gr_runner.cli import main
from gr_runner.sweep.grid import job_name
from gr_runner.sweep.run_names import run_names

ACCURACY = "recognition/accuracy/all"


def names_of(grid):
    jobs = [
        [f"{key}={value}" for key, value in zip(grid, row, strict=True)] for row in itertools.product(*grid.values())
    ]
    return run_names([job_name(job, list(grid)) for job in jobs], list(grid))


@pytest.mark.parametrize(
    ("grid", "last"),
    [
        ({"seed": [0, 1]}, "seed=1"),
        ({"seed": [0, 1], "algorithm": ["sac", "td3"], "noise.jitter": [0, 0.01]}, "td3 jitter=0.01 s1"),
        ({"env": ["point_maze_obstacles", "point_maze_four_rooms"], "env.task": ["L1", "L5"]}, "four_rooms L5"),
        ({"env.map": ["/maps/Berlin.map", "/maps/Paris.map"], "recognizer.seed": [7, 8]}, "Paris r8"),
        ({"algorithm.params.policy_kwargs.net_arch": ["[64,64]", "[64,64,64]"]}, "64_64_64"),
    ],
)
def test_run_names_put_what_differs_first(grid, last):
    assert names_of(grid)[-1] == last


VALUES = st.lists(st.text("ab_/.01 é", min_size=1, max_size=30), min_size=2, max_size=3, unique=True)


@given(st.dictionaries(st.sampled_from(["seed", "recognizer", "env.map", "a.b_c", "pair"]), VALUES, min_size=1))
def test_run_names_differ_within_what_mlflow_shows(grid):
    names = names_of(grid)
    assert len({name[:20] for name in names}) == len(names)


@pytest.fixture(scope="module")
def sweep(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent") / "sweep"
    arguments = ["env=map", "env.map='S....\n.....\n.....'", "env.goals=[[4,0],[2,2]]"]
    arguments += ["seed=0,1", "recognizer=nearest_goal,cost_difference", "rollout.episodes=2", "video.episodes=0"]
    assert main(["-m", *arguments, f"output_root={root}", f"hydra.sweep.dir={folder}"]) == 0
    return folder, json.loads((folder / "sweep.json").read_text())["mlflow_run_id"]


def test_the_parent_has_a_few_headlines_and_its_jobs_have_readable_axes(sweep, root):
    folder, parent_id = sweep
    store, (leader, rival) = client(root), rows(folder / "report/ranking.csv")
    parent = store.get_run(parent_id).data
    expected = {"best": figure(leader, "mean"), "lead": figure(rival, "lead")}
    ends = ("mean", "low", "high")
    assert parent.metrics == {
        f"{k}/{ACCURACY}/{e}": v for k in expected for e, v in zip(ends, expected[k], strict=True)
    }
    assert "accuracy" in parent.tags["mlflow.note.content"].split("\n\n")[1]
    released = json.loads((folder / "report/metrics.json").read_text())
    assert f"0_recognizer_cost_difference/{ACCURACY}/mean" in released

    first, last = (store.get_run(summary(folder / job)["mlflow_run_id"]).data.params for job in "03")
    differing = sorted(key for key in first if first[key] != last.get(key))
    assert differing[:3] == ["1 recognizer", "2 seed", "3 job"] and last["1 recognizer"] == "cost_diffe"


def test_a_switch_logs_every_groups_means_under_their_released_names(sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("GR_RUNNER_GROUP_METRICS", "1")
    copy = shutil.copytree(sweep[0], tmp_path / "sweep")
    assert main(["upload", str(copy), f"output_root={tmp_path}"]) == 0
    (parent,) = client(tmp_path).search_runs(["1"], "attributes.run_name LIKE 'sweep%'")
    assert json.loads((copy / "report/metrics.json").read_text()).items() <= parent.data.metrics.items()
    assert len(client(tmp_path).search_runs(["1"], "params.`1 recognizer` = 'neare_goal'")) == 2


def test_report_takes_a_sweeps_run_id_also_when_its_folder_is_gone(sweep, root, tmp_path):
    folder, parent_id = sweep
    results = (folder / "report/recognition.csv").read_text()
    assert main(["report", parent_id, "--out", str(tmp_path / "there"), f"output_root={root}"]) == 0
    assert "seed=0,1 recognizer=nearest_goal,cost_difference" in (tmp_path / "there/report.html").read_text()
    folder.rename(away := folder.with_name("away"))
    try:
        assert main(["report", f"runs:/{parent_id}", "--out", str(tmp_path / "gone"), f"output_root={root}"]) == 0
    finally:
        away.rename(folder)
    for out in ("there", "gone"):
        assert (tmp_path / out / "recognition.csv").read_text() == results
        assert "<h1>Sweep of seed, recognizer" in (tmp_path / out / "report.html").read_text()
