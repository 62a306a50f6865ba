"""Other people's agents: they load without running their code, and score what they should."""

import base64
import contextlib
import hashlib
import http.server
import io
import json
import pickle
import random
import shutil
import threading
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support import ENVIRONMENT, REPOSITORY, SMOKE, cli, plan, refusal, summary, train

import gr_runner
from gr_runner.agents.importing import archive

ZOO = REPOSITORY.parent / "shared" / "zoo-agents"
needs_zoo = pytest.mark.skipif(not ZOO.is_dir(), reason=f"the RL Zoo's published agents are not in {ZOO}")
PENDULUM = ["env=gym", "env.id=Pendulum-v1", "rollout.episodes=1"]
ORDERED = "!!python/object/apply:collections.OrderedDict\n- "


def rewrite_zip(path, change):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    data = json.loads(members["data"])
    change(data, members)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in {**members, "data": json.dumps(data)}.items():
            new.writestr(name, content)


def serialized(value):
    return {":serialized:": base64.b64encode(pickle.dumps(value)).decode()}


def zoo_run(folder, model, name="Pendulum-v1", **config):
    (folder / name).mkdir(parents=True)
    model.save(folder / f"{name}.zip")
    (folder / name / "config.yml").write_text(
        ORDERED + json.dumps([[*pair] for pair in {"gamma": 0.9, **config}.items()])
    )
    (folder / name / "args.yml").write_text(
        ORDERED + json.dumps([["env", name], ["env_kwargs", config.get("env_kwargs")]])
    )
    return folder


@pytest.fixture
def ppo():
    return sb3.PPO("MlpPolicy", "Pendulum-v1", seed=0)


@needs_zoo
@pytest.mark.parametrize(
    ("folder", "env_id", "published", "deviation"),
    [
        ("ppo/CartPole-v1_1", "CartPole-v1", 500, 0),
        ("dqn/CartPole-v1_1", "CartPole-v1", 500, 0),
        ("ppo/Acrobot-v1_1", "Acrobot-v1", -73.5, 18.2),
        ("sac/Pendulum-v1_1", "Pendulum-v1", -157.0, 88.7),
        ("tqc/PandaReach-v1_1", "PandaReach-v3", -1.77, 0.86),
    ],
)
@pytest.mark.slow
def test_zoo_agents_match_their_published_returns(run, folder, env_id, published, deviation):
    result = run(
        "env=gym",
        f"env.id={env_id}",
        "noise=none",
        "rollout.deterministic=true",
        "rollout.episodes=50",
        f"model.path={ZOO / folder}",
    )
    assert result.models[0].source == "loaded"
    assert abs(result.metrics["rollout/mean_return"] - published) <= 3 * deviation / np.sqrt(50)
    if "Panda" in env_id:
        assert result.metrics["rollout/success_rate"] == 1
        assert gr_runner.load_dataset(result.directory).trajectory(0).states["observation"].shape[1] == 6


@needs_zoo
def test_loading_leaves_the_random_streams_alone_and_keeps_the_learning_rate(tmp_path):
    before = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    rates = [
        gr_runner.load_agent(ZOO / name).hyperparameters["learning_rate"]
        for name in ("ppo/CartPole-v1_1", "sac/Pendulum-v1_1", "tqc/PandaReach-v1_1")
    ]
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert rates[0] == "lin_0.001" and rates[1] > 0 and rates[2] == 0.001


@needs_zoo
def test_a_zoo_agent_can_be_trained_further(tmp_path):
    overrides = ["env=gym", "env.id=PandaReach-v3", "algorithm=tqc", "train.her.strategy=future", "train.timesteps=150"]
    tuned = train(
        tmp_path, *overrides, "algorithm.params.learning_starts=100", f"train.init_from={ZOO}/tqc/PandaReach-v1_1"
    )
    assert tuned.curve()[-1][1]["eval/success_rate"] >= 0.9 and tuned.curve()[-1][1]["train/learning_rate"] == 0.001


