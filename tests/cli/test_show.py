"""`gr-runner show`, and the report's gallery."""

import html
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from support import EXAMPLES, FEINT, TESTS, cli, queries_of

import gr_runner
from gr_runner.cli.main import main
from gr_runner.plotting import episode as pictures
from gr_runner.report.loading.episodes import StoredEpisodes
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.trust.gate import Gate
from gr_runner.types import Trajectory, goal_json

DECEIVING = ["env=minigrid_crossing", "actor=deceptive", "env.starts=random", "env.random_goals=9", "noise=none"]


@pytest.fixture(scope="module")
def deceived(run):
    return run(*DECEIVING, "rollout.episodes=2", "recognizer=cost_difference", "observe.sensor_noise=0.1")


def mistakes_of(result):
    queries = queries_of(result)
    queries["confidence"] = queries.filter(like="score.").max(axis=1)
    return queries[queries.credit == 0].sort_values("confidence", ascending=False, kind="stable")


def test_a_picture_holds_the_stored_view_and_the_stored_belief(deceived):
    queries, dataset = queries_of(deceived), gr_runner.load_dataset(deceived.directory)
    observed = StoredEpisodes(RunFolder(deceived.directory), Gate()).observed(7, ("subset", 0.5))
    view = dataset.observations("subset", 0.5)[7]
    assert np.array_equal(observed.sensed["achieved_goal"][observed.view.steps], view.states["achieved_goal"])
    rows = queries[(queries.episode == 7) & (queries["mode"] == "subset")].set_index("fraction")
    assert set(observed.beliefs) == set(rows.index) and goal_json(observed.truth) == rows.goal[0.5]
    for fraction, belief in observed.beliefs.items():
        assert belief == pytest.approx([rows[f"score.{goal_json(goal)}"][fraction] for goal in observed.candidates])


def test_it_draws_the_worst_mistake_unless_it_is_told_which(deceived, tmp_path, capsys):
    worst = mistakes_of(deceived).iloc[0]
    copy = shutil.copytree(deceived.directory, tmp_path / "copy")
    assert main(["show", str(copy)]) == 0
    said = capsys.readouterr().out
    assert f"Episode {worst.episode}, toward {worst.goal}. The answer: {worst.predicted}" in said
    assert Image.open(said.rpartition("Picture: ")[2].strip()).width > 800

    assert main(["show", str(copy), "--episode", "3", "--view", "prefix/70", "--out", str(tmp_path / "a.png")]) == 0
    assert re.match("Episode 3, .* from prefix/70", capsys.readouterr().out) and (tmp_path / "a.png").is_file()


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--episode", "18"], "from 0 to 17"),
        (["--episode=-1"], "from 0 to 17"),
        (["--view", "prefix/31"], "It has prefix/30"),
        (["--out", "picture.pdf"], "ends in .png"),
    ],
)
def test_a_wrong_flag_is_refused_with_the_right_values(deceived, flags, advice, capsys):
    assert main(["show", str(deceived.directory), *flags]) == 2
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fixture", "episode", "title"),
    [("v1/scored", "1", "Episode 1,"), ("v2/linked", "b", "Episode 1 (b)"), ("v2/walks", "a", "Episode 0 (a)")],
)
def test_old_runs_links_and_bare_datasets_are_drawn(fixture, episode, title, tmp_path, capsys):
    assert main(["show", str(TESTS / "fixtures" / fixture), "--episode", episode, "--out", f"{tmp_path}/a.png"]) == 0
    assert capsys.readouterr().out.startswith(title) and np.asarray(Image.open(tmp_path / "a.png")).std() > 0


def test_images_are_shown_as_images(tmp_path):
    frames = np.zeros((9, 3, 12, 16), np.uint8)
    frames[:, 0] = 255
    gr_runner.write_dataset(tmp_path / "data", [Trajectory(goal=0, states=frames, actions=np.zeros(8, int))])
    assert main(["show", str(tmp_path / "data"), "--view", "prefix/50", "--out", str(tmp_path / "a.png")]) == 0
    is_red = (np.asarray(Image.open(tmp_path / "a.png").convert("RGB")) == (255, 0, 0)).all(axis=-1)
    assert is_red.sum() == pytest.approx(4 * pictures._FRAME_SIDE**2 * 12 / 16, rel=0.03)


def test_saved_code_is_run_only_when_asked(tmp_path):
    own = shutil.copytree(EXAMPLES, tmp_path / "own")
    places = [f"output_root={tmp_path}", f"hydra.run.dir={tmp_path}/run"]
    assert cli("--config-dir", own, *FEINT, "rollout.episodes=1", "video.episodes=0", *places)[0] == 0
    shutil.rmtree(own)
    code, said = cli("show", tmp_path / "run")
    assert code == 1 and "--trust-code" in said
    assert cli("show", tmp_path / "run", "--trust-code")[0] == 0


def test_the_gallery_has_the_most_confident_mistakes_and_their_commands_work(deceived, tmp_path):
    assert main(["report", str(deceived.directory), "--out", str(tmp_path)]) == 0
    gallery = (tmp_path / "report.html").read_text().partition('id="gallery"')[2].partition("</div>")[0]
    commands = [shlex.split(html.unescape(text)) for text in re.findall("<code>(.*?)</code>", gallery)]
    expected = mistakes_of(deceived).drop_duplicates(["goal", "predicted"]).head(6)
    assert [(int(words[4]), words[6]) for words in commands] == [
        (row.episode, f"{row.mode}/{round(100 * row.fraction)}") for row in expected.itertuples()
    ]
    assert gallery.count("data:image/png") == 6
    assert main([*commands[0][1:], "--out", str(tmp_path / "a.png")]) == 0
