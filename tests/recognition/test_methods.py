import dataclasses

import numpy as np
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from scipy import stats
from support import EXAMPLES, GRAML, plan, refusal, summary

import gr_runner
from gr_runner.agents.policy.agent import NetworkAgent
from gr_runner.agents.policy.table import TabularAgent
from gr_runner.recognition.policies.bayes import action_log_likelihood, fit_temperatures
from gr_runner.recognition.policies.graml import similarity
from gr_runner.types import ContinuousActions, DiscreteActions, Observation, part_of

CASES = {
    "bayes": ["env=puck", "recognizer=bayes", "recognizer.agents=2"],
    "bayes on states alone": [
        "env=puck",
        "recognizer=bayes",
        "recognizer.agents=2",
        "observe.channels=[states]",
        "observe.sensor_noise=0.02",
    ],
    "draco": ["env=puck", "recognizer=draco"],
    "draco z_score per goal": [
        "env=puck",
        "recognizer=draco",
        "recognizer.measure=z_score",
        "recognizer.agent.rollout=per_goal",
    ],
    "aura": ["env=puck", "recognizer=aura", "recognizer.region=0.3", "recognizer.fine_tune_steps=1000"],
    "graml": ["env=puck", *GRAML],
    "graml on actions alone": ["env=puck", *GRAML, "observe.channels=[actions]"],
    "vote": ["env=puck", "recognizer=vote", "observe.modes=[prefix,subset,suffix]"],
    "nearest_goal": ["env=puck", "recognizer=nearest_goal"],
    "graql": ["env=minigrid_lava", "recognizer=graql"],
    "graql divergence": ["env=minigrid_lava", "recognizer=graql", "recognizer.measure=divergence_point"],
    "bayes on a grid": ["env=minigrid_lava", "recognizer=bayes", "recognizer.agents=2"],
    "graml per goal": ["env=minigrid_lava", *GRAML],
}


def adapted(root, overrides, goals=None):
    checked = plan(f"output_root={root}", *overrides, config_dir=EXAMPLES)
    recognizer = checked.recognition.build()
    for phase in (recognizer.learn_domain, recognizer.adapt):
        phase(checked.recognition.context(), goals or checked.goals)
    return recognizer


LONG = ("graml per goal", "draco z_score per goal", "graml on actions alone")


@pytest.mark.parametrize("case", [pytest.param(c, marks=[pytest.mark.slow] * (c in LONG)) for c in CASES])
def test_a_recognizer_is_far_above_chance_and_honest(case, run, root, tmp_path):
    result = run(*CASES[case], config_dir=EXAMPLES)
    assert result.metrics["recognition/accuracy/prefix/100"] >= (0.95 if "bayes" in case else 0.8)
    # Chance is a third. On lava, the three paths part only late.
    assert result.metrics["recognition/accuracy/prefix/70"] >= (0.7 if "env=puck" in CASES[case] else 0.45)
    assert result.metrics["recognition/accuracy/subset/50"] >= 0.7
    facts = summary(result.directory)
    assert facts["warnings"] == [] and not {m["key"] for m in facts["models"]} & {
        m["key"] for m in facts["recognizer_models"]
    }

    gr_runner.check_recognizer([f"output_root={root}", *CASES[case]], EXAMPLES)
    data = gr_runner.load_dataset(result.directory)
    stored = (
        pq.read_table(result.directory / "recognition/queries.parquet").to_pandas().filter(like="score.").to_numpy()
    )
    observations = data.observations()
    backwards = adapted(root, CASES[case], data.goals[::-1])
    assert np.array_equal(backwards.score(observations[::-1])[::-1, ::-1], stored)

    # In gr-libs the first query's length cuts GRAML's examples for good, and a trace of no steps scores NaN.
    assert np.isfinite(backwards.score([part_of(observations[0], slice(1))])).all()
    assert np.array_equal(backwards.score(observations)[:, ::-1], stored)

    misleading = [
        dataclasses.replace(e, states={**e.states, "desired_goal": 0 * e.states["desired_goal"]}) for e in data
    ]
    place = [override for override in CASES[case] if override.startswith(("env", "observe"))]
    copy = gr_runner.write_dataset(tmp_path, misleading, None, place, EXAMPLES)
    assert np.array_equal(backwards.score(copy.observations())[:, ::-1], stored)


def test_aura_fine_tunes_only_outside_its_region_and_graml_holds_the_candidates_out():
    aura = plan(
        "env=puck", "recognizer=aura", "recognizer.region=0.3", "env.goals=[[0.2,0.2],[0.9,0.9]]", config_dir=EXAMPLES
    )
    base, inside, outside = aura.recognizer_specs
    assert inside is base and (outside.goals, outside.parent.key) == (((0.9, 0.9),), base.key)
    graml = plan("env=minigrid_lava", "recognizer=graml", "recognizer.base_goals=100")
    assert (
        len(graml.recognizer_specs)
        == len({spec.goals for spec in graml.recognizer_specs})
        == len(graml.domain.goal_pool())
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["recognizer=graql"], "does not fit env=point_maze_obstacles"),
        (["recognizer=draco", "env=minigrid_lava"], "continuous actions"),
        (["recognizer=draco", "observe.channels=[states]"], "needs actions"),
        (["recognizer=bayes", "observe.channels=[actions]"], "needs states"),
        (["recognizer=aura", "recognizer.agent.rollout=per_goal"], "goal-conditioned"),
        (["recognizer=bayes", "env.goals=[[5,5]]"], "two or more goals"),
        (["recognizer=bayes", "recognizer.agent.algorithm=recurrent_ppo"], "memory"),
    ],
)
def test_a_recognizer_that_does_not_fit_is_refused(overrides, expected):
    assert expected in refusal(*overrides)