@pytest.mark.parametrize(
    ("name", "kind", "env_id", "settings"),
    [
        ("a2c", sb3.A2C, "CartPole-v1", {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}}),
        (
            "ppo",
            sb3.PPO,
            "Pendulum-v1",
            {"use_sde": True, "policy_kwargs": {"squash_output": True, "activation_fn": torch.nn.ELU}},
        ),
        ("ppo", sb3.PPO, "FrozenLake-v1", {"learning_rate": lambda progress: 1e-3 * progress}),
        ("ddpg", sb3.DDPG, "Pendulum-v1", {}),
        ("td3", sb3.TD3, "Pendulum-v1", {}),
        ("sac", sb3.SAC, "Pendulum-v1", {"use_sde": True}),
        ("tqc", sb3_contrib.TQC, "Pendulum-v1", {}),
        ("crossq", sb3_contrib.CrossQ, "Pendulum-v1", {"policy_kwargs": {"net_arch": [8]}}),
        ("qrdqn", sb3_contrib.QRDQN, "CartPole-v1", {}),
        ("trpo", sb3_contrib.TRPO, "Pendulum-v1", {}),
        ("recurrent_ppo", sb3_contrib.RecurrentPPO, "CartPole-v1", {"policy": "MlpLstmPolicy"}),
        ("ars", sb3_contrib.ARS, "Pendulum-v1", {"zero_policy": False}),
        ("ars", sb3_contrib.ARS, "Pendulum-v1", {"policy": "LinearPolicy", "zero_policy": False}),
        ("ars", sb3_contrib.ARS, "CartPole-v1", {"policy": "LinearPolicy", "zero_policy": False}),
    ],
)
def test_any_sb3_zip_is_recognised_and_acts_as_stock(name, kind, env_id, settings, tmp_path):
    model = kind(**{"policy": "MlpPolicy", "env": env_id, "seed": 0, **settings})
    model.save(tmp_path / "agent.zip")
    agent, memory = gr_runner.load_agent(tmp_path / "agent.zip"), None
    assert agent.algorithm == name
    model.observation_space.seed(0)
    for _ in range(10):
        expected, memory = model.predict(observation := model.observation_space.sample(), memory, deterministic=True)
        np.testing.assert_allclose(agent.act(observation), expected, atol=1e-5)


def test_layers_that_old_sb3_shared_between_actor_and_critic_load(tmp_path):
    model = sb3.PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [8, 5]}, seed=0)
    model.save(tmp_path / "old.zip")

    def as_in_1_0(data, members):
        old = {
            k.replace("policy_net.0", "shared_net.0").replace("_net.2", "_net.0"): v
            for k, v in model.policy.state_dict().items()
            if "value_net.0" not in k
        }
        torch.save(old, buffer := io.BytesIO())
        members["policy.pth"], data["policy_kwargs"] = (
            buffer.getvalue(),
            {"net_arch": [8, {"pi": [5], "vf": [5]}], "sde_net_arch": None},
        )

    rewrite_zip(tmp_path / "old.zip", as_in_1_0)
    observation = np.array([0.3, 0.2, 4], np.float32)
    assert gr_runner.load_agent(tmp_path / "old.zip").act(observation) == pytest.approx(
        model.predict(observation, deterministic=True)[0], abs=1e-6
    )


def test_wrappers_kwargs_and_normalisation_are_rebuilt_and_the_data_stay_raw(run, tmp_path):
    normalized = VecNormalize(DummyVecEnv([lambda: TimeFeatureWrapper(gym.make("Pendulum-v1", g=4.0))]))
    stacked = VecFrameStack(normalized, 3)
    model = sb3.PPO("MlpPolicy", stacked, n_steps=64, seed=0).learn(64)
    config = {"normalize": "dict(norm_reward=False)", "frame_stack": 3, "env_kwargs": {"g": 4.0}}
    folder = zoo_run(tmp_path / "a é=b", model, env_wrapper="utils.wrappers.TimeFeatureWrapper", **config)
    with pytest.raises(gr_runner.UserError, match="needs normalisation statistics"):
        gr_runner.load_agent(folder)
    normalized.save(folder / "Pendulum-v1" / "vecnormalize.pkl")

    episode = gr_runner.load_dataset(
        run(*PENDULUM, f"model.path={folder}", "noise=none", "rollout.deterministic=true").directory
    ).trajectory(0)
    normalized.training = False
    stacked.seed(episode.reset_seed)
    observation = stacked.reset()
    for step in range(30):
        np.testing.assert_allclose(episode.states[step], normalized.get_original_obs()[0, :3], atol=1e-6)
        np.testing.assert_allclose(
            episode.actions[step], model.predict(observation, deterministic=True)[0][0], atol=1e-5
        )
        observation = stacked.step(episode.actions[step][None])[0]


