"""Each training key in turn: a change gives other weights, or a refusal. A new key fails here until it is listed."""

import functools
import itertools

import numpy as np
import pytest
import torch
from support import job_config, plan, tiny, weights

from gr_runner import UserError
from gr_runner.agents.cache import ModelCache
from gr_runner.config.algorithms import algorithm_class
from gr_runner.config.base import Settings
from gr_runner.config.composing.overrides import hydra_literal
from gr_runner.config.params import SET_ELSEWHERE
from gr_runner.config.schema import LearningSettings
from gr_runner.config.sections import flatten
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys

P = "algorithm.params."
STOCK = "train.fast=false"
CARTPOLE = "env.id=CartPole-v1"
QUICK_DQN = [f"{P}target_update_interval=4", f"{P}exploration_fraction=1.0", "train.timesteps=60"]
BASES = {
    "sac": tiny("point_maze_obstacles", "sac"),
    "sac stock": [*tiny("point_maze_obstacles", "sac"), STOCK],
    "sac plain": tiny("gym", "sac"),
    "td3": tiny("point_maze_obstacles", "td3"),
    "td3 stock": [*tiny("point_maze_obstacles", "td3"), STOCK],
    "ppo": [*tiny("point_maze_obstacles", "ppo"), "train.reward=distance"],  # Ten steps make no `progress`.
    "ppo plain": [*tiny("gym", "ppo"), CARTPOLE],
    "dqn": [*tiny("bit_flipping", "dqn"), "env.bits=3", *QUICK_DQN],
    "dqn plain": [*tiny("gym", "dqn"), CARTPOLE, *QUICK_DQN],
    "q_learning": [*tiny("minigrid_lava", "q_learning"), "train.timesteps=400", "train.reward=sparse"],
}
TARGETS = {"q_learning": "gr_runner.agents.tabular.QLearning"}

# The first value that is not the base's own is tried.
CHANGES = {
    "train.timesteps": [64],
    "train.n_envs": [2],
    "train.seed": [1],
    "train.fast": [False, True],
    "train.eval.every": [10],
    "train.her.strategy": ["final"],
    "train.her.n_sampled_goal": [1],
    "train.her.end_at_goal": [True, False],
    "train.normalize.observations": [True, False],
    "train.normalize.rewards": [True],
    "train.normalize.tie_goals": [True, False],
    "train.normalize.clip_observations": [0.1],
    "train.normalize.clip_rewards": [0.01],
    "train.goals": ["GOALS"],
    "train.reward": ["distance", "sparse"],
    "train.failure_reward": [-5],
    "train.action_repeat": [2],
    "train.episode_steps": [4],
    "train.random_starts": [0.0, 1.0],
    "train.random_actions": [0.9],
    "train.time_feature": [True],
    "train.frame_stack": [2],
    "train.waves": [[3]],
    "train.fast_ppo": [False],
    "train.callbacks": [[{"_target_": "training_plugins.Nudges"}]],
    "train.init_from": ["BASE"],
    "train.zoo_recipe": ["RECIPE"],
    "curiosity.name": ["forward"],
    "curiosity.intrinsic_weight": [0.7],
    "curiosity.task_weight": [0.5],
    "curiosity.random_mean": [3.0],
    "curiosity.random_std": [3.0],
    "curiosity.freeze_forward": [True],
    "curiosity.freeze_policy": [True],
    "curiosity.see_goal": [True],
    "dynamics.hidden": [[5]],
    "dynamics.learning_rate": [0.1],
    "dynamics.batch_size": [4],
    "dynamics.epochs": [1],
    "guidance.alpha": [0.7],
    "guidance.final_alpha": [0.1],
    "guidance.inverse_model": ["GUIDED"],
    f"{P}policy": ["CnnPolicy"],
    f"{P}policy_kwargs": [{"activation_fn": "ELU"}],
    f"{P}learning_rate": [0.05],
    f"{P}buffer_size": [22],
    f"{P}learning_starts": [25],
    f"{P}batch_size": [4],
    f"{P}tau": [0.5],
    f"{P}gamma": [0.5],
    f"{P}train_freq": [3],
    f"{P}gradient_steps": [3],
    f"{P}action_noise": [{"std": 0.9}],
    f"{P}optimize_memory_usage": [True],
    f"{P}n_steps": [3],
    f"{P}ent_coef": [0.7],
    f"{P}target_update_interval": [100],
    f"{P}target_entropy": [5.0],
    f"{P}use_sde": [True],
    f"{P}sde_sample_freq": [2],
    f"{P}use_sde_at_warmup": [True],
    f"{P}policy_delay": [3],
    f"{P}target_policy_noise": [0.05],
    f"{P}target_noise_clip": [0.01],
    f"{P}n_epochs": [2],
    f"{P}gae_lambda": [0.3],
    f"{P}clip_range": [1e-5],
    f"{P}clip_range_vf": [1e-5],
    f"{P}normalize_advantage": [False],
    f"{P}vf_coef": [0.1],
    f"{P}max_grad_norm": [1e-4],
    f"{P}target_kl": [1e-12],
    f"{P}rollout_buffer_class": ["training_plugins.ScaledRollouts"],
    f"{P}rollout_buffer_kwargs": [{"scale": 5.0}],
    f"{P}exploration_fraction": [0.1],
    f"{P}exploration_initial_eps": [0.1],
    f"{P}exploration_final_eps": [0.9],
    f"{P}amplification": [2.0],
    f"{P}_init_setup_model": [False],
    **{f"{P}{name}": ["anything"] for name in SET_ELSEWHERE},
}

