import csv
import json
import re
import shutil

import pandas as pd
import pytest
from support import summary

from gr_runner.cli.main import main


def copy_as(source, target, value, status="finished", **config):
    """A real run folder, relabelled, so that the report's arithmetic can be checked on known values."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("dataset"))
    record, facts = json.loads((target / "record.json").read_text()), summary(target)
    record["config"]["seed"] = record["config"]["train"]["seed"] = config.pop("seed")
    record["config"]["noise"].update(config)
    (target / "record.json").write_text(json.dumps(record))
    (target / "summary.json").write_text(
        json.dumps({**facts, "status": status, "error": "<b>boom</b>", "metrics": {"rollout/mean_return": value}})
    )


def test_a_report_groups_pairs_escapes_and_lists_failures(smoke, tmp_path):
    odd = r"=1+<script>$\x_&%"
    for seed, value in enumerate([1, 2, 3, 100]):
        copy_as(smoke.directory, tmp_path / f"in/a{seed}", value, seed=seed, name="plain")
        copy_as(
            smoke.directory,
            tmp_path / f"in/b{seed}",
            value + 5,
            "failed" if seed == 3 else "finished",
            seed=seed,
            name=odd,
        )
    copy_as(smoke.directory, tmp_path / "in/repeat", 1, seed=0, name="plain")
    assert main(["report", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 0

    def rows(name):
        with (tmp_path / "out" / name).open() as file:
            return list(csv.DictReader(file))

    assert [(row["noise.name"], row["n"], float(row["mean"]), float(row["iqm"])) for row in rows("results.csv")] == [
        (f"'{odd}", "3", 7, 7),
        ("plain", "4", 26.5, 2.5),
    ]
    assert [
        [row[key] for key in ("n", "difference", "difference_low", "difference_high")]
        for row in rows("differences.csv")
    ] == [["3", "5.0", "5.0", "5.0"]]
    assert sorted(row["status"] for row in rows("problems.csv")) == ["failed", "missing", "repeat"]
    page, latex = ((tmp_path / "out" / name).read_text() for name in ("report.html", "results.tex"))
    assert "<script>" not in page and "&lt;b&gt;boom" in page and not re.search(r'(src|href)="(?!data:)', page)
    assert r"\$\textbackslash{}x\_\&\%" in latex and r"\toprule" in latex
    assert (tmp_path / "out/learning_curves.pdf").read_bytes().startswith(b"%PDF")


def test_a_report_compares_recognizers_on_the_same_episodes(run, tmp_path):
    results = [run("env=minigrid_lava", f"recognizer={name}") for name in ("graql", "nearest_goal")]
    assert main(["report", *(str(result.directory) for result in results), "--out", str(tmp_path)]) == 0
    difference = pd.read_csv(tmp_path / "recognizer_differences.csv").iloc[0]
    accuracies = [result.metrics["recognition/accuracy/all"] for result in results]
    assert difference["difference"] == pytest.approx(accuracies[0] - accuracies[1]) and difference["episodes"] == 30
    assert (tmp_path / "accuracy.pdf").is_file()