def test_an_agent_trained_without_velocities_is_not_shown_them(run, ppo, tmp_path):
    folder = zoo_run(tmp_path / "run", ppo, "PendulumNoVel-v1")
    result = run("env=gym", "env.id=PendulumNoVel-v1", f"model.path={folder}", "rollout.deterministic=true")
    episode = gr_runner.load_dataset(result.directory).trajectory(0)
    expected = ppo.predict(episode.states[:-1] * (1, 1, 0), deterministic=True)[0]
    assert episode.states[:, 2].all() and np.allclose(episode.policy_actions, expected, atol=1e-6)


def test_the_statistics_of_another_model_are_refused(ppo, tmp_path):
    folder = zoo_run(tmp_path / "run", ppo, normalize=True)
    VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")])).save(folder / "Pendulum-v1/vecnormalize.pkl")
    with pytest.raises(gr_runner.UserError, match=r"another model.*\(4,\).*\(3,\)"):
        gr_runner.load_agent(folder)


def test_a_zip_that_was_parted_from_its_statistics_is_refused(run, tmp_path):
    shutil.copy(run(SMOKE).models[0].path / "model.zip", tmp_path / "ours.zip")
    sb3.PPO("MlpPolicy", VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")])), n_steps=64).learn(1).save(
        tmp_path / "theirs.zip"
    )
    for name in ("ours.zip", "theirs.zip"):
        with pytest.raises(gr_runner.UserError, match="needs normalisation statistics"):
            gr_runner.load_agent(tmp_path / name)


def test_the_zoos_root_its_ids_and_its_checkpoints(ppo, tmp_path, capsys):
    for name in ("ppo/Pendulum-v1_1", "ppo/Pendulum-v1_2", "ppo/Pendulum-v1_10"):
        latest = zoo_run(tmp_path / name, ppo)
    for name in ("best_model", "rl_model_900_steps", "rl_model_1000_steps"):
        ppo.save(latest / name)

    def chosen(*overrides):
        return (
            plan(*PENDULUM, f"model.path={tmp_path}", *overrides)
            .agents.loaded[None]
            .weights.relative_to(tmp_path)
            .as_posix()
        )

    assert (chosen(), chosen("model.exp_id=2")) == (
        "ppo/Pendulum-v1_10/Pendulum-v1.zip",
        "ppo/Pendulum-v1_2/Pendulum-v1.zip",
    )
    which = [chosen(f"model.which={which}").rpartition("/")[2] for which in ("best", "last_checkpoint", 900)]
    assert which == ["best_model.zip", "rl_model_1000_steps.zip", "rl_model_900_steps.zip"]
    assert "rl_model_900_steps.zip" in refusal(*PENDULUM, f"model.path={tmp_path}", "model.which=5")
    assert "ppo/Pendulum-v1_2" in refusal(*PENDULUM, f"model.path={tmp_path}", "model.exp_id=7")
    zoo_run(tmp_path / "a2c", sb3.A2C("MlpPolicy", "Pendulum-v1"))
    assert chosen("model.exp_id=-1") == "a2c/Pendulum-v1.zip"
    zoo_run(tmp_path / "a2c/Pendulum-v1_1", ppo)
    assert "several algorithms" in refusal(*PENDULUM, f"model.path={tmp_path}")
    assert "is a ppo agent" in refusal(*PENDULUM, f"model.path={tmp_path}", "algorithm=a2c")
    (latest / "Pendulum-v1.zip").unlink()
    assert chosen("algorithm=ppo").endswith("best_model.zip") and "has no final model" in capsys.readouterr().out


def test_a_q_table_of_gr_libs_is_refused_as_what_it_is(tmp_path):
    table = tmp_path / "MiniGrid-LavaCrossingS9N2-DynamicGoal-7x7-v0" / "TabularQLearner" / "tabular_model.txt"
    table.parent.mkdir(parents=True)
    table.write_bytes(pickle.dumps({"(1,1):0": [0.1, 0.1, 0.9]}))
    for path in (tmp_path, table):
        message = refusal("env=minigrid_lava", "rollout=per_goal", f"model.path={path}")
        assert "Q-table of gr-libs" in message and "algorithm=q_learning" in message


