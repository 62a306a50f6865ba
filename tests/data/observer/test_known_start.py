"""`observe.known_start` adds step 0 to every view, and changes nothing else."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plan, refusal
from walks import stored, track

from gr_runner.config.observing import ObserveSettings
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.evaluation.outside.materials import write_materials
from gr_runner.evaluation.outside.questions import question_ids, questions_of
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.types import Trajectory

KNOWN = "observe.known_start=true"


class Last:
    def select(self, episode, count, rng):
        return range(len(episode) - count, len(episode))


@given(st.integers(1, 40), st.integers(0, 2000), st.booleans())
def test_scored_and_training_views_gain_step_0_alone(length, seed, step_numbers):
    settings = {
        "fractions": [0.1, 0.5, 1],
        "steps": [2],
        "modes": ["prefix", "subset", "window", "last"],
        "own_modes": {"last": {"_target_": f"{__name__}.Last"}},
        "channels": ["states", "actions"],
        "sensor_noise": 0.1,
        "step_numbers": step_numbers,
    }
    plain, known = (Observer(ObserveSettings(**settings, known_start=each), seed, []) for each in (False, True))
    episode = Trajectory(np.arange(length + 1.0)[:, None], actions=np.arange(length), goal=1)
    whole = plain.full_view(episode, FalseReadings([]))

    def steps_of(observer):
        for_training = observer.random_steps(whole, np.random.default_rng(seed))
        return [for_training, *(selection.steps for selection in observer.selections(episode))]

    for before, after in zip(steps_of(plain), steps_of(known), strict=True):
        assert after.tolist() == sorted({0, *before}) and after.dtype == before.dtype
        view = known.cut(known.full_view(episode, FalseReadings([])), after)
        assert np.array_equal(view.states, whole.states[after]) and np.array_equal(view.actions, after)


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """Each walker gets most of the way in its first step and then waits, so a later window shows no direction."""
    goals = {"left": (-9.0, 0.0), "right": (9.0, 0.0)}
    episodes = [track([(0, y), *[(goal[0] * 0.8, y)] * 19], goal) for goal in goals.values() for y in range(3)]
    views = ["observe.modes=[prefix,window]", "observe.fractions=[0.1]", "recognizer=cost_difference"]
    return [stored(tmp_path_factory.mktemp("waiting") / "data", episodes, goals), *views]


def test_an_unchanged_recognizer_gains_on_windows_and_scores_prefixes_as_before(waiting):
    before, after = (answer_problems(p.recognition, p.problems)[0] for p in (plan(*waiting), plan(*waiting, KNOWN)))
    queries = before.problem.queries
    is_late = queries.last_steps > 1
    assert is_late.any() and np.array_equal(before.scores[~is_late], after.scores[~is_late])
    assert (before.scores[is_late] == 0.5).all() and np.array_equal(after.scores.argmax(axis=1), queries.truth)


def test_questions_hold_the_start_and_say_so_under_new_ids(waiting, tmp_path):
    (plain,), (known,) = plan(*waiting).problems, plan(*waiting, KNOWN).problems
    assert {question["positions"][0][0] for _, question in questions_of(known)} == {0}
    assert set(question_ids(plain)).isdisjoint(question_ids(known))
    for problem, expected in ((plain, None), (known, True)):
        write_materials(problem, tmp_path)
        assert json.loads((tmp_path / "problem.json").read_text()).get("known_start") is expected


@pytest.mark.parametrize(("recognizer", "warns"), [("inverse_planning", True), ("cost_difference", False)])
def test_a_recognizer_that_reads_the_first_action_is_warned_of_a_hidden_gap(recognizer, warns):
    checked = plan("env=minigrid_lava", f"recognizer={recognizer}", KNOWN, "observe.step_numbers=false")
    assert any("hides the gap" in warning for warning in checked.warnings) == warns


def test_it_is_refused_where_there_is_no_state_to_add(waiting):
    assert "shows no states" in refusal("env=minigrid_lava", "observe.channels=[actions]", KNOWN)
    assert "no state to add" in refusal(waiting[0], "observe.modes=[given]", "observe.fractions=[1]", KNOWN)
