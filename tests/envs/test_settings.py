"""The keys under `env`: each acts, or is refused briefly and with advice that works."""

import json
from importlib import metadata

import pytest
from support import job_config, plan, refusal
from trials import PPO, TABLE, advice, simulator, slow, trial

from gr_runner.envs.domain import DEFAULT_STEP_LIMIT, build_domain, describe_domain

IDLE = ["actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=0", "rollout.episodes=1", "noise=none"]


def test_an_environment_without_a_limit_may_end_itself(tmp_path):
    ends = trial(tmp_path, *simulator("OwnLimit"), *PPO)
    assert (len(ends.data.trajectory(0)), ends.warnings) == (7, [])


@pytest.mark.slow
def test_an_environment_without_a_limit_is_cut_with_a_warning_only_if_it_never_ends(tmp_path):
    assert trial(tmp_path, "env=gym", "env.id=Blackjack-v1", *TABLE).warnings == []
    endless = trial(tmp_path, *simulator("Endless"), *IDLE, "env.success.min_return=-1e9")
    assert len(endless.data.trajectory(0)) == DEFAULT_STEP_LIMIT and endless.data.trajectory(0).success
    assert "Choose your own with env.max_steps" in endless.warnings[-1]
    chosen = trial(tmp_path, *simulator("Endless"), *IDLE, "env.max_steps=20")
    assert (len(chosen.data.trajectory(0)), chosen.warnings) == (20, [])


@pytest.mark.slow
def test_max_episode_steps_is_the_limit(tmp_path):
    overrides = [*simulator("Drift", max_episode_steps=15), *IDLE]
    assert len(trial(tmp_path, *overrides).data.trajectory(0)) == 15
    fix = advice(refusal(*overrides, "env.max_steps=3"), "Set")
    assert len(trial(tmp_path, *overrides, *fix).data.trajectory(0)) == 15
    assert "whole number" in refusal(*simulator("Drift", max_episode_steps=0), *IDLE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "words", "steps"),
    [
        (["env=parking", "env.kwargs.duration=2"], "seconds, set", 10),
        (["env=panda_reach", "env.kwargs.max_episode_steps=7"], "Set", 7),
    ],
)
def test_a_limit_that_a_built_in_domain_would_ignore_is_refused(overrides, words, steps):
    assert plan(*overrides, *advice(refusal(*overrides), words)).domain.max_steps == steps


def test_a_parking_setting_without_effect_is_refused():
    assert "steering_range is not a highway-env setting" in refusal("env=parking", "env.kwargs.steering_range=0.1")


def test_reset_options_reach_the_simulator_and_the_cache_key(tmp_path):
    played = trial(tmp_path, *simulator("Drift"), *PPO, "env.reset_options.start=2.5")
    assert [episode.states[0, 0] for episode in played.data] == [2.5, 2.5]
    plain = plan(*simulator("Drift"), *PPO)
    assert plain.actor_keys != [played.model.key] and not {"reset_options", "hidden"} & set(plain.domain.identity())


def test_a_reset_without_options_runs_unless_it_is_given_some(tmp_path):
    assert len(trial(tmp_path, *simulator("NoOptions"), *PPO).data) == 2
    assert "takes no options" in refusal(*simulator("NoOptions"), *PPO, "env.reset_options.start=2.5")


@pytest.mark.parametrize(
    ("typed", "cell"), [("(3,4)", (3, 4)), ("(3,)", (3,)), ("((1,2),[a,(3,4)])", ((1, 2), ["a", (3, 4)]))]
)
def test_a_tuple_stays_one_through_a_record(typed, cell):
    domain = plan(*simulator("Shaped", cell=typed), *IDLE).domain
    stored = build_domain({**json.loads(json.dumps(describe_domain(domain))), "goals": None, "tasks": {}}, "env")
    assert domain.make().unwrapped.cell == stored.make().unwrapped.cell == cell


@pytest.mark.slow
def test_a_list_where_a_tuple_is_needed_gets_advice_for_both_places(tmp_path):
    message = refusal(*simulator("Shaped", cell="[3,4]"), *IDLE)
    assert "type it as (3,4), or write [_tuple_,3,4] in a YAML file" in message
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/own.yaml").write_text("env:\n  kwargs:\n    cell: [_tuple_,3,4]\n")
    assert plan(*simulator("Shaped"), *IDLE, "experiment=own", config_dir=tmp_path).domain.kwargs == {"cell": (3, 4)}


@pytest.mark.slow
def test_a_wrapper_takes_a_tuple():
    resize = "env.wrappers=[{_target_:gymnasium.wrappers.ResizeObservation,shape:%s}]"
    assert "must be a tuple" in refusal(*simulator("Arcade"), *IDLE, resize % "[8,6]")
    assert plan(*simulator("Arcade"), *IDLE, resize % "(8,6)").facts.observation_space.shape == (8, 6, 3)


@pytest.mark.parametrize(
    ("env_id", "packages"),
    [("PointMaze_UMaze", ["gymnasium-robotics", "mujoco"]), slow("panda_gym:PandaReach-v3", ["panda-gym", "pybullet"])],
)
def test_the_versions_name_the_simulator(env_id, packages, run):
    result = run("env=gym", f"env.id={env_id}", *PPO, "env.max_steps=4")
    for file in ("record.json", "dataset/manifest.json"):
        versions = json.loads((result.directory / file).read_text())["versions"]
        assert [versions[name] for name in packages] == [metadata.version(name) for name in packages]


def test_too_many_goals_are_refused():
    assert "holds 10001 goals" in refusal("env.goals=" + ",".join(["1x1"] * 10_001))
    assert job_config("env.goals=" + ",".join(["1x1"] * 10_000)).values["env"]["goals"]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (["#" * 201] * 201, "a layout may be at most 200 cells a side, and this is 201×201"),
        (
            ["#" * 150, "#SS".ljust(149, ".") + "#", "#" * 150],
            "a layout needs exactly one start, S, and this has 2. List more in env.starts",
        ),
    ],
)
def test_a_bad_layout_gets_its_reason_and_no_echo(rows, reason):
    assert refusal(f"env.layout='{' '.join(rows)}'") == f"env.layout: {reason}."