def test_each_goal_finds_its_own_agent_in_a_gr_libs_tree(run, tmp_path):
    for seed, (name, file) in enumerate(
        [("Obstacles%s1x9", "zip"), ("Obstacles%s1x5", "pth"), ("FourRooms%s1x9", "zip")]
    ):
        folder = tmp_path / "point_maze" / f"PointMaze-{name % 'EnvDense-11x11-Goal-'}" / "PPO"
        sb3.PPO("MultiInputPolicy", plan().domain.make(), seed=seed).save(folder / f"saved_model.{file}")
    overrides = [SMOKE, "rollout=per_goal", f"model.path={tmp_path}"]
    paths = [model.path.relative_to(tmp_path).as_posix() for model in run(*overrides, "env.goals=[[1,5],[1,9]]").models]
    assert paths == [
        f"point_maze/PointMaze-ObstaclesEnvDense-11x11-Goal-{end}"
        for end in ("1x5/PPO/saved_model.pth", "1x9/PPO/saved_model.zip")
    ]
    assert "no gr-libs agents for the goal" in refusal(*overrides, "env.goals=[[5,5]]")


def test_our_own_models_load_from_an_entry_a_run_folder_and_mlflow(run):
    for overrides in ([SMOKE], ["env=minigrid_lava"]):
        first = run(*overrides)
        sources = [
            first.directory,
            f"runs:/{first.mlflow_run_id}",
            *([first.models[0].path] if len(first.models) == 1 else []),
        ]
        for source in sources:
            again = run(*overrides, f"model.path={source}")
            assert (again.dataset_digest, again.models[0].key, again.models[0].source) == (
                first.dataset_digest,
                first.models[0].key,
                "loaded",
            )
    assert "has no run" in refusal("model.path=runs:/" + "0" * 32, f"output_root={first.directory.parents[1]}")


def test_spaces_that_do_not_match_are_shown_side_by_side(run, ppo, tmp_path):
    ppo.save(tmp_path / "agent.zip")
    with pytest.raises(gr_runner.UserError, match=r"(?s)agent: .*\(3,\).*environment: .*\(2,\)"):
        run("env=gym", "env.id=MountainCarContinuous-v0", f"model.path={tmp_path}/agent.zip")


def test_a_loaded_model_is_identified_by_its_files(ppo, tmp_path):
    folder = zoo_run(tmp_path / "one", ppo)
    shutil.copytree(folder, tmp_path / "copy")
    keys = [plan(*PENDULUM, f"model.path={tmp_path / name}").actor_keys for name in ("one", "copy")]
    (folder / "Pendulum-v1/config.yml").write_text("frame_stack: 1\n")
    assert keys[0] == keys[1] != plan(*PENDULUM, f"model.path={folder}").actor_keys


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "entry",
    [
        "lr_schedule",
        "learning_rate",
        "_last_obs",
        "policy_kwargs",
        "policy_class",
        "observation_space",
        "policy.pth",
        "statistics",
    ],
)
def test_loading_runs_no_pickled_code(entry, ppo, tmp_path):
    marker, folder = Marker(tmp_path / "marker"), zoo_run(tmp_path / "run", ppo, normalize=entry == "statistics")

    def plant(data, members):
        if entry == "policy.pth":
            torch.save({"weights": marker}, buffer := io.BytesIO())
            members[entry] = buffer.getvalue()
        elif entry != "statistics":
            data[entry] = serialized({"activation_fn": marker} if entry == "policy_kwargs" else marker)

    rewrite_zip(folder / "Pendulum-v1.zip", plant)
    (folder / "Pendulum-v1/vecnormalize.pkl").write_bytes(pickle.dumps(marker))
    if entry in ("lr_schedule", "learning_rate", "_last_obs"):
        assert gr_runner.load_agent(folder).algorithm == "ppo"
    else:
        with pytest.raises(gr_runner.UserError, match=r"model\.trust_pickle=true"):
            gr_runner.load_agent(folder)
    assert not marker.path.exists()


def test_trust_lets_an_authors_own_class_load(tmp_path):
    class Own(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    model = sb3.PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"activation_fn": Own})
    model.save(tmp_path / "agent.zip")
    with pytest.raises(gr_runner.UserError, match="trust_pickle"):
        gr_runner.load_agent(tmp_path / "agent.zip")
    observation = np.ones(3, np.float32)
    assert gr_runner.load_agent(tmp_path / "agent.zip", trust_pickle=True).act(observation) == pytest.approx(
        model.predict(observation, deterministic=True)[0]
    )


