"""The long checks: real learning, a browser, an installed wheel and a Slurm cluster."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import ENVIRONMENT, REPOSITORY, SMOKE, TESTS, answers, cli, free_port, started, summary, train, wait_for

from gr_runner.cli import main

pytestmark = pytest.mark.slow
RECIPES = {"point_maze_obstacles": 0.95, "point_maze_four_rooms": 0.95, "panda_reach": 0.95, "parking": 0.9}
RECIPES |= {"minigrid_crossing": 0.95, "minigrid_lava": 0.95}


def lowest_success(result):
    return min(
        value
        for name, value in result.metrics.items()
        if name.startswith("goal/") and name.endswith("first_attempt_success_rate")
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("env", RECIPES)
def test_recipes_reach_every_l5_goal(env, seed, run):
    assert lowest_success(run(f"env={env}", "env.task=L5", f"seed={seed}", "rollout.episodes=100")) >= RECIPES[env]


@pytest.mark.parametrize("algorithm", ["td3", "ppo"])
@pytest.mark.parametrize("env", ["point_maze_obstacles", "panda_reach"])
def test_per_goal_recipes_reach_every_l1_goal(env, algorithm, run):
    assert (
        lowest_success(run(f"env={env}", f"algorithm={algorithm}", "rollout=per_goal", "rollout.episodes=40")) >= 0.95
    )


def test_the_fast_path_learns_as_well_as_stock_over_five_seeds(root):
    brief = ["train.timesteps=8000", "train.eval.every=8000", "train.reward=sparse"]
    fast, stock = (
        [
            train(root, *brief, f"seed={seed}", f"train.fast={flag}").curve()[-1][1]["eval/success_rate"]
            for seed in range(5)
        ]
        for flag in ("true", "false")
    )
    print(f"success after 8,000 steps: fast {np.round(fast, 2)}, stock {np.round(stock, 2)}")
    assert np.mean(fast) >= np.mean(stock) - 0.05 and np.mean(stock) > 0.5


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_mlflow_ui_and_the_report_in_a_browser(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    assert (
        main(["-m", SMOKE, "noise.warmup_steps=4,40", f"output_root={tmp_path}", f"hydra.sweep.dir={tmp_path}/sweep"])
        == 0
    )
    first, parent = (
        summary(tmp_path / "sweep/0")["mlflow_run_id"],
        json.loads((tmp_path / "sweep/sweep.json").read_text())["mlflow_run_id"],
    )
    url = f"http://127.0.0.1:{(port := free_port())}"
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with (
        started("ui", f"output_root={tmp_path}", "--port", port, stdout=subprocess.DEVNULL),
        sync_playwright() as playwright,
    ):
        wait_for(lambda: answers(url))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(
            viewport={"width": 1500, "height": 950}
        )
        page.route(
            lambda address: not address.startswith((url, "file:", "blob:", "data:")), lambda route: route.abort()
        )
        expect.set_options(timeout=45_000)

        def plays(name):
            page.locator("video").first.evaluate("video => { video.muted = true; return video.play() }")
            page.wait_for_function("document.querySelector('video').currentTime > 0.3")
            page.screenshot(path=tmp_path / f"{name}.png")

        page.goto(url)
        expect(page.get_by_text("sweep: smoke").first).to_be_visible()
        assert "/experiments/1/runs" in page.url
        page.screenshot(path=tmp_path / "runs.png")

        page.goto(f"{url}/#/experiments/1/runs/{parent}")
        link = page.get_by_text("Compare the jobs side by side")
        expect(link).to_be_visible()
        page.screenshot(path=tmp_path / "parent.png")
        page.goto(link.evaluate("anchor => anchor.href"))
        expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible()
        expect(page.get_by_text("noise.warmup_steps=40").first).to_be_visible()
        expect(page.locator("svg").get_by_text("rollout/mean_return").first).to_be_visible()
        page.screenshot(path=tmp_path / "compare.png", full_page=True)

        page.goto(f"{url}/#/experiments/1/runs/{first}/artifacts/videos/episode-0_goal-5_5.webm")
        plays("video")
        page.goto((tmp_path / "sweep/report/report.html").as_uri())
        expect(page.locator("#results tr")).to_have_count(3)
        plays("report")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_from_any_folder(source, tmp_path):
    """Into a folder of its own, ahead of the checkout on the path. The dependencies are this environment's."""
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY],
            check=True,
            capture_output=True,
        )
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{REPOSITORY.as_uri()}"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", requirement],
        check=True,
    )
    (elsewhere := tmp_path / "elsewhere").mkdir()
    options = {
        "command": [tmp_path / "site/bin/gr-runner"],
        "cwd": elsewhere,
        "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")},
    }
    assert f"{tmp_path}/site/gr_runner/conf" in cli("--info", "searchpath", **options)[1]
    code, output = cli("-m", SMOKE, "seed=0", **options)
    assert code == 0 and list(elsewhere.glob("outputs/sweeps/*/report/report.html")), output


@pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid() != 0,
    reason="needs root, and slurmctld, slurmd, slurm-client, munge and iproute2",
)
def test_a_sweep_on_slurm_survives_preemption_and_a_timeout(run):
    folder = Path(tempfile.mkdtemp())  # Short, because it holds a socket.
    folder.chmod(0o755)
    namespaces = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    scenario = ["bash", TESTS / "slurm_cluster.sh", folder, sys.executable, TESTS / "slurm_scenario.py", folder]
    code, output = cli(*scenario, command=namespaces, env=ENVIRONMENT, timeout=1200, cwd=folder)
    assert code == 0, f"{output}\nThe logs are in {folder}"
    outcome = json.loads((folder / "outcome.json").read_text())
    assert outcome == {"code": 0, "nodes": ["node1", "node2"], "statuses": ["FINISHED"] * 5 + ["KILLED"] * 2}, folder
    jobs = [summary(folder / "sweep" / str(number)) for number in range(4)]
    assert [(job["models"][0]["source"], job["models"][0]["timesteps"]) for job in jobs] == [
        ("resumed", 9000),
        ("cache", 9000),
    ] * 2
    local = run(SMOKE, "train.timesteps=9000", "train.eval.every=1000", "train.stop_at_success=null", "noise.jitter=0")
    assert local.dataset_digest == jobs[0]["dataset_digest"]
    shutil.rmtree(folder)
