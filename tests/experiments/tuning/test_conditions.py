"""Searches over the conditions of an experiment."""

import shlex

import pytest
from hydra.types import RunMode
from support import refusal, summary
from walks import PLACES, walks

import gr_runner
from gr_runner.cli.main import main
from gr_runner.config.composing.composer import Composer
from gr_runner.errors import UserError
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.recording import Recording
from gr_runner.experiments.sweeps.grid import grid_of
from gr_runner.experiments.tuning.lookup import searches_behind
from gr_runner.experiments.tuning.search import Search, SearchOptions
from gr_runner.experiments.tuning.trial import read_trials
from gr_runner.storage.record import read_record

ROOM = """# @package _global_
defaults: [override /env: map, override /noise: epsilon]
env: {map: "S....\\n.....\\n.....", goals: [[4, 0], [0, 2]]}
noise: {epsilon: 0.5}
rollout: {episodes: 2}
observe: {fractions: [0.5], modes: [prefix]}
video: {episodes: 0}
"""
SWEEPS = {
    "main": "{recognizer: 'mine,nearest_goal', noise.epsilon: '0.4,0.6', seed: '1,2'}",
    "rivals": "{recognizer: 'mine,cost_difference', seed: '1,2'}",
    "paired": "{pair: all}",
}
PAIRS = """pairs:
  ours: [recognizer=mine, seed=4, video.episodes=1]
  ablated: [recognizer=mine, recognizer.beta=0.5]
  theirs: [recognizer=cost_difference]
"""


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "own"
    for name in ("experiment", "recognizer"):
        (folder / name).mkdir(parents=True)
    (folder / "recognizer" / "mine.yaml").write_text("name: mine\n_target_: tuning_plugins.Fussy\n")
    for name, params in SWEEPS.items():
        sweep = f"hydra: {{sweeper: {{params: {params}}}}}\n"
        (folder / "experiment" / f"{name}.yaml").write_text(ROOM + PAIRS + sweep)
    (folder / "experiment" / "room.yaml").write_text(ROOM)
    return folder


def search(own, *overrides):
    return Search(Composer.of(own), [*overrides, f"output_root={own.parent}"], SearchOptions())


@pytest.mark.slow
def test_one_value_is_found_for_all_conditions_and_drops_into_the_sweep(own, tmp_path, capsys, monkeypatch):
    recorded, record = [], Recording.record
    monkeypatch.setattr(Recording, "record", lambda *given: recorded.append(1) or record(*given))
    typed = ["experiment=main", "recognizer.knob=3,4", "recognizer.beta=2", f"output_root={tmp_path}"]
    assert main(["tune", *typed, "--workers=0", "--config-dir", str(own)]) == 0
    output, (folder,) = capsys.readouterr().out, tmp_path.glob("searches/*")
    assert "Only recognizer=mine is tuned" in output and "mean over 2 conditions" in output
    assert len(recorded) == 2 * (2 + 1) + 2  # The check of each condition's seeds, and then once for all the trials.

    trials = {trial.label: trial for trial in read_trials(folder)}
    best, failed = trials["knob=3"], trials["knob=4"]
    runs = sorted(best.folder(folder).glob("*/seed-0"))
    scores = [summary(run)["metrics"]["recognition/accuracy/partial"] for run in runs]
    assert (best.by_condition, best.value) == (scores, sum(scores) / 2)
    assert [read_record(run)["config"]["noise"]["epsilon"] for run in runs] == [0.4, 0.6]
    assert all(gr_runner.load_dataset(run).observer.seed >= 2**32 for run in runs)
    assert (failed.state, failed.value, len(failed.by_condition)) == ("failed", None, 1)
    assert "noise.epsilon=0.6: RuntimeError: too noisy" in failed.reason

    assert main([*shlex.split(output.partition("Run it with:")[2])[1:], "seed=1", "noise.epsilon=0.4"]) == 0
    mine, baseline = sorted(path.parent for path in tmp_path.glob("sweeps/*/*/record.json"))
    tuned = {"name": "mine", "_target_": "tuning_plugins.Fussy", "beta": 2, "knob": 3}
    assert read_record(mine)["config"]["recognizer"] == tuned
    assert set(read_record(baseline)["config"]["recognizer"]) == {"name", "_target_"}
    assert (searches_behind([mine, baseline]), searches_behind([baseline])) == ([folder], [])


