import sys
import zipfile

import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import EXAMPLES, FEINT, REPOSITORY, cli, execute_example_notebook, queries_of

import gr_runner
from gr_runner.cli.main import main


def test_the_example_environment_and_recognizer_run_from_outside_the_package(run, root):
    result = run("env=puck", "recognizer=heading", "video.episodes=1", config_dir=EXAMPLES)
    assert result.metrics["rollout/success_rate"] > 0.9 and result.metrics["recognition/accuracy/prefix/70"] > 0.9
    assert len(list(result.directory.glob("videos/*.webm"))) == 3
    assert (
        main(
            ["score", str(result.directory), "--config-dir", str(EXAMPLES), "recognizer=heading", "recognizer.window=3"]
        )
        == 0
    )
    assert pq.read_table(result.directory / "scores/heading/queries.parquet").num_rows == 300


def test_the_example_mode_is_recorded_and_applies_to_stored_episodes(run, feints):
    modes = ["observe.modes=[prefix,suffix]", "recognizer=heading"]
    made = run(*FEINT, *modes, config_dir=EXAMPLES)
    data = gr_runner.load_dataset(made.directory)
    assert all(
        query.observation.steps[-1] == len(data.trajectory(query.episode)) - 1 for query in data.queries("suffix")
    )
    assert made.metrics["recognition/accuracy/suffix/30"] == 1 and made.metrics["recognition/accuracy/prefix/30"] < 0.3
    assert queries_of(run(f"data.path={feints.directory}", *modes, config_dir=EXAMPLES)).equals(queries_of(made))


def test_the_example_log_is_what_its_script_makes(tmp_path):
    folder = REPOSITORY / "examples/events"
    assert cli(str(folder / "make_log.py"), command=[sys.executable], cwd=tmp_path)[0] == 0
    assert (tmp_path / "kitchen.csv").read_text() == (folder / "kitchen.csv").read_text()


@pytest.mark.slow
def test_a_users_type_checker_sees_real_types(tmp_path):
    names = ["run([])", "load_dataset('')", "load_agent('')", "load_recognizer('').update([0.0])", "run([]).models[0]"]
    program = "import gr_runner\n" + "".join(f"reveal_type(gr_runner.{name})\n" for name in names)
    _, output = cli(
        "-m",
        "mypy",
        "--config-file=",
        "--ignore-missing-imports",
        "--follow-imports=silent",
        "-c",
        program,
        command=[sys.executable],
        cwd=REPOSITORY,
    )
    revealed = [line.rpartition("Revealed type is ")[2] for line in output.splitlines()[: len(names)]]
    for name, expected in zip(revealed, ["Result", "Dataset", "Agent", "ndarray", "ModelRecord"], strict=True):
        assert expected in name


def test_the_example_notebook_leads_from_a_class_to_a_table_a_figure_and_a_bundle(tmp_path):
    cells = execute_example_notebook(tmp_path)
    beside_the_class = [cell.source for cell in cells if not cell.source.startswith("class ")]
    assert len("\n".join(beside_the_class).splitlines()) < 30
    assert not any(output.get("name") == "stderr" for cell in cells for output in cell.outputs)

    (sweep,) = tmp_path.glob("outputs/sweeps/*")
    runs = gr_runner.load_results(sweep).runs
    means = runs.groupby(["recognizer", "env"])["recognition/accuracy/partial"].mean()
    table = pd.read_csv(tmp_path / "paper/table.csv").set_index(["recognizer", "env"])
    assert len(runs) == 4 * 2 * 3 and table["mean"].to_dict() == pytest.approx(means.to_dict())
    assert "Progress (ours)" in (tmp_path / "paper/table.tex").read_text()
    assert (tmp_path / "paper/figure.pdf").read_bytes().startswith(b"%PDF")

    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        files = {name: bundle.read(name) for name in bundle.namelist()}
    assert any(name.startswith("tuning/") for name in files)
    assert any(b"class Progress:" in content for content in files.values())
    assert not any(bytes(tmp_path) in content for content in files.values())
