"""Prefixes by steps, the best three and committing at a threshold, against brute force."""

import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import plan, queries_of, refusal, summary
from walks import stored, track, walks

import gr_runner
from gr_runner.cli.main import main
from gr_runner.config.views import STEPS_MODE
from gr_runner.evaluation.evaluation import Evaluation, view_warnings
from gr_runner.evaluation.outside.base import answer_from_outside
from gr_runner.evaluation.outside.people import PeopleComparison
from gr_runner.evaluation.outside.questions import candidate_names, question_ids
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.evaluation.stepwise import CURVE_THRESHOLDS
from gr_runner.report.loading.collecting import collect

GOALS = {name: (float(number), 100.0) for number, name in enumerate("abcde")}
PLACES = list(GOALS.values())


def weights_at(position):
    """Small whole numbers, so that goals often tie and probabilities often equal a threshold."""
    return np.random.default_rng(int(position[0])).choice([1, 1, 2, 5, 36], len(PLACES))


class ByLastPosition:
    gives_probabilities = True

    def learn_domain(self, context, goals):
        pass

    def adapt(self, context, goals):
        self.columns = [PLACES.index(goal) for goal in goals]

    def at(self, positions):
        weights = np.array([weights_at(position)[self.columns] for position in positions])
        return weights / weights.sum(axis=1, keepdims=True)

    def score(self, observations):
        return self.at([view.states[-1] for view in observations])


class AlongEpisodes(ByLastPosition):
    def score_steps(self, observations):
        return self.at([position for view in observations for position in view.states])


def random_episodes(seed):
    """Some change their goal, and some hold a goal that is none of their candidates."""
    rng = np.random.default_rng(seed)
    for _ in range(20):
        length, (first, second) = rng.integers(1, 7), rng.integers(len(PLACES), size=2)
        change = rng.integers(2 * length)
        held = [PLACES[first if step < change else second] for step in range(length)]
        candidates = [PLACES[index] for index in rng.permutation(len(PLACES))[: rng.integers(3, 6)]]
        yield track(rng.integers(2000, size=(length, 2)), step_goals=held, candidates=candidates)


def evaluated_with(recognizer, *overrides):
    checked = plan("recognizer=nearest_goal", *overrides)
    return Evaluation(
        answer_problems(dataclasses.replace(checked.recognition, recognizer=recognizer), checked.problems)
    )


def among_best(scores, truth, places):
    """Tries every way to break the ties."""
    orders = [sorted(order, key=lambda goal: -scores[goal]) for order in itertools.permutations(scores)]
    return np.mean([truth in order[:places] for order in orders])


def judged_steps(episode):
    """For each step: the best probability, the credit and the credit for the best three. None if it is not judged."""
    for position, goal in zip(episode.states[:-1], episode.step_goals, strict=False):
        weights = {each: weights_at(position)[PLACES.index(each)] for each in episode.candidates}
        best = max(weights.values()) / sum(weights.values())
        yield (best, among_best(weights, goal, 1), among_best(weights, goal, 3)) if goal in weights else None