CURIOUS, GUIDED = ["curiosity=forward"], ["guidance.alpha=0.5", "dynamics.batch_size=8"]
SDE = [f"{P}use_sde=true", f"{P}train_freq=8"]
# What a key needs before it can act. Without that it must be refused; and with it, it must act on this base.
NEEDS = {
    "train.her.n_sampled_goal": ("sac", []),
    "train.normalize.clip_observations": ("ppo plain", ["train.normalize.observations=true"]),
    "train.normalize.clip_rewards": ("sac", ["train.normalize.rewards=true"]),
    "curiosity.intrinsic_weight": ("ppo", CURIOUS),
    "curiosity.task_weight": ("ppo", CURIOUS),
    "curiosity.random_mean": ("ppo", ["curiosity=random"]),
    "curiosity.random_std": ("ppo", ["curiosity=random"]),
    "curiosity.freeze_forward": ("ppo", CURIOUS),
    "curiosity.freeze_policy": ("ppo", CURIOUS),
    "curiosity.see_goal": ("ppo", CURIOUS),
    **{f"dynamics.{name}": ("ppo", CURIOUS) for name in ("hidden", "learning_rate", "batch_size", "epochs")},
    "guidance.final_alpha": ("td3", GUIDED),
    "guidance.inverse_model": ("td3", GUIDED),
    f"{P}sde_sample_freq": ("sac", SDE),
    f"{P}use_sde_at_warmup": ("sac", SDE),
    f"{P}target_update_interval": ("sac", [f"{P}gradient_steps=4"]),
    f"{P}rollout_buffer_kwargs": ("ppo plain", [f"{P}rollout_buffer_class=training_plugins.ScaledRollouts"]),
}

# Keys that leave the weights alone by design: the reason, a change, and what it changes instead.
LEAVE_WEIGHTS_ALONE = {
    "train.eval.episodes": ("evaluation trains nothing", 3, "curve"),
    "train.eval.warmup_steps": ("evaluation trains nothing", 4, "curve"),
    "train.eval.max_steps": ("evaluation trains nothing", 3, "curve"),
    f"{P}stats_window_size": ("it is how many episodes train/episode_return averages", 1, "curve"),
    "train.stop_at_reward": ("it acts once it is reached", -1000, "length"),
    "train.stop_at_success": ("it acts once it is reached", 0, "length"),
    "train.eval.patience": ("it acts once a threshold is reached", 2, "length"),
    "train.checkpoint_seconds": ("a checkpoint only saves", 1000, "checkpoints"),
    "train.vec_env": ("processes step the same environments", "subprocess", "processes"),
    f"{P}verbose": ("it only prints", 1, "output"),
}

# Keys that wait for an event which these few steps do not hold. Each has a test of its own below.
WAITING = ("train.failure_reward",)

# Switching off something that an algorithm does not have is harmless, and so is allowed.
ALREADY_OFF = {
    "train.fast": ("dqn", "dqn plain", "q_learning"),
    "train.fast_ppo": tuple(base for base in BASES if not base.startswith("ppo")),
    "train.her.end_at_goal": ("ppo", "q_learning"),
    "train.normalize.observations": ("q_learning",),
    "train.normalize.tie_goals": ("q_learning",),
}


def leaves(schema, prefix):
    for name, field in schema.model_fields.items():
        nested = isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
        yield from leaves(field.annotation, f"{prefix}{name}.") if nested else [prefix + name]


