"""Problems that come from no dataset, and problems on named actions and goals."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from support import plan, refusal
from walks import evaluated

import gr_runner
from gr_runner.data.observer.observer import Selection
from gr_runner.data.view_cache import ViewCache
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.problem import EpisodeQueries, Problem, Queries
from gr_runner.evaluation.scoring import answer_problems

SPELLING = ["recognizer.name=spelling", f"recognizer._target_={__name__}.Spelling"]
CASES = {"tea": "tae", "coffee": "off", "1": "11"}


class Spelling:
    """Scores a goal by how many of the actions' names are letters of it. It checks that numbers and names agree."""

    def learn_domain(self, context, goals):
        self.vocabulary = context.vocabulary
        assert context.action_space.n == len(self.vocabulary)
        for example in context.training or ():
            self.check(example.observation)

    def check(self, view):
        known = view.actions < len(self.vocabulary)
        assert [self.vocabulary[number] for number in view.actions[known]] == list(np.array(view.action_names)[known])

    def adapt(self, context, goals):
        self.goals = goals

    def score(self, observations):
        for view in observations:
            self.check(view)
        return [[sum(name in goal for name in view.action_names) for goal in self.goals] for view in observations]


def log(folder, cases=CASES):
    episodes = [gr_runner.Trajectory(None, actions=list(letters), goal=goal) for goal, letters in cases.items()]
    return gr_runner.write_dataset(folder, episodes)


def test_problems_with_candidates_of_their_own_are_joined_in_the_order_of_their_episodes(tmp_path):
    checked = plan(f"data.path={log(tmp_path / 'log').folder}", *SPELLING, "observe.channels=[actions]")
    setup = checked.recognition.setup
    views = [gr_runner.Observation(None, np.array([n]), np.arange(1), None, setup.vocabulary) for n in range(6)]
    assert [view.action_names[0] for view in views] == list("1aefot")
    cache = ViewCache(checked.observer, views.__getitem__)

    def problem(candidates, goal_by_episode):
        whole = [Selection("prefix", 1.0, np.arange(1))]
        episodes = [EpisodeQueries(number, 1, [(0, goal)], whole) for number, goal in goal_by_episode.items()]
        own = dataclasses.replace(setup, facts=dataclasses.replace(setup.facts, goals=candidates))
        return Problem(own, lambda: Queries(episodes, cache, candidates, None))

    problems = [problem(["tea", "coffee"], {2: "tea", 5: "tea"}), problem(["1", "juice", "tea"], {0: "1", 1: "juice"})]
    evaluation = Evaluation(answer_problems(checked.recognition, problems))
    assert evaluation.goals == ["tea", "coffee", "1", "juice"]
    nan = np.nan
    expected = [[0, nan, 1, 0], [1, nan, 0, 0], [1, 1, nan, nan], [1, 0, nan, nan]]
    np.testing.assert_array_equal(evaluation.scored.scores, expected)
    assert evaluation.scored.credit.tolist() == [1, 0, 0.5, 1]
    metrics = evaluation.metrics()
    assert metrics["recognition/accuracy/all"] == metrics["recognition/ranked_first/all"] == 2.5 / 4
    assert metrics["recognition/chance"] == pytest.approx((1 / 2 + 1 / 3) / 2)


def test_a_dataset_numbers_its_actions_and_goals_by_their_sorted_names(tmp_path):
    data, backwards = log(tmp_path / "one"), log(tmp_path / "other", dict(reversed(CASES.items())))
    assert data.vocabulary == backwards.vocabulary == tuple("1aefot")
    assert data.goals == backwards.goals == ["1", "coffee", "tea"]
    assert [episode.action_names for episode in data] == [tuple(letters) for letters in CASES.values()]
    assert data.observations("prefix", 1.0)[0].action_names == ("t", "a", "e")
    assert log(tmp_path / "renamed", {**CASES, "1": "00"}).digest != data.digest


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"actions": [0, 1], "goal": "tea"}, "Name all, or none"),
        ({"actions": ["a"], "goal": 3}, "Name all, or none"),
        ({"actions": ["a", "b"], "goal": "tea", "times": [2, 1]}, "times must rise"),
    ],
)
def test_episodes_that_do_not_agree_are_refused(other, expected, tmp_path):
    episodes = [gr_runner.Trajectory(None, actions=["a", "b"], goal="tea", times=[5, 5])]
    with pytest.raises(gr_runner.UserError, match=expected):
        gr_runner.write_dataset(
            tmp_path / "log", [*episodes, gr_runner.Trajectory(None, **{"times": [0] * len(other["actions"])} | other)]
        )
    assert not (tmp_path / "log").exists()