@pytest.mark.parametrize(
    ("seed", "recognizer", "more"),
    [(0, ByLastPosition(), []), (1, AlongEpisodes(), []), (2, AlongEpisodes(), ["data.folds=2"])],
)
def test_the_metrics_equal_brute_force(tmp_path, seed, recognizer, more):
    episodes = list(random_episodes(seed))
    data, commit_at = stored(tmp_path / "data", episodes, GOALS), [0.9, 0.25, 0.75][seed]
    keys = ["observe.steps=[1,3,50]", "observe.modes=[prefix]", "observe.fractions=[0.5]", *more]
    evaluation = evaluated_with(recognizer, data, f"observe.commit_at={commit_at}", *keys)
    metrics, judged = evaluation.metrics(), [list(judged_steps(episode)) for episode in episodes]

    counts = {f"steps/{count}": [min(count, len(steps)) for steps in judged] for count in (1, 3, 50)}
    counts |= {suffix: [max(1, len(steps) // 2) for steps in judged] for suffix in ("prefix/50", "partial", "all")}
    for suffix, seen in counts.items():
        rows = [(*steps[n - 1][1:], n, n == 1) for steps, n in zip(judged, seen, strict=True) if steps[n - 1]]
        found = [metrics[f"recognition/{name}/{suffix}"] for name in ("accuracy", "top_3", "steps_seen", "single_step")]
        assert found == pytest.approx(np.mean(rows, axis=0))

    whole = [steps for steps in judged if all(steps)]
    assert 0 < len(whole) < len(judged)
    for threshold in (*CURVE_THRESHOLDS, commit_at):
        reached = [
            [(step[1], number / len(steps)) for number, step in enumerate(steps, 1) if step[0] >= threshold]
            for steps in whole
        ]
        firsts = [each[0] for each in reached if each]
        expected = {"rate": len(firsts) / len(whole)}
        expected |= dict(zip(("accuracy", "share_seen"), np.mean(firsts, axis=0), strict=True)) if firsts else {}
        assert evaluation.commits[threshold] == pytest.approx(expected)
    assert {name: metrics[f"recognition/commit/{name}"] for name in expected} == pytest.approx(expected)


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from([0, 0.3, 1, -np.inf, np.nan]), max_size=4), st.sampled_from([0, 0.3, -np.inf]))
def test_the_best_three_share_ties(others, true_score):
    row = [true_score, *others]
    scored = ScoredQueries(np.array([row, row]), np.array([0, 0]), failures=np.array([False, True]))
    candidates = {goal: score for goal, score in enumerate(row) if not np.isnan(score)}
    assert scored.top_3.tolist() == pytest.approx([among_best(candidates, 0, 3), 0])


def test_views_by_steps_change_no_other_metric(tmp_path):
    data = stored(tmp_path / "data", random_episodes(3), GOALS)
    plain, more = (
        {name: value for name, value in metrics.items() if "/steps/" not in name and "seconds" not in name}
        for keys in ([], ["observe.steps=[1,2]"])
        for metrics in [evaluated_with(AlongEpisodes(), data, *keys).metrics()]
    )
    assert plain == more and "recognition/calibration_error" in plain


def test_commit_at_changes_no_question_and_nothing_that_the_recognizer_is_told(tmp_path):
    data = stored(tmp_path / "data", walks([1, 1, 1]))
    one, other = (plan(data, "recognizer=nearest_goal", f"observe.commit_at={at}") for at in (0.9, 0.6))
    assert question_ids(one.problems[0]) == question_ids(other.problems[0])
    assert one.recognition.as_json() == other.recognition.as_json()
    assert one.recognition.context().observe == other.recognition.context().observe


def test_people_have_their_own_best_three_and_views_by_steps_stay_out_of_their_metrics(tmp_path):
    data = stored(tmp_path / "data", [track([(0, 0), (1, 1)], PLACES[0], candidates=PLACES[:4])], GOALS)
    keys = [data, "observe.modes=[prefix]", "observe.fractions=[1]", "observe.steps=1"]
    (problem,) = plan(*keys, "recognizer=nearest_goal").problems
    (whole, first_step), (right, wrong, *_) = question_ids(problem), candidate_names(problem)
    rows = [(whole, right, "ann"), (whole, wrong, "bo"), (first_step, wrong, "ann")]
    pd.DataFrame(rows, columns=["id", "goal", "person"]).to_csv(file := tmp_path / "answers.csv", index=False)
    checked = plan(*keys, "recognizer=answers", f"recognizer.path={file}", f"data.judgements={file}")
    answers = answer_from_outside(checked.outside_method, checked.recognition, checked.problems, tmp_path)
    evaluation = Evaluation(answers)
    # After one wrong goal, the three other candidates share two places.
    assert evaluation.queries.top_3.tolist() == pytest.approx([(1 + 2 / 3) / 2, 2 / 3])
    people = PeopleComparison(evaluation, checked.judgements.of(checked.problems))
    assert people.metrics["recognition/human_accuracy/all"] == 0.5 and "observe.steps" in people.warnings[0]
    assert people.columns["human_credit"].tolist() == [0.5, 0]


def test_single_steps_and_whole_tracks_are_warned_of(tmp_path):
    data = stored(tmp_path / "data", walks([1, 1, 1]))  # From 12 to 16 steps.
    keys = [data, "recognizer=nearest_goal", "observe.modes=[prefix]", "observe.fractions=[0.1,0.5]"]
    checked = plan(*keys, "observe.steps=[1,11,16]")
    evaluation = Evaluation(answer_problems(checked.recognition, checked.problems))
    single, whole = view_warnings(evaluation, has_inferred_labels=True, chose_fractions=True)
    assert "a single step in prefix/10, as" in single and whole.startswith("3 of the views of observe.steps")
    assert list(view_warnings(evaluation, has_inferred_labels=False, chose_fractions=True)) == [single]
    assert list(view_warnings(evaluation, has_inferred_labels=True, chose_fractions=False)) == [whole]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("observe.steps=[0]", "observe.steps"),
        ("observe.steps=[-1]", "observe.steps"),
        ("observe.steps=[0.5]", "observe.steps"),
        ("observe.steps=[2,2]", "holds a value twice"),
        ("observe.fractions=[]", "both empty"),
        ("observe.modes=[steps]", "observe.steps=[1,5,10]"),
        ("observe.modes=[given] observe.fractions=[1] observe.steps=2", "and no observe.steps"),
        ("observe.commit_at=90", "write 0.9"),
    ],
)
def test_bad_values_are_refused(keys, message):
    assert message in refusal("env=minigrid_lava", *keys.split())