def test_a_foreign_config_imports_nothing(ppo, tmp_path, monkeypatch):
    (tmp_path / "foreign.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    folder = zoo_run(tmp_path / "run", ppo, env_wrapper="foreign.Wrapper")
    (folder / "Pendulum-v1/args.yml").write_text(f"env: !!python/object/apply:builtins.open [{tmp_path}/marker, w]\n")
    assert (
        "model.trust_pickle=true" in refusal(*PENDULUM, f"model.path={folder}") and not (tmp_path / "marker").exists()
    )


def test_a_known_wrappers_arguments_cannot_name_another_class(ppo, tmp_path):
    from gr_runner.agents.importing.layouts import ModelChoice, find
    from gr_runner.agents.importing.zoo_wrappers import env_changes

    folder = zoo_run(tmp_path / "run", ppo, env_wrapper=[{"any.FlatObsWrapper": {"_target_": "os.system"}}])
    assert env_changes(find(folder, ModelChoice()), [], False)[1] == [{"_target_": "minigrid.wrappers.FlatObsWrapper"}]


@pytest.mark.parametrize("protocol", range(2, 6))
def test_arrays_are_read_from_every_pickle_protocol_and_object_arrays_are_not(protocol):
    from gr_runner.agents.importing.inert_pickle import read

    arrays = [np.arange(6.0).reshape(2, 3).T, np.arange(3, dtype=">i4"), np.float32(2.5), np.array([True])]
    assert all(np.array_equal(*pair) for pair in zip(read(pickle.dumps(arrays, protocol)), arrays, strict=True))
    with pytest.raises(pickle.UnpicklingError, match="array of object"):
        read(pickle.dumps(np.array([None]), protocol))


def test_files_that_are_no_model_are_refused(ppo, tmp_path, monkeypatch):
    ppo.save(tmp_path / "whole.zip")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("notes.txt", "hello")
    cases = {
        "truncated or damaged": (tmp_path / "whole.zip").read_bytes()[:5000],
        "not an SB3 model zip": b"hello",
        "a zip, but not an SB3 model": (tmp_path / "other.zip").read_bytes(),
        "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    }
    for expected, content in cases.items():
        (tmp_path / "agent.zip").write_bytes(content)
        assert expected in refusal(*PENDULUM, f"model.path={tmp_path}/agent.zip")
    assert "Did you mean 'whole.zip'" in refusal(*PENDULUM, f"model.path={tmp_path}/whoel.zip")
    monkeypatch.setattr(archive, "MAX_MODEL_BYTES", 1000)
    assert "the limit is 1,000" in refusal(*PENDULUM, f"model.path={tmp_path}/whole.zip")


@contextlib.contextmanager
def loopback_hub(files):
    commit = "a" * 40

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            if "/tree/" in path:
                body = json.dumps(
                    [{"type": "file", "path": name, "size": len(data), "oid": commit} for name, data in files.items()]
                ).encode()
            elif path.startswith("/api/"):
                body = json.dumps(
                    {"id": "zoo/agent", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
                ).encode()
            else:
                body = files[path.rpartition("/")[2]]
            self.send_response(200)
            for name, value in {
                "Content-Length": len(body),
                "X-Repo-Commit": commit,
                "ETag": hashlib.sha1(body).hexdigest(),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_a_hub_repository_in_the_zoos_layout(ppo, root, tmp_path):
    ppo.save(tmp_path / "agent.zip")
    VecNormalize(ppo.env).save(tmp_path / "statistics.pkl")
    files = {
        "ppo-Pendulum-v1.zip": (tmp_path / "agent.zip").read_bytes(),
        "train_eval_metrics.zip": b"",
        "config.yml": b"normalize: true\n",
    }
    with loopback_hub({**files, "vec_normalize.pkl": (tmp_path / "statistics.pkl").read_bytes()}) as url:
        environment = {
            **ENVIRONMENT,
            "HF_ENDPOINT": url,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
        }
        code, output = cli(
            *PENDULUM,
            "model.path=hf://zoo/agent",
            "video.episodes=0",
            f"output_root={root}",
            f"hydra.run.dir={tmp_path}/run",
            env=environment,
        )
    assert code == 0, output
    assert summary(tmp_path / "run")["models"][0]["path"].endswith("ppo-Pendulum-v1.zip")