@pytest.mark.parametrize(
    ("typed", "tuned", "betas"),
    [
        (["experiment=rivals", "recognizer=mine"], ["recognizer=mine"], [7, 7, 1, 1]),
        (["experiment=paired", "recognizer=mine"], ["pair=ours"], [7, 0.5, 1]),
        (["experiment=room", "recognizer=nearest_goal,mine", "seed=0,1"], ["recognizer=mine"], [None, None, 7, 7]),
        (["experiment=room", "recognizer=mine", "threads=1,2"], ["threads=1", "threads=2"], [7, 7]),
        pytest.param(
            ["experiment=main", "noise.epsilon=0.3"], ["recognizer=mine"], [7, 7, None, None], marks=pytest.mark.slow
        ),
    ],
)
def test_only_the_tuned_jobs_get_the_value(own, typed, tuned, betas):
    found = search(own, *typed, "recognizer.beta=interval(1,9)")
    assert [configs.condition.name for configs in found.conditions] == tuned
    overrides, composer = found.best_file.write({"recognizer.beta": 7}, ""), Composer.of(own)
    config = composer.compose(composer.rewrite(overrides, multirun=True), RunMode.MULTIRUN)
    jobs = [resolve(composer, composer.compose(job.overrides)).values for job in grid_of(composer, config).jobs]
    assert [job["recognizer"].get("beta") for job in jobs] == betas


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["experiment=rivals", "recognizer.beta=1,2"], "cost_difference, mine. Name the one to tune"),
        (["experiment=main", "recognizer.betta=1,2"], "No job with recognizer=mine,nearest_goal has recognizer.betta"),
        (["experiment=paired", "recognizer=mine", "recognizer.betta=1,2"], "No job with recognizer=mine has"),
        (["experiment=main", "recognizer.beta=1,2", "env.max_steps=30,0"], "env.max_steps=0: "),
        (["experiment=main", "recognizer.beta=1,2", "observe.fractions=[1],[0.5]"], "Give one --metric"),
    ],
)
def test_an_unclear_search_is_refused(own, typed, message):
    with pytest.raises(UserError, match=message):
        search(own, *typed)


@pytest.mark.slow
def test_each_condition_needs_new_episodes(own):
    corridor = ['env.map="..S..\n#####"', "env.goals=[[0,0],[4,0]]", "noise.epsilon=0.9,0"]
    with pytest.raises(UserError, match=r"noise\.epsilon=0: Other seeds give no new episodes"):
        search(own, "experiment=main", "recognizer.beta=1,2", *corridor).check_overlaps()


@pytest.mark.slow
def test_no_condition_is_tuned_on_the_tracks_that_another_scores(own, tmp_path):
    a, b, c = (gr_runner.write_dataset(tmp_path / f"{n}", walks([3] * 3, n, 3), PLACES).folder for n in range(3))
    pairs = f"pairs: {{one: [data.path={a}, data.train={b}], two: [data.path={b}, data.train={c}]}}"
    (own / "experiment" / "scenes.yaml").write_text(f"# @package _global_\n{pairs}\n")
    typed = ["recognizer=neighbours", "recognizer.voters=1,5"]
    with pytest.raises(UserError, match="scored with pair=two are in another condition"):
        search(own, *typed, "experiment=scenes", "pair=all")
    found = search(own, *typed, f"data.path={a},{b}", f"data.train={c}")
    assert [configs.data["path"] for configs in found.conditions] == [str(c)] * 2


@pytest.mark.slow
def test_an_agent_is_tuned_where_one_acts_and_is_not_pruned_on_one_condition(own):
    typed = ["env=minigrid_lava", "env.goals=[[4,3]]", "env.max_steps=20,30", "actor=agent,planner"]
    found = search(own, *typed, "algorithm.params.gamma=0.5,0.9")
    assert [each.condition.name for each in found.conditions] == [f"env.max_steps={n} actor=agent" for n in (20, 30)]
    assert not found.objective.may_prune
    assert found.best_file.write({"algorithm.params.gamma": "0.5"}, "")[-2:] == typed[2:]


@pytest.mark.parametrize("section", ["[1]", "{seed=1: {a: 1}}", "{recognizer=mine: 3}", "{recognizer=mien: {a: 1}}"])
def test_a_mistake_under_only_for_is_refused(own, section):
    (own / "experiment" / "bad.yaml").write_text(f"# @package _global_\nonly_for: {section}\n")
    message = refusal("experiment=bad", config_dir=own)
    assert "only_for: write an option" in message or "Did you mean 'mine'" in message