def test_a_report_reads_sizes_as_they_were_typed(run, tmp_path):
    keys = ["recognizer=nearest_goal", "observe.modes=prefix", "observe.fractions=1/2", "observe.steps=2"]
    (stored_run,), _ = collect([run(stored(tmp_path / "data", walks([1, 1, 1])), *keys).directory], jobs_only=False)
    assert stored_run.views[:2] == [("prefix", 0.5), (STEPS_MODE, 2)]


class LastSteps:
    def select(self, episode, count, rng):
        return np.arange(len(episode) - count, len(episode))


def test_a_mode_of_ones_own_may_be_named_steps_except_beside_observe_steps(run, tmp_path):
    keys = [stored(tmp_path / "data", walks([1, 1, 1])), "recognizer=nearest_goal", "observe.fractions=[0.5,1]"]
    keys += ["observe.modes=[prefix,steps]", f"observe.own_modes.steps._target_={__name__}.LastSteps"]
    assert "another name" in refusal(*keys, "observe.steps=[2]")
    result = run(*keys)
    queries = queries_of(result)
    assert "step_limit" not in queries and queries["fraction"].tolist() == [0.5, 1] * 6
    assert result.metrics["recognition/accuracy/steps/50"] == 1
    assert result.metrics["recognition/accuracy/all"] == pytest.approx(queries["credit"].mean())
    assert {each.fraction for each in gr_runner.load_dataset(result.directory).queries("steps")} == {0.5, 1}
    assert main(["report", str(result.directory), "--out", str(tmp_path / "report")]) == 0
    rows = pd.read_csv(tmp_path / "report/recognition.csv")
    assert rows.loc[rows["mode"] == "steps", "fraction"].tolist() == [0.5, 1]


def test_a_run_of_views_by_steps_alone_is_stored_shown_exported_and_reproduced(run, tmp_path, capsys):
    room = ["env=map", "env.map='S....\n.....\n.....'", "env.goals=[[4,0],[4,2],[0,2]]", "rollout.episodes=2"]
    result = run(*room, "recognizer=inverse_planning", "observe.fractions=[]", "observe.steps=[1,500]")
    folder, queries = result.directory, queries_of(result)
    assert queries["fraction"].isna().all() and queries["step_limit"].tolist() == [1, 500] * 6
    assert queries["steps_seen"].equals(queries[["step_limit", "episode_length"]].min(axis=1))
    assert result.metrics["recognition/accuracy/all"] == pytest.approx(queries["credit"].mean())
    assert not any("partial" in name for name in result.metrics) and summary(folder)["warnings"] == []
    curve = json.loads((folder / "recognition/results.json").read_text())["commit_curve"]
    assert [each["rate"] for each in curve if each["threshold"] == 0.9] == [result.metrics["recognition/commit/rate"]]
    assert (folder / "figures/commit.png").is_file() and "500 steps" in "".join(capsys.readouterr())

    data = gr_runner.load_dataset(folder)
    assert [len(view) for view in data.observations(steps=500)] == [len(episode) for episode in data]
    assert {(each.mode, each.fraction, each.step_limit) for each in data.queries(steps=1)} == {("steps", None, 1)}
    assert {each.mode for each in data.observed(fractions=[1]).queries(fraction=1)} == {"prefix", "subset"}
    assert main(["show", str(folder), "--view", "steps/500", "--out", str(tmp_path / "view.png")]) == 0
    assert main(["export", str(folder), "--format", "csv", "--out", str(tmp_path / "csv")]) == 0
    assert pd.read_csv(tmp_path / "csv/observations.csv")["step_limit"].tolist() == [1, 500] * 6
    assert main(["reproduce", str(folder)]) == 0
