"""`train.zoo_recipe` follows the RL Zoo's rules: the entry's values, and SB3's for whatever it leaves out."""

import re

import numpy as np
import pytest
import stable_baselines3 as sb3
import yaml
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from support import REPOSITORY, job_config, plan, refusal, train

import gr_runner
from gr_runner.agents.training.sb3_model import constructor_arguments

P = "algorithm.params."
HYPERPARAMS = REPOSITORY.parent / "shared" / "zoo-hyperparams"
PENDULUM = ["env=gym", "env.id=Pendulum-v1"]
TINY = {"n_timesteps": 16, "n_steps": 16, "batch_size": 16, "n_epochs": 1}


@pytest.fixture
def recipe(tmp_path):
    def recipe(algorithm, entries, entry=None):
        path = tmp_path / f"{algorithm}.yml"
        path.write_text(yaml.safe_dump(entries))
        return [f"algorithm={algorithm}", f"train.zoo_recipe={path}" + (f":{entry}" if entry else "")]

    return recipe


def test_a_typed_deviation_keeps_the_entrys_kind_of_noise(recipe):
    noisy = recipe("td3", {"Pendulum-v1": {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}})
    checked = plan(*PENDULUM, *noisy, f"{P}action_noise.std=0.4")
    noise = constructor_arguments(sb3.TD3, checked.settings.algorithm.params, checked.facts)["action_noise"]
    assert repr(noise) == repr(OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.4)))
    params = plan(*PENDULUM, *noisy, f"{P}action_noise.type=normal").settings.algorithm.params
    assert params["action_noise"] == {"type": "normal", "std": 0.5}


def test_keys_that_the_entry_omits_have_sb3s_values(recipe):
    sparse = recipe("sac", {"Pendulum-v1": {"n_timesteps": 20000, "learning_rate": 0.001}}, "Pendulum-v1")
    settings = plan("env=parking", *sparse).settings
    assert settings.algorithm.params == {"learning_rate": 0.001}
    learning = settings.train
    assert (learning.timesteps, learning.n_envs, learning.action_repeat) == (20000, 1, 1)
    assert (learning.her.strategy, learning.normalize.observations) == (None, False)
    assert settings.recipe == "RL Zoo file sac.yml:Pendulum-v1, with the train keys of env=parking"

    typed = plan("env=parking", *sparse, "train.n_envs=3", f"~{P}tau", f"~{P}learning_rate").settings
    assert (typed.train.n_envs, typed.algorithm.params) == (3, {})
    assert plan(*PENDULUM, *recipe("td3", {"Pendulum-v1": {"gamma": 0.5}})).settings.algorithm.params == {"gamma": 0.5}


def test_a_typed_part_of_a_mapping_keeps_the_entrys_other_parts(recipe):
    entry = {"policy_kwargs": "dict(net_arch=[5], activation_fn=nn.ELU)", "env_kwargs": {"g": 4.0}}
    settings = plan(*PENDULUM, *recipe("sac", {"default": entry}), f"{P}policy_kwargs.net_arch=[7]").settings
    assert settings.algorithm.params["policy_kwargs"] == {"net_arch": [7], "activation_fn": "nn.ELU"}
    assert settings.env["kwargs"] == {"g": 4.0}


def test_an_id_without_an_entry_falls_back_to_atari_or_default(recipe, capsys):
    import training_plugins  # noqa: F401

    entries = {"atari": {"gamma": 0.1}, "default": {"gamma": 0.2}, "Pendulum-v1": {"gamma": 0.3}, "Acrobot-v0": {}}

    def chosen(env_id):
        values = job_config("env=gym", f"env.id={env_id}", *recipe("ppo", entries)).values
        return values["algorithm"]["params"]["gamma"], values["recipe"]

    assert chosen("Pendulum-v1") == (0.3, "RL Zoo file ppo.yml")
    assert chosen("AtariEnv-v0") == (0.1, "RL Zoo file ppo.yml:atari")
    assert chosen("Acrobot-v1") == (0.2, "RL Zoo file ppo.yml:default")
    assert "ppo.yml:Acrobot-v0" in "".join(capsys.readouterr())
    assert "has no entry 'Pendulum-v2'" in refusal(*PENDULUM, *recipe("ppo", entries, "Pendulum-v2"))


