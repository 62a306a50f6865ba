"""A recognizer is given what it declares and no more, and the built-in recognizers declare all that they use."""

import copy
import dataclasses
import json
import pickle
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from support import plan, refusal, summary
from walks import stored, walks

import gr_runner
from gr_runner.envs.domain import Domain
from gr_runner.evaluation.outside.base import answer_from_outside
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.recognition.base import AgentRecognizer
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.recognition.reads import EVERYTHING
from gr_runner.types import take_states

FIELDS, LABELLED = ("states", "actions", "times"), "labelled episodes"
GRID = ["env=minigrid_lava", "actor=planner", "rollout.episodes=2"]
OWN_MODE = ["observe.modes=[turns]", f"observe.own_modes.turns._target_={__name__}.Turns"]


class Turns:
    """A mode that needs the actions, whether or not the recognizer reads them."""

    def select(self, episode, count, rng):
        return np.union1d(np.flatnonzero(np.diff(episode.actions)), [1])[:count]


class Spy:
    """Notes all that reaches it, by any way."""

    seen: ClassVar = set()

    def __init__(self, reads=None):
        self.reads = reads

    def note(self, views):
        self.seen.update(name for view in views for name in FIELDS if getattr(view, name) is not None)
        return np.zeros((len(views), self.count))

    def learn_domain(self, context, goals):
        self.count = len(goals)

    def adapt(self, context, goals):
        if any([context.training, context.training_subjects, context.training_copies, context.training_candidates]):
            self.seen.add(LABELLED)
            episode = context.training[0].observation
            self.note([episode, context.random_view(episode, np.random.default_rng(0))])

    def score(self, observations):
        return self.note(observations)

    def score_steps(self, observations):
        return self.note(observations).repeat([len(view) for view in observations], axis=0)

    def follow(self):
        return lambda step: self.note([step])[0]

    def open_set_doubt(self, observations):
        return self.note(observations)[:, 0]


class Simulates(AgentRecognizer):
    reads = ("states", LABELLED)

    def score(self, observations): ...

    def adapt(self, context, goals): ...


class Undeclared(NearestGoal):
    pass


def spy(reads):
    Spy.seen.clear()
    return ["recognizer.name=spy", f"recognizer._target_={__name__}.Spy", f"recognizer.reads={json.dumps(reads)}"]


