"""`gr_runner.check_recognizer` finds each broken rule. The built-in methods pass it in `test_methods`."""

import numpy as np
import pytest
from support import EXAMPLES

import gr_runner
from gr_runner.recognition import base


class Sound:
    def learn_domain(self, context, goals):
        pass

    def adapt(self, context, goals):
        self.places = np.array(goals)

    def score(self, observations):
        last = np.array([view.states["achieved_goal"][-1] for view in observations])
        return self.spoil(-np.linalg.norm(last[:, None] - self.places, axis=-1), observations)

    def spoil(self, scores, observations):
        return scores


def spoiled(spoil=Sound.spoil, **members):
    return type("Spoiled", (Sound,), {"spoil": spoil, **members})()


def shifts_its_input(self, scores, observations):
    observations[0].states["achieved_goal"] += 1
    return scores


def sorts_the_goals(self, context, goals):
    self.places = np.array(sorted(goals))


def looks_ahead(self, observations):
    return np.repeat(self.score(observations), [len(view) for view in observations], axis=0)


def draws_unseeded(self, context, goals):
    self.places = np.array(goals) + np.random.default_rng().random()


@pytest.mark.parametrize(
    ("recognizer", "expected"),
    [
        (spoiled(lambda self, scores, views: scores.T), r"shape \(observations, goals\)"),
        (spoiled(lambda self, scores, views: scores * np.nan), "NaN"),
        (spoiled(lambda self, scores, views: scores + np.arange(len(views))[:, None]), "order of the views"),
        (spoiled(lambda self, scores, views: scores - scores.mean(axis=0)), "other views in the batch"),
        (spoiled(lambda self, scores, views: scores + np.random.default_rng().random()), "the second time"),
        (spoiled(lambda self, scores, views: scores + min(view.steps[1] for view in views)), "fails on views of 1 or"),
        (spoiled(shifts_its_input), "changes the views"),
        (spoiled(lambda self, scores, views: views[0].states.update(more=scores) or scores), "changes the views"),
        (spoiled(lambda self, scores, views: views.reverse() or scores), "changes the views"),
        (spoiled(learn_domain=lambda self, context, goals: goals.reverse()), "`learn_domain` changes the list of"),
        (spoiled(adapt=lambda self, context, goals: goals.clear()), "`adapt` changes the list of goals"),
        (spoiled(adapt=sorts_the_goals), "order of the goals"),
        (spoiled(adapt=draws_unseeded), "Prepared twice"),
        (spoiled(adapt=lambda self, context, goals: Sound.adapt(self, context, goals[::-1])), "order of the goals"),
        (spoiled(gives_probabilities=True), "sum to 1"),
        (spoiled(score_steps=looks_ahead), "`score_steps` differs"),
        (spoiled(follow=lambda self: lambda step: self.score([step])[0] + 1), "`follow` differs"),
    ],
)
def test_a_broken_rule_is_named(recognizer, expected):
    with pytest.raises(gr_runner.UserError, match=expected):
        gr_runner.check_recognizer(["env=puck"], EXAMPLES, recognizer)


def test_a_sound_recognizer_passes_on_a_walker_and_on_stored_episodes(feints):
    assert gr_runner.check_recognizer(["env=puck"], EXAMPLES, Sound()) is None
    assert gr_runner.check_recognizer([f"data.path={feints.directory}", "recognizer=heading"], EXAMPLES) is None


def test_the_names_that_the_docs_of_release_0_2_import_are_still_there():
    assert {"AgentRecognizer", "Context", "Goal", "Observation", "canonical"} <= set(vars(base))