def test_episodes_to_learn_from_are_numbered_like_those_to_score(tmp_path):
    scored, training = log(tmp_path / "scored"), log(tmp_path / "training", {"tea": "bzt", "coffee": "cc"})
    overrides = [f"data.path={scored.folder}", f"data.train={training.folder}", *SPELLING]
    context = plan(*overrides).recognition.context()
    assert context.vocabulary == tuple("1aefotbcz")
    assert [example.observation.actions.tolist() for example in context.training] == [[6, 8, 5], [7, 7]]
    assert evaluated(*overrides, "assume.goals=[1,TEA]").goals == ["1", "tea"]

    numbers = gr_runner.write_dataset(tmp_path / "numbers", [gr_runner.Trajectory(None, actions=[0, 4], goal="tea")])
    assert "only one has names" in refusal(f"data.path={scored.folder}", f"data.train={numbers.folder}", *SPELLING)


def test_the_goals_of_a_log_to_learn_from_are_candidates_unless_a_case_has_its_own(tmp_path):
    cases = [gr_runner.Trajectory(None, actions=["t"], goal="tea", candidates=own) for own in (None, ["tea"])]
    scored, training = gr_runner.write_dataset(tmp_path / "scored", cases), log(tmp_path / "training")
    overrides = [f"data.path={scored.folder}", f"data.train={training.folder}", *SPELLING]
    (problem,) = plan(*overrides).problems
    assert problem.setup.candidates.goals == gr_runner.load_recognizer(overrides).goals == ["tea", "1", "coffee"]
    assert problem.queries.allowed(np.arange(2)).tolist() == [[True, True, True], [True, False, False]]

    other = log(tmp_path / "other", {"soup": "s", "stew": "w"})
    assert "no episode toward any" in refusal(f"data.path={other.folder}", *overrides[1:])


def test_a_trajectory_takes_the_columns_of_a_case_in_a_data_frame():
    events = pd.DataFrame({"action": ["pour", "boil"], "time": [0.0, 3.0]}, index=[7, 8])
    case = gr_runner.Trajectory(None, actions=events["action"], times=events["time"], goal="tea")
    assert case.action_names == ("pour", "boil") and case.times.tolist() == [0, 3, 3]
    with pytest.raises(ValueError, match="a list of actions"):
        gr_runner.Trajectory(None, actions="boil", goal="tea")


def test_online_a_numeral_is_not_taken_for_the_number_of_another_action(tmp_path):
    data = log(tmp_path / "log", {"1": "1", "2": "2"})
    recognizer = gr_runner.load_recognizer([f"data.path={data.folder}", *SPELLING])
    with pytest.raises(gr_runner.UserError, match="as text: '1'"):
        recognizer.update(action=1)
    assert recognizer.update(action="1").argmax() == 0


def test_online_an_action_goes_by_its_name_and_a_new_name_is_passed_on(tmp_path):
    data = log(tmp_path / "log", {"tea": ["te", "x"], "coffee": ["of", "x"]})
    fresh = gr_runner.load_recognizer([f"data.path={data.folder}", *SPELLING])
    fresh.save(tmp_path / "saved")
    for recognizer in (fresh, gr_runner.load_recognizer(tmp_path / "saved", trust_code=True)):
        assert recognizer.goals == ["coffee", "tea"]
        assert recognizer.update(None, "never seen").tolist() == [0.5, 0.5]
        assert recognizer.update(None, " TE").argmax() == 1
        recognizer.update(None, "ff")
        assert recognizer.update(None, "fee").argmax() == 0
