import json
import shutil

import pytest
from made_up_runs import figure, rows
from support import client

from gr_runner.cli.main import main


@pytest.fixture(scope="module")
def sweep(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent") / "sweep"
    arguments = ["env=map", "env.map='S....\n.....\n.....'", "env.goals=[[4,0],[2,2]]"]
    arguments += ["seed=0,1", "recognizer=nearest_goal,cost_difference", "rollout.episodes=2", "video.episodes=0"]
    assert main(["-m", *arguments, f"output_root={root}", f"hydra.sweep.dir={folder}"]) == 0
    return folder, json.loads((folder / "sweep.json").read_text())["mlflow_run_id"]


def test_the_parent_has_its_headlines_and_the_means_of_every_group(sweep, root):
    folder, parent_id = sweep
    leader, rival = rows(folder / "report/ranking.csv")
    parent = client(root).get_run(parent_id).data
    (metric,) = {name.removeprefix("best/").rpartition("/")[0] for name in parent.metrics if name.startswith("best/")}
    expected = {"best": figure(leader, "mean"), "lead": figure(rival, "lead")}
    ends = ("mean", "low", "high")
    headlines = {f"{k}/{metric}/{e}": v for k in expected for e, v in zip(ends, expected[k], strict=True)}
    means = json.loads((folder / "report/metrics.json").read_text())
    assert parent.metrics == headlines | means and f"0_recognizer_cost_difference/{metric}/mean" in means


def test_an_uploaded_sweep_has_the_same_means_and_none_of_the_users_files(sweep, root, tmp_path):
    copy = shutil.copytree(sweep[0], tmp_path / "sweep")
    for name in ("notes.txt", "report/review.pdf", "report/learning_curves.png"):
        (copy / name).write_text("private")
    assert main(["upload", str(copy), f"output_root={tmp_path}"]) == 0
    (parent,) = client(tmp_path).search_runs(["1"], "attributes.run_name LIKE 'sweep%'")
    assert parent.data.metrics == client(root).get_run(sweep[1]).data.metrics
    sent = [path for path in (tmp_path / "mlartifacts").rglob("*") if path.is_file()]
    assert "report.html" in [path.name for path in sent] and b"private" not in [path.read_bytes() for path in sent]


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
