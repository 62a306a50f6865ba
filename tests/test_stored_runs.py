"""Reproducing, exporting and reporting on runs that exist."""

import csv
import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats as scipy_stats
from support import SMOKE, TESTS, client, summary

import gr_runner
from gr_runner.cli import main
from gr_runner.config import composer
from gr_runner.tools import stats


@pytest.fixture(scope="module")
def smoke(run):
    return run(SMOKE, "observe.sensor_noise=0.1")


def test_reproduce_needs_only_the_record(smoke, root, tmp_path, monkeypatch, capsys):
    shutil.copytree(smoke.directory, tmp_path / "moved")
    shutil.copytree(composer.BUILT_IN, tmp_path / "conf")
    (tmp_path / "conf/noise/random_optimalism.yaml").write_text("name: x\n_target_: gr_runner.rollout.noise.NoNoise\n")
    monkeypatch.setattr(composer.Composer.__init__, "__defaults__", (None, "config", str(tmp_path / "conf")))
    assert main(["reproduce", str(tmp_path / "moved")]) == 0
    assert "Using 1 cached model" in (output := capsys.readouterr().out) and "Identical" in output
    assert main(["reproduce", smoke.mlflow_run_id, "--retrain", f"output_root={root}"]) == 0
    assert "Training sac" in capsys.readouterr().out


def test_a_mismatch_names_the_episode_the_step_and_the_versions(smoke, tmp_path, capsys):
    folder = shutil.copytree(smoke.directory, tmp_path / "run")
    steps = pq.read_table(folder / "dataset/steps.parquet")
    rewards = steps["reward"].to_pylist()
    rewards[2 * 101 + 17] += 1e-9
    pq.write_table(
        steps.set_column(steps.column_names.index("reward"), "reward", pa.array(rewards)),
        folder / "dataset/steps.parquet",
    )
    record = json.loads((folder / "record.json").read_text())
    (folder / "record.json").write_text(json.dumps({**record, "versions": {**record["versions"], "mujoco": "1.0"}}))
    assert main(["reproduce", str(folder)]) == 1
    output = capsys.readouterr().out
    assert "episode 2 (goal [7, 4], number 0), step 17: reward" in output and "mujoco 1.0 ->" in output
    assert main(["reproduce", "nowhere"]) == 1 and "neither a folder nor" in capsys.readouterr().err


def test_a_moved_output_root_still_opens_whole(run, tmp_path):
    result = run(SMOKE, "train.timesteps=10", f"output_root={tmp_path}/before")
    (tmp_path / "before").rename(tmp_path / "after 100%")
    assert client(tmp_path / "after 100%").list_artifacts(result.mlflow_run_id, "dataset")
    assert main(["reproduce", str(tmp_path / "after 100%" / result.directory.relative_to(tmp_path / "before"))]) == 0
    assert not (tmp_path / "before").exists()


def test_csv_and_npz_exports_hold_the_same_numbers(smoke, tmp_path, capsys):
    for kind in ("csv", "npz"):
        assert main(["export", str(smoke.directory), "--format", kind, "--out", str(tmp_path / kind)]) == 0
    data, arrays = gr_runner.load_dataset(smoke.directory), np.load(tmp_path / "npz/dataset.npz")
    rows = pd.read_csv(tmp_path / "csv/steps.csv", engine="pyarrow").query("episode == 3")
    assert np.array_equal(rows.filter(like="obs.observation"), data.trajectory(3).states["observation"])
    assert np.array_equal(rows[["action.0", "action.1"]][:-1].astype(np.float32), data.trajectory(3).actions)
    assert np.array_equal(arrays["3/action"], data.trajectory(3).actions) and arrays["goal"][3] == "[7, 4]"
    assert np.array_equal(arrays["3/view/subset/0.3"], data.observations("subset", 0.3)[3].steps)
    assert main(["export", str(smoke.directory), "--format", "csv", "--out", str(tmp_path / "csv")]) == 1
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("overrides", [[SMOKE], ["env=minigrid_lava"]])
def test_minaris_own_loader_reads_the_export_back_equal(overrides, run, tmp_path, monkeypatch, capsys):
    import minari

    result = run(*overrides)
    assert main(["export", str(result.directory), "--format", "minari", "--out", str(tmp_path)]) == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    theirs = minari.load_dataset(re.search(r"load_dataset\('(.*)'\)", capsys.readouterr().out)[1])
    for mine, other in zip(gr_runner.load_dataset(result.directory), theirs.iterate_episodes(), strict=True):
        assert all(np.array_equal(mine.states[key], other.observations[key]) for key in mine.states)
        assert np.array_equal(mine.actions, other.actions) and np.array_equal(mine.rewards, other.rewards)
        assert (mine.terminated, mine.truncated) == (other.terminations[-1], other.truncations[-1])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(stats.mean, np.mean), (stats.interquartile_mean, lambda x, axis: scipy_stats.trim_mean(x, 0.25, axis=axis))],
)
def test_intervals_agree_with_scipy(ours, theirs):
    rng = np.random.default_rng(1)
    strata = [rng.exponential(size=14), rng.normal(3, 1, size=9)]
    estimate = stats.bootstrap(strata, ours)
    expected = scipy_stats.bootstrap(
        strata, lambda *parts, axis: theirs(np.concatenate(parts, axis), axis=axis), method="percentile", rng=rng
    )
    assert estimate.value == pytest.approx(theirs(np.concatenate(strata), axis=0))
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.04)
    assert np.isnan(stats.bootstrap([[1.0], [2.0]]).low)


