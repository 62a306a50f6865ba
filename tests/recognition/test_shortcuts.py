"""A subclass that changes the scores must not inherit its parent's faster ways to them."""

from gr_runner.recognition.costs.cost_difference import CostDifference
from gr_runner.recognition.costs.inverse_planning import InversePlanning
from gr_runner.recognition.shortcuts import find_shortcut


class Renamed(CostDifference):
    pass


class Rescored(CostDifference):
    def score(self, observations):
        return super().score(observations) ** 2


class RescoredWithSteps(Rescored):
    def score_steps(self, observations):
        return super().score_steps(observations) ** 2


def shortcuts_of(cls):
    names = ["score_steps", "stream_steps", "follow", "as_logits"]
    return [name for name in names if find_shortcut(cls.model_construct(), name)]


def test_shortcuts_are_inherited_only_while_the_scores_are():
    assert shortcuts_of(Renamed) == ["score_steps", "stream_steps", "follow", "as_logits"]
    assert shortcuts_of(InversePlanning) == ["score_steps", "stream_steps", "follow"]
    assert shortcuts_of(Rescored) == []
    assert shortcuts_of(RescoredWithSteps) == ["score_steps"]
