"""The oracle against a posterior from all possible episodes and views, of the real actor, noise and simulator."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from scipy.special import softmax
from scipy.stats import ttest_rel
from support import plan, queries_of

import gr_runner
from gr_runner.actors.noise import Gaussian, NoNoise, RandomOptimalism
from gr_runner.actors.protocol import Briefing
from gr_runner.agents.policy.agent import NetworkAgent
from gr_runner.agents.policy.inputs import Inputs
from gr_runner.agents.policy.numpy_network import Layer, Mlp, Network
from gr_runner.config.fractions import kept_count
from gr_runner.config.views import STEPS_MODE
from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError, UnfitRecognizerError, UserError
from gr_runner.evaluation.oracle.plan import prepare_oracle
from gr_runner.evaluation.oracle.replay import Replay
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.storage.results import is_oracle

MAP = ["env=map", 'env.map="S..\n..#"', "env.goals=[[2,0],[1,1],[1,0]]", "env.max_steps=4"]
GRID = ["env=minigrid_lava", 'env.layout="#####\n#S..#\n#.~.#\n#####"', "env.goals=[[3,1],[1,2],[2,1]]"]
GRID += ["env.max_steps=4"]
JITTER = ["noise.warmup_steps=1", "noise.jitter=0.3"]
EPSILON = ["noise=epsilon", "noise.epsilon=0.4"]
ALL_MODES = "observe.modes=[prefix,subset,window]"
TIES = 12  # Draws at this many evenly spaced points split up to four tied moves exactly.


def scored(folder, *overrides):
    """A job's plan, its actor, its prepared oracle and that one's answers, without the costs of a whole run."""
    job = plan(f"output_root={folder}", "recognizer=oracle", "rollout.max_attempts=5000", *overrides)
    recording, models = job.episodes, job.agents.obtain(job.cache) if job.agents else {}
    actor = recording.actor_plan.actor(models)
    recording.record(actor, models, job.observer, folder / "dataset")
    oracle = prepare_oracle(actor, recording.noise, job.recognition)
    (answers,) = answer_problems(job.recognition, job.problems_in(Dataset(folder / "dataset")), (), lambda _: oracle)
    return job, actor, oracle, answers


def decisions(job, actor, goal, state):
    """Each decision with its chance, found by scripting the actor's random draws."""
    space, deterministic = job.facts.action_space, job.settings.rollout.deterministic

    def decide(**draws):
        return actor.start(Briefing(job.domain, space, goal, (), SimpleNamespace(**draws), deterministic))(state)

    temperature = job.settings.actor.get("temperature")
    if deterministic or temperature == 0 or job.settings.algorithm.name == "dqn":
        return [(1 / TIES, decide(random=lambda draw=draw: (draw + 0.5) / TIES)) for draw in range(TIES)]
    forced = [decide(gumbel=lambda size, row=row: 1e6 * row) for row in np.eye(space.n)]
    if temperature:
        return zip(softmax(forced[0].scores / temperature), forced, strict=True)
    return zip(actor.policies[goal].action_distribution(state).probabilities, forced, strict=True)


def executed_chances(job, actor, goal, state, step):
    noise, space, chances = job.episodes.noise, job.facts.action_space, Counter()
    slip = getattr(noise, "epsilon", getattr(noise, "jitter", 0))
    draws = list(itertools.product([(0.0, slip), (1.0, 1 - slip)], range(space.n)))
    for chance, decision in decisions(job, actor, goal, state):
        for (number, weight), drawn in draws:
            rng = SimpleNamespace(random=lambda number=number: number, integers=lambda count, drawn=drawn: drawn)
            chances[int(noise.start(space, rng)(step, decision.action, decision.scores))] += chance * weight / space.n
    return {action: chance for action, chance in chances.items() if chance}


