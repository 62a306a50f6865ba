import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    EXAMPLES,
    SMOKE,
    client,
    plan,
    same_weights,
    train,
)

from gr_runner.agents.curiosity.dynamics import blend, load_dynamics
from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.sb3_learner import Sb3Learner

PPO = [
    "algorithm=ppo",
    "train.timesteps=256",
    "train.n_envs=2",
    "algorithm.params.n_steps=64",
    "algorithm.params.batch_size=64",
]
PPO += ["train.eval.episodes=1", "train.eval.max_steps=20", "train.episode_steps=40", "algorithm.params.n_epochs=2"]
TD3 = ["algorithm=td3", SMOKE, "train.timesteps=400", "dynamics.batch_size=32"]


def learner_after(steps, *overrides, config_dir=None):
    learner = Sb3Learner(plan(*overrides, config_dir=config_dir).all_specs()[0], World(), 50, None)
    learner.learn(steps, 10**9, lambda: True, lambda: None)
    return learner


@pytest.mark.parametrize("kind", ["forward", "inverse", "random"])
@pytest.mark.parametrize(
    "place", [[], ["env=minigrid_lava", "curiosity.see_goal=true"], ["env=gym", "env.id=Pendulum-v1"]]
)
def test_curiosity_trains_saves_and_reports(kind, place, tmp_path):
    record = train(tmp_path, *PPO, f"curiosity={kind}", *place)
    assert {
        "dynamics/forward_loss",
        "dynamics/inverse_loss",
        "curiosity/intrinsic_reward",
        "curiosity/cells_visited",
    } <= set(record.curve()[-1][1])
    assert load_dynamics(record.path, "").calibrated and np.load(record.path / "visits.npy")[:, 2].sum() == 256


def test_rewards_are_weighted_as_configured():
    settings = [
        "curiosity=random",
        "curiosity.random_mean=3",
        "curiosity.random_std=0",
        "curiosity.intrinsic_weight=0.5",
        "algorithm.params.gamma=0",
    ]
    for task_weight, expected in ((0, {1.5}), (2, {1.5 - 2})):
        buffer = learner_after(
            128,
            *PPO,
            *settings,
            "train.reward=sparse",
            "train.random_starts=0",
            "train.goals=[[9,9]]",
            f"curiosity.task_weight={task_weight}",
        ).model.rollout_buffer
        assert set(buffer.rewards.ravel().tolist()) == expected and buffer.returns.ravel() == pytest.approx(
            list(expected) * 128, abs=1e-5
        )


def test_no_transition_spans_the_end_of_an_episode():
    exploration = learner_after(128, *PPO, "curiosity=forward", "train.random_starts=1")._exploration
    for _ in range(30):
        exploration.step(np.ones((2, 2), np.float32))
    moves = np.concatenate([step[2] for step in exploration._transitions])
    assert np.abs(moves).max() < 0.5  # A random restart would jump further than eight steps at top speed.


def test_the_models_learn_and_freezing_holds(tmp_path):
    longer = [*PPO, "curiosity=forward", "train.timesteps=1024", "train.eval.every=128", "train.stop_at_success=null"]
    free, frozen = (
        train(tmp_path, *longer),
        train(tmp_path, *longer, "curiosity.freeze_forward=true", "curiosity.freeze_policy=true"),
    )
    short = train(
        tmp_path, *longer, "curiosity.freeze_forward=true", "curiosity.freeze_policy=true", "train.timesteps=128"
    )
    first, last = free.curve()[0][1], free.curve()[-1][1]
    assert all(last[f"dynamics/{name}_loss"] < first[f"dynamics/{name}_loss"] / 2 for name in ("forward", "inverse"))
    assert same_weights(frozen, short) and not same_weights(free, short)
    one, other = (load_dynamics(record.path, "") for record in (frozen, short))
    assert torch.equal(one.forward_model[0].weight, other.forward_model[0].weight) and not torch.equal(
        one.inverse_model[0].weight, other.inverse_model[0].weight
    )


@pytest.mark.slow
def test_a_curious_panda_logs_its_contacts_and_a_heat_map(run, root):
    result = run(
        "env=panda_reach",
        *PPO,
        "curiosity=forward",
        "rollout.require_success=false",
        "rollout.episodes=1",
        "env.max_steps=10",
    )
    assert {"curiosity/touches_table", "curiosity/touches_self", "dynamics/forward_loss"} <= set(
        client(root).get_run(result.mlflow_run_id).data.metrics
    )
    assert (result.directory / "figures/visits.png").is_file()


VECTOR = st.lists(st.floats(-5, 5, width=32), min_size=3, max_size=3).map(np.array)


@given(VECTOR, VECTOR, st.floats(0, 1))
def test_a_blend_stays_in_bounds_and_keeps_its_direction(own, advice, alpha):
    mixed, result = (1 - alpha) * own + alpha * advice, blend(own, advice, alpha)
    assert np.abs(result).max() <= 1 and result * max(1, np.abs(mixed).max()) == pytest.approx(mixed)


@pytest.mark.parametrize("overrides", [TD3, PPO])
def test_alpha_zero_is_exactly_the_plain_agent(overrides, tmp_path):
    plain = train(tmp_path, *overrides)
    assert same_weights(plain, train(tmp_path, *overrides, "guidance.alpha=0"))
    assert not same_weights(plain, train(tmp_path, *overrides, "guidance.alpha=0.5"))


def test_ppos_ratios_stay_one_before_its_update():
    model = learner_after(256, *PPO, "guidance.alpha=0.5", "curiosity.freeze_policy=true").model
    batch = next(model.rollout_buffer.get())
    assert torch.allclose(
        model.policy.evaluate_actions(batch.observations, batch.actions)[1], batch.old_log_prob, atol=1e-5
    )


def test_td3_stores_the_action_that_was_executed():
    buffer = learner_after(300, "env=puck", *TD3, "guidance.alpha=0.5", config_dir=EXAMPLES).model.replay_buffer
    before, after = buffer.observations["observation"][:300], buffer.next_observations["observation"][:300]
    np.testing.assert_allclose(after, np.clip(before + 0.05 * buffer.actions[:300], -1, 1), atol=1e-5)


@pytest.mark.slow
def test_an_earlier_runs_inverse_model_guides_an_untrained_agent_to_its_goals(run):
    puck = [
        "env=puck",
        "recipe=none",
        "rollout.require_success=false",
        "train.stop_at_success=null",
        "train.her.strategy=null",
    ]
    curious = run(
        *puck,
        "algorithm=td3",
        "guidance.alpha=0",
        "train.timesteps=1500",
        "algorithm.params.learning_starts=1500",
        config_dir=EXAMPLES,
    )
    untrained = [
        *puck,
        "algorithm=td3",
        "train.timesteps=10",
        f"guidance.inverse_model={curious.directory}",
        "guidance.alpha=0.5",
        "guidance.final_alpha=0.25",
    ]
    guided, alone = (run(*untrained, f"rollout.guidance={alpha}", config_dir=EXAMPLES) for alpha in (0.9, 0))
    assert guided.metrics["rollout/success_rate"] > 0.9 > 0.5 > alone.metrics["rollout/success_rate"]
    assert guided.models[0].curve()[-1][1]["guidance/alpha"] == 0.25
