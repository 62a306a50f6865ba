import signal
import sys

import cv2
import numpy as np
import psutil
import pytest
from support import SMOKE, episodes, plan, started, summary, wait_for
from trials import simulator, trial

import gr_runner
from gr_runner.plotting import video


def test_videos_show_the_dataset_through_its_final_state(default_run):
    episode = episodes(default_run)[(7, 4), 0]
    reader, frames = cv2.VideoCapture(str(default_run.directory / "videos/episode-10_goal-7_4.webm")), []
    while (frame := reader.read()[1]) is not None:
        frames.append(frame)
    assert len(frames) == len(range(0, len(episode), 4)) + 1
    scale = len(frames[0]) / 11
    for frame, position in ((frames[0], 0), (frames[-1], -1)):
        x, y = (plan().domain.position(episode.states)[position] + 0.5) * scale
        assert np.abs(frame[int(y), int(x)].astype(int) - (160, 70, 20)).max() < 40


@pytest.mark.slow
@pytest.mark.parametrize("aborts", ["false", "true"])
def test_a_video_that_fails_is_a_warning(run, aborts):
    wrapper = f"env.wrappers=[{{_target_:plugins.BrokenRenderer,aborts:{aborts}}}]"
    result = run("env=gym", "env.id=Pendulum-v1", SMOKE, wrapper, "video.episodes=1")
    assert "Video failed" in summary(result.directory)["warnings"][0]
    assert len(gr_runner.load_dataset(result.directory)) == 2


def _film(folder, name, **kwargs):
    overrides = [*simulator(name, **kwargs), "actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=0"]
    episode = trial(folder, *overrides).data.trajectory(1)
    return video.record(plan(*overrides).domain, [(episode, folder / "clip.webm", None)])


@pytest.mark.parametrize(("picture", "top"), [("rgba", (0, 0, 255)), ("floats", (0, 0, 255)), ("grey", (255,) * 3)])
def test_other_kinds_of_frame_keep_their_colours(picture, top, tmp_path):
    assert _film(tmp_path, "Drift", picture=picture) is None
    frame = cv2.VideoCapture(str(tmp_path / "clip.webm")).read()[1]
    assert frame[[4, 28], 16] == pytest.approx(np.array([top, (0, 0, 0)]), abs=15)


def test_blank_frames_are_no_video(tmp_path):
    assert "blank" in _film(tmp_path, "Drift", picture="blank") and not (tmp_path / "clip.webm").exists()


def test_an_environment_that_draws_from_the_global_generators_replays(tmp_path):
    assert _film(tmp_path, "GlobalDraws") is None


HANGS_IN_A_VIDEO = """
import os, time
from gr_runner.plotting import video
video._run_in_children(lambda: (open("child", "w").write(f"{os.getpid()} "), time.sleep(100)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there is video made in a child")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_encoder_ends_with_its_run(number, tmp_path):
    with started("-c", HANGS_IN_A_VIDEO, command=[sys.executable], cwd=tmp_path) as process:
        child = psutil.Process(int(wait_for(lambda: "".join(path.read_text() for path in tmp_path.glob("child")))))
        process.send_signal(number)
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, seconds=20)