def every_episode(job, actor, goal, env):
    """The chance of each episode that the run would keep, as a tuple of (state, action)."""
    domain, episodes, known = job.domain, Counter(), {}
    seeds = {tuple(domain.reset(env, goal, seed)["observation"]): seed for seed in range(40)}

    def moves(seed, path, state):
        key = (len(path), *state["observation"])
        if key not in known:
            known[key] = []
            for action, chance in executed_chances(job, actor, goal, state, len(path)).items():
                domain.reset(env, goal, seed)
                after, reward, is_over, _, info = [env.step(each) for each in (*(a for _, a in path), action)][-1]
                known[key].append((action, chance, after, is_over, domain.is_success(info, reward, is_over, 0)))
        return known[key]

    def extend(seed, path, state, so_far):
        for action, chance, after, is_over, success in moves(seed, path, state):
            longer = (*path, (tuple(state["observation"].tolist()), action))
            if not is_over and len(longer) < domain.max_steps:
                extend(seed, longer, after, so_far * chance)
            elif success or not job.settings.rollout.require_success:
                episodes[longer] += so_far * chance

    for seed in seeds.values():
        extend(seed, (), domain.reset(env, goal, seed), 1)
    return {episode: chance / episodes.total() for episode, chance in episodes.items()} if episodes else {}


def every_selection(observe, length):
    """For each protocol, the chance of each tuple of steps."""
    chances = {"fractions": Counter(), "steps": Counter(tuple(range(min(each, length))) for each in observe.steps)}
    for mode, fraction in itertools.product(observe.modes, observe.fractions):
        count = kept_count(fraction, length, observe.rounding)
        windows = [tuple(range(first, first + count)) for first in range(length - count + 1)]
        options = {"prefix": windows[:1], "window": windows, "subset": [*itertools.combinations(range(length), count)]}
        for steps in options[mode]:
            seen = tuple(sorted({0, *steps})) if observe.known_start else steps
            chances["fractions"][seen] += 1 / len(options[mode])
    return chances | {"so far": {tuple(range(count + 1)): 1 for count in range(length)}}


def brute_force(job, actor):
    """A function from a protocol and a view to the posterior."""
    observe, by_length = job.settings.observe, defaultdict(list)
    with job.domain.make() as env:
        for column, goal in enumerate(job.goals):
            for episode, chance in every_episode(job, actor, goal, env).items():
                by_length[len(episode)].append((column, chance, *zip(*episode, strict=True)))
    tables = {length: [*map(np.array, zip(*rows, strict=True))] for length, rows in by_length.items()}
    selections = functools.cache(lambda length: every_selection(observe, length))

    def posterior(protocol, view):
        weights = np.zeros(len(job.goals))
        for length, (columns, chances, states, actions) in tables.items():
            if chance := selections(length)[protocol].get(tuple(view.steps)):
                if view.actions is not None:
                    chance = chance * (actions[:, view.steps] == view.actions).all(axis=1)
                if view.states is not None:
                    errors = ((states[:, view.steps] - view.states["observation"]) ** 2).sum(axis=(1, 2))
                    chance = chance * (np.exp(-errors / 2 / std**2) if (std := observe.sensor_noise) else errors == 0)
                weights += np.bincount(columns, chances * chance, len(weights))
        return weights / weights.sum()

    return posterior


TABLE = ["actor=agent", "train.timesteps=300", "train.eval.episodes=1"]
NETWORK = ["rollout=goal_conditioned", "train.timesteps=32", "train.n_envs=1", "train.eval.episodes=1"]
NETWORK += ["algorithm.params.policy_kwargs.net_arch=[8]", "rollout.require_success=false"]
CASES = {
    "ties and jitter": [*MAP, 'env.map="S...\n...."', "env.goals=[[3,1],[2,1],[3,0]]", "env.max_steps=6", *JITTER],
    "a warm-up beyond the view": [*MAP, "noise.warmup_steps=3", "observe.channels=[states]", "observe.rounding=up"],
    "a known start": [*MAP, *JITTER, "observe.known_start=true"],
    "temperature and failures": [*MAP, *JITTER, "actor.temperature=0.7", "rollout.require_success=false"],
    "hidden states and random starts": [*MAP, *EPSILON, "env.starts=random", "observe.channels=[actions]"],
    "a deterministic planner": [*MAP, *EPSILON, "rollout.deterministic=true", "env.starts=[[0,0],[1,1],[0,1]]"],
    "no noise and a scaled map": [*MAP, "noise=none", "env.resolution=0.9", "env.origin=[0.1,-0.1]"],
    "lava": [*GRID, *EPSILON, "actor=planner", "rollout.require_success=false", "observe.channels=[states]"],
    "sensor noise": [*GRID, *JITTER, "actor=planner", "observe.sensor_noise=0.6", "observe.channels=[states]"],
    "a Q-table that samples": [*GRID, *TABLE, *JITTER, "observe.channels=[states]"],
    "a greedy Q-table": [*MAP, *TABLE, *EPSILON, "rollout.deterministic=true"],
    "dqn": [*GRID, *NETWORK, *JITTER, "algorithm=dqn"],
    "ppo": [*GRID, *NETWORK, *JITTER, "algorithm=ppo", "algorithm.params.n_steps=16", "algorithm.params.batch_size=16"],
}


