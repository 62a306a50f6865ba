import json
import shutil

import pandas as pd
import pytest
from support import EXAMPLES, FEINT, queries_of, summary

from gr_runner.cli.main import main


def test_score_records_its_settings_keeps_what_it_replaces_and_feeds_report(run, tmp_path, capsys):
    maker = run(*FEINT, "recognizer=heading", config_dir=EXAMPLES)
    folder = str(shutil.copytree(maker.directory, tmp_path / "a ${b}, c"))
    scores = tmp_path / folder / "scores/heading"
    assert main(["score", folder, "recognizer=heading", "--config-dir", str(EXAMPLES)]) == 0
    assert pd.read_parquet(scores / "queries.parquet").equals(queries_of(maker))
    assert {"queries.csv", "results.json", "accuracy.png", "confusion.png"} <= {path.name for path in scores.iterdir()}

    changed = ["recognizer=heading", "recognizer.window=2", "observe.sensor_noise=0.3"]
    assert main(["score", folder, *changed, "--config-dir", str(EXAMPLES)]) == 0
    assert pd.read_parquet(scores / ".earlier/1/queries.parquet").equals(queries_of(maker))
    config = json.loads((scores / "record.json").read_text())["config"]
    assert (config["recognizer"]["window"], config["observe"]["sensor_noise"]) == (2, 0.3)
    assert main(["reproduce", str(scores)]) == main(["reproduce", str(scores / ".earlier/1")]) == 0

    assert main(["score", folder, "recognizer=nearest_goal", "--out", str(tmp_path / "elsewhere")]) == 0
    assert main(["report", folder, str(tmp_path / "elsewhere"), "--out", str(tmp_path / "report")]) == 0
    accuracies = pd.read_csv(tmp_path / "report/recognition.csv").query("mode == 'all'")["accuracy"]
    expected = [
        summary(path)["metrics"]["recognition/accuracy/all"] for path in (folder, scores, tmp_path / "elsewhere")
    ]
    assert sorted(accuracies) == pytest.approx(sorted(expected))

    assert main(["score", folder, "recognizer=nearest_goal", "--out", folder]) == 2
    assert main(["score", folder]) == main(["score", folder, "recognizer=nearest_goal", "noise=none"]) == 2