def test_the_wrappers_of_a_minigrid_entry_are_applied_once(recipe, tmp_path):
    wrapper = "minigrid.wrappers.FlatObsWrapper"
    overrides = ["env=gym", "env.id=MiniGrid-Empty-5x5-v0", "env.max_steps=5", "train.eval.episodes=1"]
    overrides += recipe("ppo", {"MiniGrid-Empty-5x5-v0": {**TINY, "env_wrapper": wrapper, "normalize": True}})
    assert len(gr_runner.load_agent(train(tmp_path, *overrides).path).observation_space.shape) == 1
    assert plan(*overrides, f"env.wrappers=[{wrapper}]").actor_keys == plan(*overrides).actor_keys


def test_the_wrappers_of_an_entry_like_car_racings_are_applied_in_order(recipe, tmp_path):
    wrappers = [
        {"rl_zoo3.wrappers.FrameSkip": {"skip": 2}},
        {"rl_zoo3.wrappers.YAMLCompatResizeObservation": {"shape": [40, 40]}},
        {"gymnasium.wrappers.transform_observation.GrayscaleObservation": {"keep_dim": True}},
    ]
    overrides = ["env=gym", "env.id=training_plugins:Screen-v0", "train.eval.episodes=1"]
    overrides += recipe("ppo", {"Screen-v0": {**TINY, "env_wrapper": wrappers, "frame_stack": 2}})
    with plan(*overrides).domain.make() as env:
        env.reset(seed=0)
        picture, reward, *_ = env.step(np.zeros(1, np.float32))
    assert (picture.shape, reward) == ((40, 40, 1), 2) and picture.max() in (1, 2)
    assert gr_runner.load_agent(train(tmp_path, *overrides).path).observation_space.shape == (2, 40, 40)


@pytest.mark.slow
def test_an_unknown_wrapper_is_imported_only_once_the_user_lists_it(recipe):
    name = "gymnasium.wrappers.RescaleAction"
    entry = {"env_wrapper": [{name: {"min_action": 0.0, "max_action": 5.0}}]}
    overrides = [*PENDULUM, *recipe("sac", {"default": entry})]
    assert f"env.wrappers=[{name}]" in refusal(*overrides)
    assert plan(*overrides, f"env.wrappers=[{name}]").facts.action_space.high == 5


@pytest.mark.slow
def test_a_no_velocity_id_hides_the_velocity(recipe):
    with plan("env=gym", "env.id=PendulumNoVel-v1", *recipe("ppo", {"PendulumNoVel-v1": {}})).domain.make() as env:
        assert list(env.reset(seed=0)[0] == 0) == [False, False, True]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"callback": ["os.system"]}, "train.callbacks"),
        ({"normalize": "dict(epsilon=0.1)"}, "normalize.epsilon"),
        ({"policy_kwargs": "__import__('os').getcwd()"}, "no code"),
        ({"replay_buffer_class": "Mine"}, "replay_buffer_class"),
        ({"gama": 0.5}, "Did you mean 'gamma'"),
    ],
)
@pytest.mark.slow
def test_what_an_entry_asks_for_in_vain_is_refused(recipe, entry, expected):
    assert expected in refusal(*PENDULUM, *recipe("sac", {"default": entry}))


@pytest.mark.slow
def test_a_file_for_another_algorithm_is_refused_unless_that_is_meant(recipe):
    _, file = recipe("td3", {"default": {"gamma": 0.5}})
    assert "algorithm=td3" in refusal(*PENDULUM, file)
    assert plan(*PENDULUM, file, "algorithm=sac").settings.algorithm.params == {"gamma": 0.5}