def answers(*overrides):
    checked = plan(*overrides)
    return answer_problems(checked.recognition, checked.problems)[0]


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    """Episodes with states, actions and times, in folds."""
    episodes = [
        dataclasses.replace(walk, actions=np.arange(len(walk)) // 3 % 2, times=np.arange(len(walk) + 1.0) ** 2)
        for walk in walks([4, 4, 4])
    ]
    return [stored(tmp_path_factory.mktemp("timed") / "data", episodes), "data.folds=2"]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    checked = plan(*GRID, f"output_root={folder}")
    checked.episodes.record(checked.episodes.actor_plan.actor({}), {}, checked.observer, folder / "dataset")
    return [f"data.path={folder / 'dataset'}"]


@pytest.mark.slow
def test_a_run_stores_what_its_recognizer_was_given(run):
    assert summary(run(*GRID, "recognizer=inverse_planning").directory)["recognizer_reads"] == ["states", "actions"]


@pytest.mark.parametrize("reads", [None, ["times"], ["actions"], ["states", "times", LABELLED]])
def test_a_recognizer_is_given_what_it_declares(timed, reads):
    expected = [*FIELDS, LABELLED] if reads is None else reads
    scored = answers(*timed, *spy(reads), *OWN_MODE, "assume.goals=[door,desk]")
    assert Spy.seen == set(expected) and scored.given == expected
    assert scored.baseline.std() > 0  # `nearest_goal` still gets the states.


def test_check_recognizer_gives_what_a_run_gives(timed):
    gr_runner.check_recognizer([*timed, *spy(["actions", LABELLED])])
    assert Spy.seen == {"actions", LABELLED}


@pytest.mark.parametrize("reads", [["states"], ["actions"]])
def test_online_steps_and_simulated_episodes_are_limited_too(grid, reads):
    episode = plan(*grid, *spy(reads)).stored.trajectory(0)
    gr_runner.load_recognizer([*grid, *spy(reads)]).update(take_states(episode.states, 0), episode.actions[0])
    recognition = plan(*grid, *spy([*reads, "simulator"])).recognition
    recognizer = recognition.prepare()
    recognizer.recognizer.note(recognizer.context.observed([[episode]], seed=0)[0])
    assert Spy.seen == set(reads)


def test_what_was_not_declared_is_refused_by_name(grid):
    recognition = plan(*grid, *spy(["states"])).recognition
    context = recognition.prepare().context
    assert isinstance(context.domain, Domain) and context.domain.way_geometry().is_shortest
    assert type(context.domain) is type(real := recognition.setup.facts.domain)
    assert context.domain.identity() == real.without_goals().identity()
    domains = context.domain, pickle.loads(pickle.dumps(context.domain)), copy.copy(context.domain)
    domains += (context.domain.without_goals(),)
    for ask in (lambda: context.simulate([], [], 1, 0), lambda: context.agents([None]), *(d.make for d in domains)):
        with pytest.raises(gr_runner.UserError, match="Add 'simulator' to `reads`"):
            ask()
    with pytest.raises(gr_runner.UserError, match="Add 'actions' to `reads`"):
        context.require("spy", "actions")
    simulates = ["recognizer=draco", "~recognizer.measure", f"recognizer._target_={__name__}.Simulates"]
    assert "Add 'simulator' to `reads`" in refusal(*grid, *simulates)


CLASS, COMMAND = spy(None)[:2], ["recognizer=command", "recognizer.command=[cat]"]


@pytest.mark.parametrize(
    ("method", "reads", "expected"),
    [
        (CLASS, "states", "no list"),
        (CLASS, "[states,[1]]", "unknown entry"),
        (CLASS, "[state]", "Did you mean 'states'"),
        (CLASS, "[actions]", "hides"),
        (COMMAND, "[state]", "Did you mean 'states'"),
        (COMMAND, "[actions]", "hides"),
    ],
)
def test_a_wrong_declaration_is_refused(timed, method, reads, expected):
    assert expected in refusal(*timed, *method, f"recognizer.reads={reads}", "observe.channels=[states]")


@pytest.mark.parametrize("member", [[], 0, {}, ["weights.npz"], lambda path: 1 / 0, lambda: ["states"]])
def test_a_member_named_reads_for_another_purpose_limits_nothing(timed, member):
    checked = plan(*timed, *spy(None))
    recognition = dataclasses.replace(checked.recognition, recognizer=Spy(member))
    recognition.check()
    assert "is given everything" in recognition.warnings[0] and not checked.recognition.warnings
    assert answer_problems(recognition, checked.problems)[0].reads == EVERYTHING and Spy.seen == {*FIELDS, LABELLED}


def test_a_subclass_of_a_built_in_recognizer_inherits_no_declaration(timed):
    assert answers(*timed, "recognizer=nearest_goal", f"recognizer._target_={__name__}.Undeclared").reads == EVERYTHING


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("episodes", "overrides", "expected"),
    [
        slow("timed", ["recognizer=nearest_goal"], ["states"]),
        slow("timed", ["recognizer=inverse_planning", *OWN_MODE], ["states", LABELLED]),
        slow("timed", ["recognizer=sequence"], ["actions", LABELLED]),
        ("grid", ["recognizer=cost_difference"], ["states"]),
        slow("grid", ["recognizer=mirroring"], ["states"]),
        ("grid", ["recognizer=inverse_planning"], ["states", "actions"]),
        ("grid", ["recognizer=neighbours", "recognizer.episodes=2", *OWN_MODE], ["states", "simulator"]),
        slow("grid", ["recognizer=action_counts", "recognizer.episodes=2"], ["actions", "simulator"]),
        slow("timed", ["recognizer=ranker", "recognizer.updates=20", *OWN_MODE], ["states", "times", LABELLED]),
        slow("grid", ["recognizer=ranker", "recognizer.updates=20", "data.folds=2"], ["states", "actions", LABELLED]),
        slow("timed", ["recognizer=lstm", "recognizer.updates=5"], ["states", LABELLED]),
        slow("timed", ["recognizer=lstm", "recognizer.updates=5", "observe.channels=[actions]"], ["actions", LABELLED]),
    ],
)
def test_a_built_in_recognizer_scores_as_if_it_were_given_everything(request, episodes, overrides, expected):
    overrides = [*request.getfixturevalue(episodes), *overrides]
    limited = answers(*overrides)
    request.getfixturevalue("monkeypatch").setattr("gr_runner.recognition.plan.reads_member", lambda _: None)
    assert limited.given == expected and np.array_equal(limited.scores, answers(*overrides).scores)


PROGRAM = """
import json, os, sys
for line in sys.stdin:
    question = json.loads(line)
    path = question["problem"] + "/training.jsonl"
    sent = [question, *(map(json.loads, open(path)) if os.path.exists(path) else ())]
    json.dump([sorted(set().union(*sent)), len(sent) > 1], open("sent.json", "w"))
    print(json.dumps({"id": question["id"], "scores": {"door": 1}}))
"""


@pytest.mark.parametrize("reads", [None, ["states"], ["actions", "times", LABELLED]])
def test_a_program_is_sent_what_it_declares(timed, reads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("program.py").write_text(PROGRAM)
    keys = [f"recognizer.command=['{sys.executable}',-S,program.py]", f"recognizer.reads={json.dumps(reads)}"]
    checked = plan(*timed, "recognizer=command", *keys, "observe.fractions=[0.5]")
    (scored,) = answer_from_outside(checked.outside_method, checked.recognition, checked.problems[:1], tmp_path)
    keys, has_training = json.loads(Path("sent.json").read_text())
    sent = [name for name, key in zip(FIELDS, ("positions", "actions", "times"), strict=True) if key in keys]
    assert scored.given == sent + [LABELLED] * has_training == (reads or [*FIELDS, LABELLED])
