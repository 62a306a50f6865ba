import shutil

import numpy as np
from support import TESTS

import gr_runner
from gr_runner.cli import main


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
