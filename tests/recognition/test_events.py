"""The recognizers that learn from discrete actions: `action_counts`, `sequence` and `lstm`."""

import collections
import dataclasses
import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax
from support import REPOSITORY, plan, refusal
from walks import measured, stored, walks

import gr_runner
from gr_runner.recognition.events.clues import conditions_of
from gr_runner.recognition.events.tables import CountTable, Occurrences
from gr_runner.recognition.supervised.actions import NONE, ActionSteps
from gr_runner.types import Observation, part_of

QUICK = {
    "action_counts": ["recognizer=action_counts"],
    "sequence": ["recognizer=sequence"],
    "lstm": ["recognizer=lstm", "recognizer.networks=1", "recognizer.updates=50", "recognizer.hidden_size=16"],
}
each_learner = pytest.mark.parametrize("learner", QUICK.values(), ids=QUICK)
NOISE = ["observe.missing=0.1", "observe.spurious=0.1", "observe.swapped=0.1"]
GOALS = ["coffee", "soup", "tea"]


def baskets(goal, rng):
    """Each goal favours three of nine actions, in any order."""
    return rng.choice(9, rng.integers(6, 14), p=softmax(0.9 * (np.arange(9) % 3 == goal)))


def rounds(goal, rng):
    """Each goal mostly goes round nine actions with its own stride, so all actions are equally frequent."""
    strides = np.where(rng.random(rng.integers(6, 14)) < 0.7, [1, 2, 8][goal], 4)
    return (rng.integers(9) + strides.cumsum()) % 9


def cases(kind, counts, seed=0, name="do {}".format):
    rng = np.random.default_rng(seed)
    return [
        gr_runner.Trajectory(None, actions=[name(action) for action in kind(goal, rng)], goal=GOALS[goal])
        for goal, count in enumerate(counts)
        for _ in range(count)
    ]


def log(folder, episodes, key="path"):
    gr_runner.write_dataset(folder, episodes)
    return f"data.{key}={folder}"


def prepared(*overrides):
    return plan(*overrides).recognition.prepare()


def view(actions, steps=None):
    return Observation(None, np.array(actions), np.arange(len(actions)) if steps is None else np.array(steps))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    scored = log(folder / "scored", cases(rounds, [4, 4, 4], seed=1))
    return [scored, log(folder / "training", cases(rounds, [30, 15, 10]), "train")]


@pytest.fixture(scope="module", params=QUICK.values(), ids=QUICK)
def trained(request, data):
    return prepared(*data, *request.param).recognizer


def test_action_counts_is_naive_bayes_with_a_half_added(tmp_path):
    examples = {"coffee": ["aab", "ac"], "tea": ["bbc"]}
    training = [gr_runner.Trajectory(None, actions=list(x), goal=goal) for goal in examples for x in examples[goal]]
    scored = [gr_runner.Trajectory(None, actions=list("abz"), goal=goal) for goal in examples]
    overrides = log(tmp_path / "scored", scored), log(tmp_path / "training", training, "train")
    recognizer = gr_runner.load_recognizer([*overrides, "recognizer=action_counts"])
    coffee, tea = 2.5 * (3.5 / 6.5) * (1.5 / 6.5), 1.5 * (0.5 / 4.5) * (2.5 / 4.5)
    beliefs = [recognizer.update(None, action) for action in "abz"]
    assert beliefs[1] == pytest.approx(np.array([coffee, tea]) / (coffee + tea))
    assert beliefs[2] == pytest.approx(beliefs[1])