@pytest.mark.parametrize(("seeds", "lowest", "highest"), [(3, 0.70, 0.80), (10, 0.86, 0.94), (40, 0.91, 0.97)])
def test_coverage_on_simulated_data(seeds, lowest, highest):
    rng = np.random.default_rng(0)
    estimates = [stats.bootstrap([rng.normal(size=seeds)]) for _ in range(400)]
    assert lowest <= np.mean([estimate.low <= 0 <= estimate.high for estimate in estimates]) <= highest


def test_nested_intervals_count_the_spread_between_seeds():
    rng = np.random.default_rng(0)
    trials = [[[rng.random(20) < rng.beta(2, 2) for _ in range(12)]] for _ in range(100)]
    assert np.mean([(e := stats.nested_bootstrap(runs)).low <= 0.5 <= e.high for runs in trials]) >= 0.9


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


def test_format_version_1_opens_whole(tmp_path):
    """The fixture was written by the release that introduced the format. Never regenerate it."""
    from gr_runner.agents.store.entry import verified_manifest
    from gr_runner.records.finished import FinishedIndex
    from gr_runner.records.record import read_record
    from gr_runner.records.summary import Summary

    root = shutil.copytree(TESTS / "fixtures" / "v1", tmp_path / "v1")
    folder = root / "sweep" / "0"
    data, record, facts = gr_runner.load_dataset(folder), read_record(folder), Summary.read(folder)
    assert (len(data), data.manifest["digest"], facts.status) == (2, facts.dataset_digest, "finished")
    assert FinishedIndex(root, record["config"], record["model_keys"]).find() == folder
    agent, episode = gr_runner.load_agent(root / "models" / facts.models[0]["key"]), data.trajectory(1)
    np.testing.assert_allclose(agent.action_distribution(episode.states).mean[:-1], episode.policy_actions, atol=1e-5)
    entries = {verified_manifest(path)["algorithm"]: path for path in (root / "models").glob("[!.]*")}
    assert gr_runner.load_agent(entries["q_learning"]).table
    assert main(["report", str(root / "sweep"), "--out", str(tmp_path / "report")]) == 0
    assert main(["score", str(folder), "recognizer=nearest_goal"]) == 0

    import torch

    from gr_runner.agents.curiosity.dynamics import load_dynamics
    from gr_runner.agents.training.distributed import World
    from gr_runner.agents.training.sb3_learner import Sb3Learner
    from gr_runner.config.composer import JobConfig
    from gr_runner.runner.plan import Plan

    assert load_dynamics(entries["sac"], "")[0].calibrated
    learner = Sb3Learner(Plan(JobConfig(record["config"])).all_specs()[0], World(), 8, None)
    learner.restore(torch.load(root / "checkpoint.pt", weights_only=True)["states"][0])
    learner.learn(24, 100, lambda: True, lambda: None)
    assert learner.model.replay_buffer.size() == 24