def keys_of(base):
    sections = {name: field.annotation for name, field in LearningSettings.model_fields.items()}
    keys = [key for name in set(sections) - {"algorithm", "recipe"} for key in leaves(sections[name], f"{name}.")]
    target = TARGETS.get(algorithm := base.split()[0]) or f"stable_baselines3.{algorithm.upper()}"
    return sorted(keys) + [P + name for name in algorithm_class(target).parameters]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Trains a config, after all the checks that a command makes."""
    cache = ModelCache(tmp_path_factory.mktemp("every key"))

    @functools.cache
    def trained(*overrides):
        checked = plan(*overrides)
        TypedKeys().add(checked).refuse_idle()
        return cache.obtain(checked.all_specs()[:1])[0]

    return trained


def all_weights(record):
    if (record.path / "q_table.npz").exists():
        return dict(np.load(record.path / "q_table.npz"))
    dynamics = torch.load(path)["weights"] if (path := record.path / "dynamics.pt").exists() else {}
    return weights(record) | {f"dynamics {name}": value.numpy() for name, value in dynamics.items()}


def differ(one, other):
    first, second = all_weights(one), all_weights(other)
    return first.keys() != second.keys() or not all(np.array_equal(first[name], second[name]) for name in first)


@functools.cache
def values_of(*overrides):
    return flatten(job_config(*overrides).values)


def outcome(trained, base, key, context=()):
    overrides = [*BASES[base], *context]
    before, own = trained(*overrides), values_of(*overrides).get(key)
    value = next((value for value in CHANGES[key] if value != own), own)
    if value == "GOALS":
        value = [[1, 0, 1]] if base == "dqn" else [[3, 5]]
    elif value == "BASE":
        value = str(before.path)
    elif value == "GUIDED":
        value = str(trained(*BASES["td3"], *GUIDED, "train.seed=5").path)
    elif value == "RECIPE":
        (recipe := before.path.parents[1] / "recipe.yml").write_text("entry: {gamma: 0.5}")
        value = f"{recipe}:entry"
    try:
        after = trained(*overrides, f"{key}={hydra_literal(value)}")
    except UserError:
        return "refused"
    return "acts" if differ(before, after) else "same"


def is_worth_trying(base, key):
    """A variant of a base repeats only the keys that reach the code in which it differs."""
    if key.removeprefix(P) in (*SET_ELSEWHERE, "_init_setup_model"):
        return base == "sac"
    if key.startswith(("curiosity.", "dynamics.", "guidance.")):
        return base in ("sac", "ppo", "q_learning")
    if base.endswith("stock") or base.startswith("td3"):
        return key.startswith((P, "train.her.", "train.fast", "train.random_actions"))
    return True


def test_every_key_is_listed():
    keys = {key for base in BASES for key in keys_of(base)}
    assert keys == set(CHANGES) | set(LEAVE_WEIGHTS_ALONE)
    assert not set(CHANGES) & set(LEAVE_WEIGHTS_ALONE)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (f"{P}n_steps", "refused"),
        (f"{P}target_update_interval", "refused"),
        ("curiosity.random_std", "refused"),
        ("train.her.n_sampled_goal", "acts"),
        (f"{P}target_entropy", "acts"),
    ],
)
@pytest.mark.slow
def test_a_few_keys_act_or_are_refused(trained, key, expected):
    assert outcome(trained, "sac", key) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "key"),
    [(base, key) for base in BASES for key in keys_of(base) if key in CHANGES and is_worth_trying(base, key)],
)
def test_a_key_acts_or_is_refused(trained, base, key):
    result = outcome(trained, base, key)
    assert result != "same" or key in WAITING or base in ALREADY_OFF.get(key, ())


@pytest.mark.slow
@pytest.mark.parametrize(("key", "fast"), list(itertools.product(NEEDS, ["true", "false"])))
def test_a_key_acts_once_it_has_what_it_needs(trained, key, fast):
    base, context = NEEDS[key]
    assert outcome(trained, base, key, [*context, f"train.fast={fast}"]) == "acts"


@pytest.mark.slow
@pytest.mark.parametrize("key", LEAVE_WEIGHTS_ALONE)
def test_a_key_that_leaves_the_weights_alone_acts_otherwise(key, tmp_path, monkeypatch, capsys):
    from gr_runner.agents.training import loop, vector_env

    _, value, effect = LEAVE_WEIGHTS_ALONE[key]
    calls = []
    for owner, name in ((loop._Training, "_save_checkpoint"), (vector_env, "SubprocVecEnv")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    base = [*BASES["sac plain"], "train.timesteps=60", "train.eval.every=20", "train.checkpoint_seconds=0"]
    base += ["env.success.min_return=0"] + ["train.stop_at_reward=-1000"] * (key == "train.eval.patience")
    seen = []
    for name, overrides in (("before", base), ("after", [*base, f"{key}={value}"])):
        calls.clear()
        record = ModelCache(tmp_path / name).obtain(plan(*overrides).all_specs())[0]
        signs = {
            "curve": record.curve(),
            "length": record.timesteps,
            "checkpoints": calls.count("_save_checkpoint"),
            "processes": calls.count("SubprocVecEnv"),
            "output": "Using cpu device" in capsys.readouterr().out,
        }
        seen.append((record, signs[effect]))
    (before, sign_before), (after, sign_after) = seen
    assert sign_before != sign_after
    assert differ(before, after) == (effect == "length")


@pytest.mark.slow
def test_the_failure_reward_acts_once_an_episode_fails(trained):
    falling = [*BASES["ppo plain"], "train.episode_steps=200", "env.max_steps=200", "train.timesteps=128"]
    assert differ(trained(*falling), trained(*falling, "train.failure_reward=-5"))
