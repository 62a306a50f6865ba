"""`run`, `sweep` and `benchmark` with a recognizer object, from a script and from a real notebook kernel."""

import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import ENVIRONMENT, REPOSITORY, cli, summary

import gr_runner
from gr_runner.api.arguments import composer_of, with_objects, with_values
from gr_runner.recognition.policies.bayes import Bayes

SMALL = ["env=minigrid_lava", "actor=planner", "rollout.episodes=1", "video.episodes=0"]
CELLS = [
    "import numpy as np\nimport gr_runner\nBONUS = 0.0",
    "def scores(goal, views, goals):\n    return np.tile(np.eye(goals)[goal] + BONUS, (views, 1))",
    """\
class Always:
    def __init__(self, goal=0):
        self.goal = goal

    def learn_domain(self, context, goals):
        print("learning")

    def adapt(self, context, goals):
        self.goals = list(goals)

    def score(self, views):
        ranks = [sorted(self.goals).index(goal) for goal in self.goals]
        return scores(self.goal, len(views), len(ranks))[:, ranks]
""",
]


@pytest.fixture
def always():
    names = {}
    exec("\n".join(CELLS), names)  # noqa: S102
    return names["Always"]


def process_state():
    return os.getcwd(), list(sys.path), logging.root.handlers[:], logging.root.manager.disable, signal.getsignal(15)


def test_a_quiet_sweep_scores_each_object_beside_the_named_recognizers(always, root, capfd):
    mine, before = always(), process_state()
    overrides = [*SMALL, f"output_root={root}", "recognizer=mirroring", "recognizer.goal=1,2"]
    results = gr_runner.sweep(overrides, recognizer={"Ours (new)": mine}, quiet=True)
    assert capfd.readouterr() == ("", "") and process_state() == before and vars(mine) == {"goal": 0}
    assert sorted(results.runs["recognizer"]) == ["Ours (new)", "Ours (new)", "mirroring"]
    ours = results.queries[results.queries["recognizer"] != "mirroring"]
    assert ours.groupby("recognizer.goal")["predicted"].nunique().tolist() == [1, 1]
    assert ours["predicted"].nunique() == 2
    assert "Python has no source for `Always`" in summary(results.directory / "1")["warnings"][0]
    assert not list(results.directory.rglob("*.pickle"))


@pytest.mark.slow
def test_a_file_that_an_object_reads_counts_wherever_its_class_was_defined(always, root, tmp_path):
    path = tmp_path / "goal.txt"

    class Reading(always):
        def learn_domain(self, context, goals):
            self.goal = int(path.read_text())

    def run(recognizer):
        return gr_runner.run([*SMALL, f"output_root={root}", "skip_finished=true"], recognizer=recognizer, quiet=True)

    path.write_text("0")
    first, other = run(Reading()), run(always())
    assert run(Reading()).directory == first.directory
    path.write_text("1")
    assert run(always()).directory == other.directory
    answers = gr_runner.load_results([first, run(Reading())]).queries.groupby("version")["predicted"].unique()
    assert len({answer for (answer,) in answers}) == 2
    assert repr(gr_runner.show(first, episode=1)).startswith("Episode 1") and gr_runner.load_recognizer(other).goals


