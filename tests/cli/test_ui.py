import json
import shutil
import subprocess

import pytest
from support import SMOKE, answers, free_port, started, summary, wait_for

from gr_runner.cli.main import main

pytestmark = pytest.mark.slow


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
        expect(page.get_by_text("sweep: smoke").first).to_be_visible()
        page.screenshot(path=tmp_path / "parent.png")

        page.goto(f"{url}/#/experiments/1/runs/{first}/artifacts/videos/episode-0_goal-5_5.webm")
        plays("video")
        page.goto((tmp_path / "sweep/report/report.html").as_uri())
        expect(page.locator("#results tr")).to_have_count(3)
        plays("report")
