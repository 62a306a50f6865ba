"""`inverse_planning` on planning tasks, against values by hand and a sum over all sequences of aims."""

import itertools
import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from block_towers import DOMAIN, on_the_table, tower
from planning.pddl.strips_tasks import random_task, task_of
from recognition.symbolic.test_published_methods import FORK, GARDEN, roads, view_of
from support import refusal

import gr_runner
from gr_runner.planning.pddl.grounding import ground
from gr_runner.recognition.symbolic import inverse_planning
from gr_runner.recognition.symbolic.actor_model import ActorModel, mix_ups
from gr_runner.types import part_of

FLAWLESS = {"beta": 1, "slip": 0, "short_sight": 0, "mix_up": 0, "goal_change": 0, "nearness": 0}


def prepared(task, goals, **constants):
    recognizer = inverse_planning.PlanInversePlanning(name="inverse_planning", actor_model=ActorModel(**constants))
    context = SimpleNamespace(domain=SimpleNamespace(planning_task=lambda: task))
    recognizer.learn_domain(context, goals)
    recognizer.adapt(context, goals)
    return recognizer


def belief(actions, task=FORK, goals=("(x)", "(y)"), **constants):
    return prepared(task, goals, **constants).score([view_of(*(f"({name})" for name in actions.split(",")))])[0]


@pytest.fixture
def blocks(tmp_path):
    texts = {"domain": DOMAIN, "problem": on_the_table("art"), "goals": "\n".join(map(tower, ["art", "rat", "at"]))}
    for key, text in texts.items():
        (tmp_path / key).write_text(text)
    return ["env=pddl", *(f"env.{key}={tmp_path / key}" for key in texts), "recognizer=inverse_planning"]


def test_the_belief_of_a_flawless_actor_follows_the_formula():
    # From a, the way to x by c is five steps longer than that by b. No way to y leads through b.
    weights = np.array([1 / (1 + math.exp(5)), 1])
    assert belief("sa,ac", **FLAWLESS) == pytest.approx(weights / weights.sum())
    assert belief("sa", **FLAWLESS | {"nearness": 1}) == pytest.approx(np.array([4, 3]) / 7)


def test_the_filter_agrees_with_a_sum_over_all_sequences_of_aims():
    task, words = ground(DOMAIN, on_the_table("art")), ["art", "at"]
    model = ActorModel(beta=0.7, slip=0.1, short_sight=0.3, mix_up=0.2, goal_change=0.15, nearness=0.5)
    spellings = {"art": ["art", "rat", "tra", "atr"], "at": ["at", "ta"]}
    aims = [(word, spelling) for word in words for spelling in spellings[word]]

    @cache
    def successors(state):
        operators = task.applicable_operators(np.array(state))
        return {task.vocabulary[task.action_of[op]]: tuple(task.state_after(np.array(state), [op])) for op in operators}

    @cache
    def to_go(state, word, depth):
        missing = sum(not state[fact] for fact in task.goal_facts(tower(word)))
        if not (missing and depth):
            return 2 * missing
        return 1 + min(to_go(after, word, depth - 1) for after in successors(state).values())

    def chance_of_action(state, word, action):
        def boltzmann(depth):
            weights = {name: math.exp(-model.beta * to_go(s, word, depth)) for name, s in successors(state).items()}
            return weights[action] / sum(weights.values())

        intended = (1 - model.short_sight) * boltzmann(20) + model.short_sight * boltzmann(3)
        return (1 - model.slip) * intended * (to_go(state, word, 20) > 0) + model.slip / len(successors(state))

    def chance_of_aim(state, before, after):
        (word, spelling), turns = before, {}
        if spelling == word:
            turns = {other: model.mix_up / (len(spellings[word]) - 1) for other in spellings[word][1:]}
        else:
            turns = {spelling: 1 - model.mix_up}
        turns = {other: chance for other, chance in turns.items() if to_go(state, other, 20)}
        turns[word] = 1 - sum(turns.values())
        anew = model.goal_change / len(words) * (after[0] == after[1])
        return anew + (1 - model.goal_change) * (after[0] == word) * turns.get(after[1], 0)

    for actions in ["pick-up t,stack t a,unstack t a,put-down t", "pick-up a,stack a t,pick-up r,stack r a"]:
        totals, names = dict.fromkeys(words, 0), [f"({name})" for name in actions.split(",")]
        for first, *later in itertools.product([(word, word) for word in words], *[aims] * len(names)):
            state, chance = tuple(task.initial), 1
            for before, aim, name in zip([first, *later], later, names, strict=False):
                chance *= chance_of_aim(state, before, aim) * chance_of_action(state, aim[1], name)
                state = successors(state)[name]
            totals[aim[0]] += chance * (1 + to_go(state, aim[0], 20)) ** -model.nearness
        expected = np.array(list(totals.values())) / sum(totals.values())
        assert belief(actions, task, list(map(tower, words)), **model.model_dump()) == pytest.approx(expected)