def test_a_class_in_a_config_folder_can_import_late_in_later_calls(root, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/vendored_later.py").write_text("")
    (tmp_path / "imported_later.py").write_text("")
    extend_path = f"import sys\nsys.path.append({str(tmp_path / 'vendor')!r})"
    (tmp_path / "extends_path.py").write_text("\n".join([extend_path, *CELLS]))
    keys = [*SMALL, f"output_root={root}", "recognizer.name=mine", "recognizer._target_=extends_path.Always"]
    gr_runner.run(keys, tmp_path, quiet=True)
    assert find_spec("vendored_later") and find_spec("imported_later")


def test_objects_join_the_recognizers_that_are_named(always, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/two.yaml").write_text("hydra: {sweeper: {params: {recognizer: 'bayes,graql'}}}")
    (tmp_path / "experiment/one.yaml").write_text("defaults: [override /recognizer: bayes]\nseed: 1")
    composer = composer_of(tmp_path, False, [always(0), always(1)])
    for overrides, others in [
        ([], ""),
        (["experiment=smoke"], ""),
        (["experiment=one"], "bayes,"),
        (["experiment=two"], "bayes,graql,"),
        (["experiment=two", "recognizer=lstm"], "lstm,"),
    ]:
        assert with_objects(composer, overrides, multirun=True)[-1] == f"recognizer={others}Always_1,Always_2"
    assert type(changed := with_values(always(), {"goal": 2})) is always and changed.goal == 2


def test_mistakes_are_refused_before_any_work(always):
    for given, overrides, message in [
        (always, [], r"Write Always\(\)"),
        (Bayes, [], "recognizer._target_=my_module.MyClass"),
        ("bayes", [], "among the overrides"),
        ([], [], "no method"),
        ({"bayes": always()}, [], "Another recognizer is called bayes"),
        (always(), ["recognizer=bayes"], "takes one recognizer"),
        (always(), ["recognizer.gaol=1"], "Did you mean 'goal'"),
    ]:
        with pytest.raises(gr_runner.UserError, match=message):
            gr_runner.run([*SMALL, *overrides], recognizer=given, quiet=True)
    with pytest.raises(gr_runner.UserError, match=r"Write Always\(\)"):
        gr_runner.check_recognizer(SMALL, recognizer=always)
    with pytest.raises(gr_runner.UserError, match="cannot be passed as an object"):
        Bayes(agents=2)
    with pytest.raises(gr_runner.UserError, match=r"gr_runner\.sweep"):
        gr_runner.run(["seed=0,1"])


@pytest.mark.slow
def test_a_sweep_with_a_failed_job_raises(always, root):
    with pytest.raises(gr_runner.UserError, match=r"(?s)1 of 2 jobs did not finish.*IndexError.*load_results"):
        gr_runner.sweep([*SMALL, f"output_root={root}", "recognizer.goal=0,9"], recognizer=always(), quiet=True)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_workers_get_the_state_of_an_object_without_source(launcher, tmp_path):
    work = f"""
mine = Always()
mine.score = lambda views, score=Always.score: -np.ones((len(views), 3)) * np.array([3, 2, 1])
results = gr_runner.sweep({[*SMALL, f"hydra/launcher={launcher}"]}, recognizer=mine, quiet=True)
here = gr_runner.run({SMALL}, recognizer=mine, quiet=True)
assert results.queries["predicted"].equals(gr_runner.load_results(here.directory).queries["predicted"])
"""
    command = [sys.executable, "-c", "\n".join([*CELLS, work])]
    ended = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", "")
    status, output = cli("reproduce", *map(str, tmp_path.glob("outputs/runs/*")), "--trust-code", cwd=tmp_path)
    assert status == 1 and output.startswith("Error: This Always cannot be rebuilt from its saved source")


@pytest.mark.slow
def test_a_notebook_session(tmp_path):
    import nbclient
    import nbformat

    cells = [
        *CELLS,
        f"study = {[*SMALL, 'skip_finished=true']}\nfirst = gr_runner.run(study, recognizer=Always(1), quiet=True)",
        CELLS[2],
        "assert gr_runner.run(study, recognizer=Always(1), quiet=True).directory == first.directory",
        """\
BONUS = 1.0
second = gr_runner.run(study, recognizer=Always(1), quiet=True)
both = gr_runner.load_results([first.directory, second.directory]).runs
assert list(both["version"]) == ["Always (version 1)", "Always (version 2)"], both
assert "recognizer._target_" not in both
""",
        "results = gr_runner.sweep([*study, 'seed=1,2'], recognizer=Always())",
        "import shutil\nshutil.copytree(first.directory, 'sent')\nfirst",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    *quiet, swept, shown = (cell.outputs for cell in notebook.cells)
    assert not any(quiet)
    (bar,) = (output["data"]["text/plain"] for output in swept if output["output_type"] == "display_data")
    assert "2/2" in bar and "stderr" not in json.dumps(swept), swept
    assert "recognition/accuracy/all" in shown[0]["data"]["text/html"]

    shutil.rmtree(tmp_path / "outputs")
    assert "--trust-code" in cli("reproduce", "sent", cwd=tmp_path)[1]
    assert "Identical" in cli("reproduce", "sent", "--trust-code", cwd=tmp_path)[1]


@pytest.mark.slow
def test_a_benchmark_tells_two_objects_of_one_class_apart(always, root, tmp_path):
    results = gr_runner.benchmark(
        "hall",
        [f"output_root={root}", "hydra/launcher=basic"],
        recognizer={"Ours (new)": always(0), "Ours (old)": always(1)},
        parts=["staff"],
        out=tmp_path / "out",
        config_dir=REPOSITORY / "examples",
        quiet=True,
    )
    board = (tmp_path / "out/scoreboard.html").read_text()
    assert "Ours (new)" in board and "Ours_new" not in re.sub(r'href="[^"]*"', "", board)
    answers = results.queries.groupby("recognizer")["predicted"].unique()
    assert list(answers.index) == ["Ours (new)", "Ours (old)"] and len({answer for (answer,) in answers}) == 2