SLOW = ("dqn", "ppo", "a greedy Q-table", "sensor noise", "lava")


@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in CASES])
def test_equals_brute_force(case, tmp_path):
    job, actor, oracle, answers = scored(
        tmp_path, ALL_MODES, "observe.steps=[1,2,4]", "rollout.episodes=4", *CASES[case]
    )
    posterior, queries = brute_force(job, actor), answers.problem.queries
    protocols = ["steps" if mode == STEPS_MODE else "fractions" for mode, _ in queries.kinds]
    expected = np.array([posterior(protocol, queries.view(row)) for row, protocol in enumerate(protocols)])
    assert answers.scores == pytest.approx(expected, abs=1e-6 if case == "ppo" else 1e-10)
    assert ((expected > 0.01) & (expected < 0.99)).any()

    episodes = np.arange(len(queries.lengths)).repeat(queries.lengths)
    prefixes = queries.prefixes(episodes, np.concatenate([np.arange(length) for length in queries.lengths]))
    expected = np.array([posterior("so far", prefixes[row]) for row in range(len(prefixes))])
    assert oracle.scores(prefixes) == pytest.approx(expected, abs=1e-6 if case == "ppo" else 1e-10)


def constant_policy(kind, mean, std, size):
    states, actions = spaces.Box(-1, 1, (1,)), spaces.Box(-0.5, 0.5, (size,))
    layer = Layer(np.zeros((1, size), np.float32), np.full(size, mean, np.float32))
    mlp = Mlp([layer], std and np.full(size, math.log(std), np.float32))
    return NetworkAgent("sac", Network(states, actions, kind, mlp), Inputs())


@pytest.mark.parametrize(
    ("kind", "stds", "noise"),
    [
        *itertools.product(
            ["squashed", "clipped"],
            [(0.9, 0.5)],
            [NoNoise(), Gaussian(std=0.3), RandomOptimalism(warmup_steps=0, jitter=0.5)],
        ),
        ("squashed", (None, None), Gaussian(std=0.6)),
    ],
)
def test_continuous_likelihood_ratios_match_sampled_actions(kind, stds, noise):
    """A policy with very many like components gives as many samples in one step."""
    rng, state, points = np.random.default_rng(0), np.zeros(1, np.float32), np.array([-0.5, -0.2, 0.1, 0.3, 0.5])
    counts, likelihoods = [], []
    for mean, std in zip((0.2, 0.6), stds, strict=True):
        wide, narrow = (constant_policy(kind, mean, std, size) for size in (400_000, 1))
        samples = noise.start(wide.action_space, rng)(0, wide.act(state, rng), None)
        counts.append((np.abs(samples[:, None] - points) <= [0, 0.01, 0.01, 0.01, 0]).sum(axis=0))
        replay = Replay(narrow, Briefing(None, narrow.action_space, None, (), rng, False), noise, 0)
        with np.errstate(divide="ignore"):
            likelihoods.append(replay.action_likelihoods([state] * len(points), points[:, None]))
    counts, is_common = np.array(counts), np.min(counts, axis=0) > 200
    errors = np.diff(np.log(counts[:, is_common]) - np.log(np.array(likelihoods)[:, is_common]), axis=0)
    assert is_common.sum() >= 3
    assert (np.abs(errors) < 4 * np.sqrt((1 / counts[:, is_common]).sum(axis=0))).all()


ONLINE_MAZE = ["rollout.require_success=false", "observe.fractions=[1]", "observe.steps=[4,40]", "rollout.episodes=2"]


def test_in_a_maze_the_warm_up_tells_nothing_and_the_whole_episode_everything(tmp_path):
    answers = scored(tmp_path, "actor=planner", *ONLINE_MAZE)[-1]
    queries = answers.problem.queries
    is_warm_up = queries.steps_seen == 4
    assert answers.scores[is_warm_up] == pytest.approx(1 / 3)
    is_whole = queries.steps_seen == queries.lengths[queries.episodes]
    assert answers.scores[is_whole, queries.truth[is_whole]] == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [EPSILON, ["noise=gaussian", "noise.std=0.4"]])
