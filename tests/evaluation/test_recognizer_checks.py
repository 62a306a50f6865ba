"""What every run checks of its recognizer, and that sound recognizers pass."""

import numpy as np
import pytest
from scipy.special import softmax
from support import plugin
from walks import PLACES, evaluated, measured, stored, track, walks

import gr_runner
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.recognition.policies.base import Prefixes, Steps
from gr_runner.recognition.prepared import require_probabilities
from gr_runner.types import Observation, part_of


class LooksAhead(NearestGoal):
    steps_ahead = 1000

    def score_steps(self, observations):
        ahead = [part_of(view, np.minimum(view.steps + self.steps_ahead, len(view) - 1)) for view in observations]
        return super().score_steps(ahead)


class LooksOneStepAhead(LooksAhead):
    steps_ahead = 1


class LooksAheadNearTheEnd(NearestGoal):
    def score_steps(self, observations):
        scores = [self.nearness(view.states) for view in observations]
        for each in scores:
            each[int(0.8 * len(each)) :] = each[-1]
        return np.concatenate(scores)


class Noisy(NearestGoal):
    rng = np.random.default_rng(0)

    def nearness(self, states):
        scores = super().nearness(states)
        return scores + self.rng.normal(0, 0.3, scores.shape)


class NoisyAndLooksAhead(Noisy, LooksAhead):
    pass


class ReseedsInEachCall(Noisy):
    @property
    def rng(self):
        return np.random.default_rng(0)


class SeldomGuesses(Noisy):
    def nearness(self, states):
        scores = NearestGoal.nearness(self, states)
        return np.where(self.rng.random((len(scores), 1)) < 0.1, self.rng.random(scores.shape), scores)


class SumsInFloat32(NearestGoal):
    def score(self, observations):
        return np.array([self.nearness(view.states).astype(np.float32).T.copy().sum(axis=1) for view in observations])

    def score_steps(self, observations):
        return np.concatenate([self.nearness(view.states).astype(np.float32).cumsum(axis=0) for view in observations])


class RulesOut(NearestGoal):
    def nearness(self, states):
        scores = super().nearness(states)
        return np.where(scores < -12, -np.inf, scores)


class BrokenSteps(NearestGoal):
    def score_steps(self, observations):
        raise ZeroDivisionError


class Unnormalised(NearestGoal):
    gives_probabilities = True

    def nearness(self, states):
        return 2 * softmax(super().nearness(states), axis=1)


class SwitchesOff(NearestGoal):
    check_fit = models = open_set_doubt = score_steps = None


def named(kind):
    return ["recognizer.name=mine", f"recognizer._target_={__name__}.{kind.__name__}"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("walks") / "data", walks([4, 4, 4], steps=40))


@pytest.mark.parametrize("kind", [LooksAhead, LooksOneStepAhead, LooksAheadNearTheEnd, NoisyAndLooksAhead])
def test_step_scores_that_look_ahead_are_refused(data, kind):
    with pytest.raises(gr_runner.UserError, match="must not depend on later steps"):
        evaluated(data, *named(kind))


@pytest.mark.parametrize("kind", [Noisy, ReseedsInEachCall, SeldomGuesses, SumsInFloat32, RulesOut])
def test_chance_rounding_and_infinite_scores_are_not_taken_for_looking_ahead(data, kind):
    assert 0 < measured(data, *named(kind))["ranked_first/all"] < 1


def test_an_optional_method_that_is_none_counts_as_absent(data):
    assert "open_set_auroc/all" in measured(data, *named(SwitchesOff), "assume.goals=[door,desk]")


def test_an_exception_on_a_prefix_stops_the_run_with_its_traceback(data):
    with pytest.raises(IndexError, match="views of any length"):
        evaluated(data, *plugin("NeedsTwoSteps"))
    with pytest.raises(ZeroDivisionError):
        evaluated(data, *named(BrokenSteps))


@pytest.mark.parametrize("prior", ["uniform", "[2,1,1]"])
def test_scores_that_claim_to_be_probabilities_must_be(data, prior):
    overrides = [data, *named(Unnormalised), f"assume.prior={prior}"]
    with pytest.raises(gr_runner.UserError, match="sums to 2"):
        evaluated(*overrides)
    with pytest.raises(gr_runner.UserError, match="sums to 2"):
        gr_runner.load_recognizer(overrides).update([0, 0])


def test_candidates_are_told_apart_however_far_a_ruled_out_goal_leads(tmp_path):
    door, desk, lift = places = [(1000 * x, 1000 * y) for x, y in PLACES.values()]
    episode = track(np.linspace((0, 0), door, 5), desk, candidates=[desk, lift])
    data = stored(tmp_path / "data", [episode], dict(zip(PLACES, places, strict=True)))
    metrics = measured(data, "recognizer=cost_difference", "observe.fractions=[0.5,1]")
    assert (metrics["accuracy/all"], metrics["ranked_first/all"]) == (1, 4.5 / 5)

    online = gr_runner.load_recognizer([data, "recognizer=cost_difference", "assume.prior=[0,1,1]"])
    assert [online.update(point).tolist() for point in [(0, 0), door]] == [[0, 0.5, 0.5], [0, 1, 0]]


def test_prefixes_reduce_as_the_steps_of_each_prefix_do_also_without_states():
    rng = np.random.default_rng(0)
    views = [Observation(None, rng.integers(5, size=length), np.arange(length)) for length in (1, 9, 14)]
    each_prefix = Steps([part_of(view, slice(step + 1)) for view in views for step in range(len(view))])
    at_once, values = Prefixes(views), rng.random((2, 5))
    assert at_once.states is None and sorted(at_once.actions) == [0, 1, 2, 3, 4]
    for measure in (
        lambda steps: steps.mean(values),
        lambda steps: steps.recent_mean(values),
        lambda steps: steps.reduce(values, np.maximum),
        lambda steps: np.array([steps.at(0.75), steps.last, steps.elapsed]),
    ):
        assert measure(at_once) == pytest.approx(measure(each_prefix))


def test_rounded_probabilities_pass_and_others_do_not():
    require_probabilities(NearestGoal(), np.full((1, 6), 1 / 6).round(3))
    with pytest.raises(gr_runner.UserError, match=r"sums to 1\.05"):
        require_probabilities(NearestGoal(), np.full((1, 7), 0.15))