def test_the_actor_is_never_the_recognizers_own_model():
    own_seed = plan("recognizer=draco").recognizer_specs[0].learning.train.seed
    assert "actor's own model" in refusal("recognizer=draco", "recognizer.seed=0", f"train.seed={own_seed}")


def with_agents(overrides, agents, goals):
    checked = plan(*overrides)
    recognizer = checked.recognition.build()
    recognizer._context, recognizer._goals, recognizer._agents = checked.recognition.context(), goals, agents
    return recognizer


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("max_utility", [1 + 0.5, 0 + 1]),
        ("kl", [np.log([0.75, 0.5]).mean(), np.log([0.25, 0.75]).mean()]),
        ("divergence_point", [8, 5]),
    ],
)
def test_graqls_measures_on_a_case_worked_by_hand(measure, expected):
    """The two states look alike to the agent's own eyes, and the tables still keep them apart."""
    space, states = plan("env=minigrid_lava").facts.observation_space, np.array([[3, 2, 1], [3, 3, 1]])
    tables = [
        {(3, 2, 1, 1, 3): [1, 0], (3, 3, 1, 1, 3): [0.5, 0.5]},
        {(3, 2, 1, 6, 5): [0, 1], (3, 3, 1, 6, 5): [0, 1]},
    ]
    agents = [TabularAgent(table, np.log(3), space, spaces.Discrete(2)) for table in tables]
    graql = with_agents(
        ["env=minigrid_lava", "recognizer=graql", f"recognizer.measure={measure}", "recognizer.threshold=0.3"],
        agents,
        [(1, 3), (6, 5)],
    )
    seen = Observation({"observation": states, "achieved_goal": states[:, :2]}, np.array([0, 1]), np.array([5, 7]))
    assert graql.score([seen])[0] == pytest.approx(expected)


@dataclasses.dataclass
class TowardTheGoal:
    def action_distribution(self, states):
        mean = states["desired_goal"] - states["achieved_goal"]
        return ContinuousActions(mean, np.full_like(mean, 0.5))


@pytest.mark.parametrize(("measure", "scale"), [("distance", 1), ("z_score", 2)])
def test_dracos_measures_put_each_candidate_in_as_the_goal(measure, scale):
    draco = with_agents(["recognizer=draco", f"recognizer.measure={measure}"], [TowardTheGoal()] * 2, [(6, 5), (5, 4)])
    positions = np.array([[0.0, 0], [0.5, 0]])
    seen = Observation(
        {"observation": positions, "achieved_goal": positions}, np.array([[1.0, 0], [1, 0]]), np.arange(2)
    )
    assert draco.score([seen])[0] == pytest.approx([-scale * 0.5 / 4, -scale * (1 + 1 + 1.5 + 1) / 4])


def test_means_are_compared_in_pandas_own_units(tmp_path):
    from support import train

    agent = gr_runner.load_agent(train(tmp_path, "env=panda_reach", "experiment=smoke", "train.timesteps=10").path)
    agent.policy.actor.mu.bias.data[:] = 50
    saturated = NetworkAgent("sac", agent.policy, agent.inputs)
    assert saturated.action_distribution(agent.observation_space.sample()).mean.tolist() == [0.5] * 3


def test_the_likelihoods_and_the_similarity_on_cases_worked_by_hand():
    expected, box = ContinuousActions(np.array([[0.1]]), np.array([[0.3]])), spaces.Box(-1, 1, (1,))
    assert np.exp(action_log_likelihood(expected, np.array([[0.6]]), box, 0.2, 0.4)) == pytest.approx(
        0.8 * stats.norm(0.1, 0.5).pdf(0.6) + 0.2 / 2
    )
    certain = DiscreteActions(np.array([[1.0, 0, 0, 0]]))
    assert np.exp(action_log_likelihood(certain, np.array([3]), spaces.Discrete(4), 0.2, 0)) == pytest.approx(0.05)
    assert similarity(np.array([1.0, -1]), np.array([0.5, 0])) == pytest.approx(np.exp(-1.5))


def test_fitting_recovers_known_temperatures():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(20_000, 4, 3))
    answers = (evidence @ [1.5, 0.4, 0] + rng.gumbel(size=(20_000, 4))).argmax(axis=1)
    assert fit_temperatures(evidence, answers) == pytest.approx([1.5, 0.4, 0], abs=0.06)
