"""Remembered moves train the very same table as the simulator does."""

import pytest
from support import train

import gr_runner
from gr_runner.agents.training import q_learner


@pytest.mark.parametrize(
    "overrides",
    [
        ["env=minigrid_lava", "env.starts=random", "train.failure_reward=-1"],
        ["env=minigrid_crossing", "rollout=goal_conditioned", "train.random_starts=0.5", "train.reward=distance"],
        ["env=minigrid_crossing", "env.max_steps=30", "train.reward=sparse"],
        ["env=minigrid_lava", "train.episode_steps=7"],
    ],
)
def test_the_table_is_that_of_the_simulator(overrides, tmp_path, monkeypatch):
    overrides = [*overrides, "train.timesteps=3000", "train.eval.every=1000", "train.eval.episodes=1"]
    overrides += ["train.eval.max_steps=5"]
    kinds = []
    with monkeypatch.context() as patch:
        chosen = q_learner.table_steps
        patch.setattr(q_learner, "table_steps", lambda *given: kinds.append(chosen(*given)) or kinds[-1])
        remembered = train(tmp_path / "remembered", *overrides)
    monkeypatch.setattr(q_learner, "table_steps", lambda spec, env: q_learner.TableSteps(env))
    simulated = train(tmp_path / "simulated", *overrides)
    assert isinstance(kinds[0], q_learner.RememberedGridSteps)
    assert gr_runner.load_agent(remembered.path).table == gr_runner.load_agent(simulated.path).table
