"""`sequence`: weighs several clues from the counts and the order of actions, as far as each helps on held-out episodes.

`clues.py` lists the clues. Their weights minimise the log loss on held-out views, which also calibrates the method.

    logits = log prior + scale × Σ weight × a clue's evidence / (the view's length) ** damping

The damping allows for steps that tell much the same as each other. Each number has a prior around its usual value,
which decides where few episodes are held out. The scale's prior is exponential, and the others are Gaussian. So if no
clue helps on those episodes, the scale falls and the weights keep their ratios.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from gr_runner.recognition.context import Context
from gr_runner.recognition.events.base import ActionLearner
from gr_runner.recognition.events.clues import Clue, conditions_of, learn_clues
from gr_runner.recognition.events.tables import Occurrences
from gr_runner.recognition.supervised.actions import ActionSteps
from gr_runner.recognition.supervised.learner import TrainingSet
from gr_runner.tools import seeding
from gr_runner.types import Observation

_TUNING_VIEWS = 4000  # About this many held-out views choose the weights, however many episodes there are.
_MOST_VIEWS_PER_EPISODE = 8
_MOST_COUNTED_STEPS = 1_000_000  # Each fold has its own counts of all steps, so a large log gets fewer folds.

_USUAL_SCALE = 0.75  # Of a view of the typical length.
_UNFITTED_SCALE = 0.2  # Far lower, since episodes of which none can be held out are very few.
_LOG_SCALE_BOUNDS = (-8, 3)
_USUAL_DAMPING = 0.15
_WEIGHT_PRECISION, _DAMPING_PRECISION = 3.0, 10.0  # A precision is 1 / the prior's variance.
_FEW_EPISODES = 20  # With fewer, leaving one out changes the counts so much that it misleads, so the prior tightens.
_RANDOM_EPISODES = 1.5  # The loss adds this many episodes with random goals, so that luck does not bring certainty.


class SequenceRecognizer(ActionLearner):
    _clues: list[Clue]
    _weights: np.ndarray

    def fit(self, context: Context, training: TrainingSet, held_out: list[np.ndarray]) -> None:
        rng, (folds, last_fold) = seeding.stream(self.seed, "sequence"), _needed_folds(training, held_out)

        def cut(episodes: np.ndarray) -> tuple[list[Observation], np.ndarray]:
            """Views of these episodes, as the observer cuts them, and the episode of each."""
            episodes = np.repeat(episodes, np.clip(_TUNING_VIEWS // len(episodes), 1, _MOST_VIEWS_PER_EPISODE))
            return [context.random_view(training.episodes[episode], rng) for episode in episodes], episodes

        def counted(views: list[Observation], episodes: np.ndarray) -> tuple[ActionSteps, Occurrences]:
            steps = self._known_actions.steps(views)
            of_step, sizes = np.repeat(episodes, steps.counts), (len(self._known_actions), training.goal_count)
            return steps, Occurrences(steps.actions, training.labels[of_step], folds[of_step], *sizes, last_fold + 1)

        everyone = np.arange(len(folds))
        whole = for_order = counted(training.episodes, everyone)
        if not context.observe.step_numbers:  # Gaps cannot be seen, so order is learned from views that have some too.
            views, episodes = cut(everyone)
            for_order = counted(training.episodes + views, np.append(everyone, episodes))
        with threadpool_limits(1):  # Rounding may depend on the number of threads.
            self._clues = learn_clues(*whole, *for_order)
            self._weights = np.array([clue.usual_weight for clue in self._clues]) * _UNFITTED_SCALE
            self._damping = _USUAL_DAMPING
            if last_fold:
                chosen = rng.permutation(np.flatnonzero(folds != last_fold))[:_TUNING_VIEWS]
                views, episodes = cut(chosen)
                evidence, lengths = self._held_out_evidence(views, folds[episodes], whole[1])
                self._fit_weights(evidence, lengths, training.labels[episodes], len(chosen))

    def _held_out_evidence(
        self, views: list[Observation], folds: np.ndarray, seen: Occurrences
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns (clues, views, goals), each view judged without its fold, and the number of steps that were used."""
        evidence, lengths = np.zeros((len(self._clues), len(views), seen.goal_count)), np.zeros(len(views))
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            steps = self._known_actions.steps([views[row] for row in rows])
            steps = steps.where(np.isin(steps.actions, seen.actions[seen.folds != fold]))
            conditions, lengths[rows] = conditions_of(steps, seen.action_count), steps.counts
            evidence[:, rows] = [clue.summed(conditions, steps.actions, steps.counts, fold) for clue in self._clues]
        return evidence, lengths

    def _fit_weights(self, evidence: np.ndarray, lengths: np.ndarray, labels: np.ndarray, episodes: int) -> None:
        """The scale is multiplied into the weights. The views of one episode are so alike that they count as one."""
        usual, prior = np.append([clue.usual_weight for clue in self._clues], _USUAL_DAMPING), self._prior
        weight_precision = _WEIGHT_PRECISION * (1 + (_FEW_EPISODES / episodes) ** 2)
        precisions = np.append(np.full(len(self._clues), weight_precision), _DAMPING_PRECISION)
        log_lengths = np.log(np.maximum(lengths, 1))
        typical, per_view = log_lengths.mean(), episodes / len(labels)
        targets = episodes * np.eye(len(prior))[labels] + _RANDOM_EPISODES * prior
        targets /= targets.sum(axis=1, keepdims=True)

        def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            """`numbers` are the weights, the damping, and the log of the scale over its usual value."""
            weights, (damping, log_scale), offsets = numbers[:-2], numbers[-2:], numbers[:-1] - usual
            scales = _USUAL_SCALE * np.exp(log_scale + damping * (typical - log_lengths))[:, None]
            weighed = scales * np.tensordot(weights, evidence, 1)
            log_posterior = log_softmax(np.log(prior) + weighed, axis=1)
            penalty = precisions @ offsets**2 / 2 + np.exp(log_scale) - log_scale

            errors = per_view * (np.exp(log_posterior) - targets)
            by_weights, by_log_scale = np.tensordot(evidence, errors * scales, 2), (errors * weighed).sum(axis=1)
            gradient = np.append(by_weights, [by_log_scale @ (typical - log_lengths), by_log_scale.sum()])
            gradient += np.append(precisions * offsets, np.exp(log_scale) - 1)
            return penalty - per_view * (targets * log_posterior).sum(), gradient

        bounds = [*[(0, None)] * len(self._clues), (0, 1), _LOG_SCALE_BOUNDS]
        best = minimize(loss_and_gradient, np.append(usual, 0), jac=True, method="L-BFGS-B", bounds=bounds).x
        weights, (damping, log_scale) = best[:-2], best[-2:]
        self._weights, self._damping = weights * _USUAL_SCALE * np.exp(log_scale + damping * typical), float(damping)

    def evidence(self, steps: ActionSteps, lengths: np.ndarray) -> np.ndarray:
        conditions, total = conditions_of(steps, len(self._known_actions)), np.zeros((len(lengths), len(self._prior)))
        for clue, weight in zip(self._clues, self._weights, strict=True):
            total += weight * clue.summed(conditions, steps.actions, lengths)
        return total


def _needed_folds(training: TrainingSet, held_out: list[np.ndarray]) -> tuple[np.ndarray, int]:
    """Takes folds until enough episodes are held out. Returns each episode's fold, and the fold of those left over."""
    needed: list[np.ndarray] = []
    step_count = sum(map(len, training.episodes))
    for is_held in held_out:
        if is_held.any() and np.sum(needed) < _TUNING_VIEWS and len(needed) * step_count < _MOST_COUNTED_STEPS:
            needed.append(is_held)
    return np.argmax([*needed, np.ones_like(held_out[0])], axis=0), len(needed)