def published_entries():
    for path in sorted(HYPERPARAMS.glob("*.yml")):
        for name, entry in yaml.safe_load(path.read_text()).items():
            yield pytest.param(path, name, entry, id=f"{path.stem}:{name}")


def as_python(value):
    """Read without our parser: `dict(a=nn.ReLU)` is rewritten as YAML."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"(\w+)\s*=", r"\1: ", value.replace("dict(", "{").replace(")", "}"))
    return yaml.safe_load(text)


@pytest.mark.slow
@pytest.mark.skipif(not HYPERPARAMS.is_dir(), reason=f"the RL Zoo's hyperparameter files are not in {HYPERPARAMS}")
@pytest.mark.parametrize(("path", "name", "entry"), list(published_entries()))
def test_every_published_entry_means_what_it_does_in_the_zoo(path, name, entry):
    from gr_runner.agents.checks.network import check_network
    from gr_runner.config.algorithms import algorithm_class
    from gr_runner.experiments.runs.plan import settings_of

    algorithm = {"ppo_lstm": "recurrent_ppo", "her": "sac", "ars": "ppo"}.get(path.stem, path.stem)
    overrides = [*PENDULUM, f"algorithm={algorithm}", f"train.zoo_recipe={path}:{name}"]
    if path.stem in ("ars", "her"):
        assert re.search("for ARS|HER of SB3 before 1.1", refusal(*overrides))
        return
    rest = dict(entry)
    listed = rest.pop("env_wrapper", [])
    listed = [one if isinstance(one, dict) else {one: {}} for one in ([listed] if isinstance(listed, str) else listed)]
    wrappers = [(dotted.rpartition(".")[2], given) for one in listed for dotted, given in one.items()]
    if any(kind == "AutoencoderWrapper" for kind, _ in wrappers):
        assert "env.wrappers=[ae.wrapper.AutoencoderWrapper]" in refusal(*overrides)
        return
    settings = settings_of(job_config(*overrides))
    learning = settings.train

    built = [dict(wrapper) for wrapper in settings.env["wrappers"]]
    built = [(wrapper.pop("_target_").rpartition(".")[2], wrapper) for wrapper in built]
    built += [("TimeFeatureWrapper", {})] if learning.time_feature else []
    assert built == [(kind.removesuffix("ObsDict"), given) for kind, given in wrappers]
    assert learning.timesteps == int(float(rest.pop("n_timesteps")))
    assert (learning.n_envs, learning.frame_stack) == (rest.pop("n_envs", 1), rest.pop("frame_stack", 1))
    normalize = as_python(rest.pop("normalize", False))
    flags = [
        normalize.get(key, True) if isinstance(normalize, dict) else normalize for key in ("norm_obs", "norm_reward")
    ]
    assert [learning.normalize.observations, learning.normalize.rewards] == flags
    buffer = as_python(rest.pop("replay_buffer_kwargs", {}))
    strategy = buffer.get("goal_selection_strategy", "future") if rest.pop("replay_buffer_class", None) else None
    assert (learning.her.strategy, learning.her.n_sampled_goal) == (strategy, buffer.get("n_sampled_goal", 4))

    if "noise_type" in rest:
        rest["action_noise"] = {"type": rest.pop("noise_type"), "std": rest.pop("noise_std")}
    if "policy_kwargs" in rest:
        rest["policy_kwargs"] = as_python(rest["policy_kwargs"])

    def comparable(value):
        if isinstance(value, dict):
            return {key: comparable(item) for key, item in value.items()}
        number = re.fullmatch(r"(lin_)?([\d.e-]+)", str(value))
        return (number[1], float(number[2])) if number else value

    assert comparable(settings.algorithm.params) == comparable(rest)
    check_network(algorithm_class(settings.algorithm.target), settings.algorithm.params)