@pytest.mark.parametrize("spelling", ["Do  1", "do 1."])
def test_online_an_action_may_be_spelt_in_the_ways_that_a_log_may(data, spelling):
    recognizer = gr_runner.load_recognizer([*data, "recognizer=action_counts"])
    expected = recognizer.update(None, "do 1")
    recognizer.reset()
    assert np.array_equal(recognizer.update(None, spelling), expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_count_table_agrees_with_counting_by_hand_in_every_fold(seed):
    rng, size = np.random.default_rng(seed), 60
    conditions = rng.integers(NONE, 4, (size, 2))
    seen = Occurrences(rng.integers(5, size=size), rng.integers(2, size=size), rng.integers(3, size=size), 5, 3, 3)
    table = CountTable(conditions, seen)
    evidence = table.estimate(table.uniform(), strength=2).evidence
    asked, actions = rng.integers(NONE, 6, (12, 2)), rng.integers(5, size=12)
    for fold in range(3):
        counts = collections.Counter()
        for row, action, goal, its_fold in zip(conditions, seen.actions, seen.goals, seen.folds, strict=True):
            if its_fold != fold or fold == 2:
                counts.update(key for c in row if c != NONE for key in [(c, goal), (c, action, goal)])
        expected = np.array(
            [
                [sum(np.log((5 * counts[c, a, g] + 2) / (counts[c, g] + 2)) for c in row) for g in range(3)]
                for row, a in zip(asked, actions, strict=True)
            ]
        )
        sums = evidence.summed(asked, actions, np.array([5, 0, 7]), fold)
        assert sums == pytest.approx(np.array([expected[:5].sum(axis=0), np.zeros(3), expected[5:].sum(axis=0)]))


@pytest.mark.parametrize("seed", range(5))
def test_the_evidence_of_a_tuned_table_is_that_of_a_distribution(seed):
    rng, size = np.random.default_rng(seed), 400
    actions = rng.zipf(1.5, size) % 50
    seen = Occurrences(actions, rng.integers(2, size=size), rng.integers(4, size=size), 50, 2, 5)
    table = CountTable(rng.integers(3, size=(size, 1)), seen)
    evidence = table.estimate(table.uniform()).evidence
    for fold in range(5):
        ratios = np.exp(evidence.summed(np.ones((50, 1), int), np.arange(50), np.ones(50, int), fold))
        assert ratios.mean(axis=0) == pytest.approx(1) and ratios[1].min() > 5


def test_conditions_respect_gaps_and_the_ends_of_views():
    steps = ActionSteps(np.array([3, 4, 4, 5, 6, 7, 8]), np.array([0, 1, 2, 4, 8, 9, 10]), np.array([5, 2]))
    conditions = {name: rows[:, 0].tolist() for name, rows in conditions_of(steps, action_count=10).items()}
    assert conditions["previous"] == [10, 3, 4, NONE, NONE, NONE, 7]
    assert conditions["previous two"] == [NONE, NONE, 34, NONE, NONE, NONE, NONE]
    assert conditions["before a gap of one"] == [NONE, NONE, NONE, 4, NONE, NONE, NONE]
    assert conditions["before any gap"] == [NONE, NONE, NONE, 4, 5, NONE, NONE]
    assert conditions["differs from the last"] == [0, 0, NONE, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("kind", "observe", "least_gain"),
    [
        (baskets, [], -0.015),
        (rounds, ["observe.modes=[prefix,subset,window]"], 0.4),
        pytest.param(rounds, ["observe.step_numbers=false"], 0.35, marks=pytest.mark.slow),
        pytest.param(rounds, NOISE, 0.3, marks=pytest.mark.slow),
    ],
)
def test_sequence_uses_order_where_that_helps_and_is_calibrated(kind, observe, least_gain, tmp_path):
    overrides = [log(tmp_path / "scored", cases(kind, [70] * 3, seed=1)), *observe]
    overrides.append(log(tmp_path / "training", cases(kind, [80] * 3), "train"))
    counts, ours = (measured(*overrides, f"recognizer={name}") for name in ("action_counts", "sequence"))
    assert ours["accuracy/all"] >= counts["accuracy/all"] + least_gain and ours["calibration_error"] <= 0.05


def test_sequence_weighs_the_last_action_apart_where_actors_settle_on_their_goal_gradually(tmp_path):
    """After one abrupt change of action, the clues of order would tell the goal, and leave this clue nothing to add."""

    def undecided(goal, rng):
        length = rng.integers(6, 20)
        return [goal if rng.random() < (step / length) ** 2 else rng.integers(3) for step in range(1, length + 1)]

    recognizer = prepared(log(tmp_path / "log", cases(undecided, [60, 60, 60])), "data.folds=2", "recognizer=sequence")
    last_action, weight = recognizer.recognizer._clues[-1], recognizer.recognizer._weights[-1]
    steps = recognizer.recognizer._known_actions.steps([view([0, 1, 2, 0, 1], [0, 1, 4, 5, 9]), view([1])])
    with_earlier, alone = last_action.summed(conditions_of(steps, 3), steps.actions, steps.counts)
    assert weight > 0.5 and alone.argmax() == 1 and with_earlier == pytest.approx(alone)


def test_lstm_learns_the_order_of_actions(data, tmp_path):
    training = log(tmp_path / "training", cases(rounds, [60] * 3), "train")
    assert measured(data[0], training, *QUICK["lstm"], "recognizer.updates=250")["accuracy/prefix/100"] >= 0.9


@each_learner
def test_a_learner_obeys_the_protocol(learner, data):
    assert gr_runner.check_recognizer([*data, *learner]) is None


def test_an_action_never_seen_in_training_counts_as_a_missed_step(trained):
    with_unseen, without = view([99, 1, 2, 10**9, 4, 99]), view([1, 2, 4], steps=[1, 2, 4])
    scores = trained.score([view([99]), with_unseen, without])
    assert scores[0] == pytest.approx(np.array([30.5, 15.5, 10.5]) / 56.5) == trained.learned_prior
    assert scores[1] == pytest.approx(scores[2]) and scores[1] != pytest.approx(scores[0])
    assert trained.score([view([99])]) == pytest.approx(scores[:1])


def test_every_way_of_scoring_agrees_on_views_with_gaps_and_unseen_actions(trained):
    rng = np.random.default_rng(0)
    views = [view(rng.integers(12, size=n), np.sort(rng.choice(2 * n, n, replace=False))) for n in (1, 25, 3, 9)]
    views.insert(2, view([11, 11]))
    prefixes = [part_of(each, slice(n + 1)) for each in views for n in range(len(each))]
    expected, followed = np.vstack([trained.score([prefix]) for prefix in prefixes]), []
    for each in views:
        advance = trained.follow()
        followed += [advance(part_of(each, [n])) for n in range(len(each))]
    assert trained.score(prefixes) == pytest.approx(expected)
    assert trained.score_steps(views) == pytest.approx(expected)
    assert np.array(followed) == pytest.approx(expected)
    assert softmax(trained.as_logits().score(prefixes), axis=1) == pytest.approx(expected)


@each_learner
def test_scores_depend_neither_on_the_numbering_nor_on_the_other_scored_episodes(learner, tmp_path):
    def scores(folder, name, others):
        scored = [*cases(rounds, [1, 1, 1], seed=1, name=name), *others]
        overrides = log(folder / "scored", scored), log(folder / "training", cases(rounds, [8] * 3, name=name), "train")
        recognizer = prepared(*overrides, *learner)
        return recognizer.scores([view([recognizer.context.vocabulary.index(name(n)) for n in (3, 5, 7, 2)])])

    strange = gr_runner.Trajectory(None, actions=[f"act {n}" for n in range(30)], goal="tea")
    renamed = scores(tmp_path / "renamed", lambda n: f"do {7 * n % 9}", [strange])
    assert np.array_equal(scores(tmp_path / "plain", "do {}".format, []), renamed)


@each_learner
@pytest.mark.parametrize("counts", [[1, 1, 0], [12, 1, 0]])
def test_a_goal_may_have_one_example_or_none(learner, counts, data, tmp_path):
    training = cases(lambda goal, rng: 3 * goal + rng.integers(3, size=10), counts)
    scores = prepared(data[0], log(tmp_path / "few", training, "train"), *learner).scores(
        [view([0, 1, 2, 1]), view([8])]
    )
    assert scores.sum(axis=1) == pytest.approx(1) and scores.min() > 0 and scores[0].argmax() == 0


def test_episodes_of_a_single_event_are_enough(tmp_path):
    scored = log(tmp_path / "scored", cases(lambda goal, rng: [goal] * 4, [1, 1, 1]))
    training = log(tmp_path / "training", cases(lambda goal, rng: [goal], [5, 5, 5]), "train")
    assert measured(scored, training, "recognizer=sequence", "observe.step_numbers=false")["accuracy/all"] == 1


@each_learner
def test_with_shuffled_labels_a_learner_scores_chance(learner, tmp_path):
    episodes = cases(baskets, [80] * 3)
    labels = np.random.default_rng(0).permutation(len(episodes))
    shuffled = [dataclasses.replace(each, goal=episodes[n].goal) for each, n in zip(episodes, labels, strict=True)]
    metrics = measured(log(tmp_path / "log", shuffled), *learner, "data.folds=2")
    assert metrics["accuracy/all"] == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.slow
def test_memory_follows_the_events_and_not_the_pairs_of_actions(tmp_path):
    """A dense table of pairs for each goal would take 20 GB."""
    rng = np.random.default_rng(0)
    episodes = [
        gr_runner.Trajectory(None, actions=rng.integers(5000, size=40), goal=f"goal {number % 100}")
        for number in range(400)
    ]
    recognition = plan(
        log(tmp_path / "a", episodes[:100]), log(tmp_path / "b", episodes[100:], "train"), "recognizer=sequence"
    ).recognition
    tracemalloc.start()
    recognition.prepare()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_a_learner_simulates_the_unnamed_actions_of_a_grid(name, run):
    result = run("env=minigrid_lava", "actor=planner", "observe.channels=[actions]", f"recognizer={name}")
    least = {"action_counts": 0.4, "lstm": 0.55, "sequence": 0.7}[name]  # Chance is a third.
    assert result.metrics["recognition/accuracy/prefix/100"] >= least


def test_without_discrete_actions_or_examples_the_fix_is_named(data, tmp_path):
    chosen = "recognizer=sequence"
    steering = [gr_runner.Trajectory(None, actions=np.full((3, 2), n / 2), goal=GOALS[n % 2]) for n in range(4)]
    assert "Add data.folds=5" in refusal(data[0], chosen)
    assert "states alone" in refusal(stored(tmp_path / "tracks", walks([2, 2])), "data.folds=2", chosen)
    for name in ("sequence", "action_counts"):
        refused = refusal(log(tmp_path / name, steering), "data.folds=2", f"recognizer={name}")
        assert f"recognizer={name} needs discrete actions" in refused


def test_on_a_log_every_other_built_in_is_refused_with_those_that_fit(data):
    built_in = {path.stem for path in (REPOSITORY / "conf/recognizer").glob("*.yaml")}
    for name in built_in - {*QUICK, "none", "answers", "command", "oracle"}:
        assert "fit as things are: sequence, action_counts, lstm." in refusal(*data, f"recognizer={name}")
    assert "add data.folds=5 or data.train: sequence, action_counts, lstm." in refusal(data[0], "recognizer=bayes")