def test_a_mix_up_exchanges_two_objects_and_is_another_goal():
    task = ground(DOMAIN, on_the_table("art"))
    assert [task.facts[fact] for (fact,) in mix_ups(task, task.goal_facts("(on a t)"))] == ["(on t a)"]
    assert mix_ups(task, task.goal_facts("(clear a), (clear t)")) == []


def test_a_gap_is_filled_by_a_cheapest_way_and_an_impossible_action_is_left_out():
    assert belief("cd").tolist() == belief("sa,ac,cd").tolist()
    assert belief("sa,ab,unknown,cd,bx").tolist() == belief("sa,ab,bx").tolist()


def test_a_goal_in_a_dead_end_is_unlikely_and_one_without_any_plan_is_ruled_out():
    assert 0 < belief("sa,ab")[1] < 0.05
    tokens = task_of("s", ("x", "s", "x", "s", 1), ("y", "s", "y", "s", 1))
    assert belief("x", tokens, ["(x), (y)", "(x)", "(nowhere)"]).tolist() == [0, 1, 0]
    assert belief("unknown", tokens, ["(x), (y)", "(x)", "(y)"]).tolist() == [0, 0.5, 0.5]
    assert belief("x", tokens, ["(x), (y)", "(s), (y)"]).tolist() == [0.5, 0.5]
    assert prepared(roads("sa"), ["(no)", "(never)"]).score_steps([view_of("(sa)")]).tolist() == [[0.5, 0.5]]


@pytest.mark.filterwarnings("error")
def test_any_view_gives_probabilities_and_steps_agree_with_views():
    for seed in range(60):
        task, rng = random_task(seed), np.random.default_rng(seed)
        goals = [", ".join(rng.choice(task.facts, rng.integers(1, 3))) for _ in range(4)]
        view = view_of(*rng.choice([*task.vocabulary, "(unknown)"], 6).tolist())
        extremes = {key: float(rng.integers(2)) for key in FLAWLESS} | {"beta": 1000}
        recognizer = prepared(task, goals, **extremes if seed % 2 else {})
        scores = recognizer.score([part_of(view, slice(length)) for length in range(1, 7)])
        assert scores.sum(axis=1) == pytest.approx(1)
        assert recognizer.score_steps([view]).tolist() == scores.tolist()


def test_it_obeys_the_protocol_and_follows_an_episode_online(blocks):
    gr_runner.check_recognizer(blocks)
    for slip, is_sure in [(0, True), (1, False)]:
        recognizer = gr_runner.load_recognizer([*blocks, f"recognizer.actor_model.slip={slip}"])
        for action in ["(pick-up r)", "(stack r t)", "(pick-up a)", "(stack a r)"]:
            probabilities = recognizer.update(None, action)
        assert (probabilities[recognizer.goals.index(tower("art"))] > 0.7) == is_sure


def test_refusals(blocks, monkeypatch):
    with pytest.raises(gr_runner.UserError, match=r"too large.*sampled_plans"):
        gr_runner.load_recognizer([*GARDEN, "recognizer=inverse_planning"])
    assert "recognizer.actor_model.slip" in refusal(*blocks, "recognizer.actor_model.slip=2")
    on_paths = refusal("env=minigrid_lava", "recognizer=inverse_planning", "recognizer.actor_model.slip=0.2")
    assert "only on planning tasks" in on_paths
    monkeypatch.setattr(inverse_planning, "_MOST_TRANSITIONS_TIMES_AIMS", 9 * 42)  # 42 transitions, and 10 aims.
    assert "makes 10 goals, and the limit in this task is 9" in refusal(*blocks)