def test_is_calibrated_for_the_default_agent_in_its_maze(noise, run, tmp_path):
    model = run("rollout.episodes=1").models[0].path
    short = ["env.max_steps=4", "observe.fractions=[]", "observe.steps=[1,4]", "rollout.episodes=200"]
    answers = scored(tmp_path, f"model.path={model}", *ONLINE_MAZE, *short, *noise)[-1]
    assert ScoredQueries(answers.scores, answers.problem.queries.truth).calibration_error < 0.03


@pytest.mark.slow
def test_assumptions_and_steps_change_no_score(run):
    job = [*MAP, *JITTER, "env.max_steps=30", "recognizer=oracle"]
    plain, other = run(*job), run(*job, "assume.noise=none", "assume.prior=[5,1,1]", "observe.steps=[1]")
    assert other.metrics["recognition/log_loss/all"] == pytest.approx(plain.metrics["recognition/log_loss/all"])
    assert "do not change its answers: assume.noise, assume.prior" in (other.directory / "summary.json").read_text()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["actor=planner"], "(?s)rollout.require_success=false.*observe.steps="),
        ([*ONLINE_MAZE, "env.start_jitter=0.1"], "one start"),
        ([*ONLINE_MAZE, "observe.channels=[states]"], "known density"),
        ([*ONLINE_MAZE, "actor=planner", "actor.temperature=1"], "actor.temperature=0"),
        ([*ONLINE_MAZE, "train.time_feature=true"], "has a memory"),
        ([*MAP, "actor=detour"], "actor=planner or actor=agent"),
        ([*MAP, "observe.outliers=0.1"], "observe.outliers=0"),
        ([*MAP, "observe.step_numbers=false"], "observe.step_numbers=true"),
        ([*MAP, "assume.goals=[[2,0],[0,1]]"], "Leave out assume.goals"),
        (["env=minigrid_crossing", "env.max_steps=100000"], "Lower env.max_steps"),
        (["env=bit_flipping"], "no model of env=bit_flipping"),
    ],
)
def test_refuses_what_cannot_be_exact(overrides, words):
    with pytest.raises(UnfitRecognizerError, match=words):
        plan("recognizer=oracle", *overrides)


def test_works_only_in_a_run_that_records(lava, tmp_path):
    with pytest.raises(UnfitRecognizerError, match="stored episodes"):
        plan("recognizer=oracle", f"data.path={lava.directory}")
    with pytest.raises(ConfigError, match="cannot be loaded"):
        gr_runner.load_recognizer([*MAP, "recognizer=oracle", f"output_root={tmp_path}"])
    with pytest.raises(UserError, match="cannot be loaded"):
        gr_runner.check_recognizer([*MAP, "recognizer=oracle", f"output_root={tmp_path}"])
    assert is_oracle(plan(*MAP, "recognizer=oracle", "recognizer.name=ceiling").job.values)
    assert not is_oracle(plan(*MAP, "recognizer=nearest_goal", "recognizer.name=oracle").job.values)


@pytest.mark.slow
def test_is_calibrated_and_unbeaten_over_ten_seeds(run):
    job = ["env=minigrid_lava", "env.task=L3", "actor=planner", "rollout.episodes=20", "observe.steps=[6]"]
    runs = {
        name: [run(*job, f"recognizer={name}", f"seed={seed}") for seed in range(10)]
        for name in ("oracle", "inverse_planning", "cost_difference")
    }
    queries = pd.concat(map(queries_of, runs["oracle"]))
    scores = queries.filter(like="score.")
    truth = scores.columns.get_indexer("score." + queries["goal"])
    assert ScoredQueries(scores.to_numpy(), truth).calibration_error < 0.03
    for name, views in itertools.product(runs.keys() - {"oracle"}, ("all", "partial", "steps/6")):
        own, ceiling = (
            [each.metrics[f"recognition/accuracy/{views}"] for each in runs[key]] for key in (name, "oracle")
        )
        assert ttest_rel(own, ceiling).confidence_interval().low <= 0
