"""The clues that `sequence` weighs. Each predicts a step's action from the goal and from one kind of condition.

A clue about order is smoothed toward a simpler one, its fallback. Its evidence is the log of the ratio between their
probabilities. Where order does not help to predict held-out actions, the fallback prevails and the evidence vanishes.
"""

from typing import NamedTuple

import numpy as np

from gr_runner.recognition.events.action_counts import naive_bayes, unconditional
from gr_runner.recognition.events.base import MEMORY
from gr_runner.recognition.events.tables import CountTable, Estimate, Evidence, Occurrences
from gr_runner.recognition.supervised.actions import NONE, ActionSteps

_STAGES_PER_DOUBLING = 2  # Step numbers are grouped into stages, which grow longer as the episode goes on.
_MOST_EARLIER_PAIRS = 1_000_000  # Beyond about this many, only some of each step's earlier actions are counted.

Conditions = dict[str, np.ndarray]


class Clue(NamedTuple):
    condition: str  # A key of `conditions_of`, under which the evidence is looked up.
    evidence: Evidence
    usual_weight: float  # What served best over many kinds of log. It holds until held-out episodes tell otherwise.

    def summed(self, conditions: Conditions, actions: np.ndarray, lengths: np.ndarray, fold: int = -1) -> np.ndarray:
        """Like `Evidence.summed`. Several conditions of one step are averaged, so that all clues have one scale."""
        own = conditions[self.condition]
        return self.evidence.summed(own, actions, lengths, fold) / own.shape[1]


class LastActionClue(Clue):
    """Counts only a view's last action, since an actor's later actions may tell its goal better than its first ones."""

    def summed(self, conditions: Conditions, actions: np.ndarray, lengths: np.ndarray, fold: int = -1) -> np.ndarray:
        """Each step takes back the evidence of the step before it, so a view's sum is the evidence of its last."""
        before = conditions["earlier"][:, :1]
        taken_back = self.evidence.summed(np.where(before == NONE, NONE, 0), before[:, 0], lengths, fold)
        return super().summed(conditions, actions, lengths, fold) - taken_back


def conditions_of(steps: ActionSteps, action_count: int) -> Conditions:
    """For each kind of condition, a row for each step. NONE marks the steps to which that kind does not apply."""
    lags, numbers = np.arange(1, MEMORY + 1), steps.steps[:, None]
    rows = np.maximum(np.arange(len(numbers))[:, None] - lags, 0)
    earlier = np.where(lags <= steps.places[:, None], steps.actions[rows], NONE)
    last, second_last = earlier[:, :1], earlier[:, 1:2]
    distance, second_distance = (numbers - steps.steps[rows[:, :2]]).T[..., None]
    previous = np.where(distance == 1, last, NONE)
    previous[numbers == 0] = action_count  # The start of an episode counts as one more action.
    two_in_a_row = (second_last != NONE) & (second_distance == 2)
    return {
        "always": unconditional(steps),
        "previous step unobserved": np.where(previous == NONE, 0, NONE),
        "differs from the last": np.where(last != steps.actions[:, None], 0, NONE),
        "stage": (_STAGES_PER_DOUBLING * np.log2(numbers + 1)).astype(np.int64),
        "previous": previous,
        "previous two": np.where(two_in_a_row, second_last * action_count + last, NONE),
        "second last": second_last,  # Its counts are looked up under "before a gap of one".
        "before a gap of one": np.where(distance == 2, last, NONE),
        "before any gap": np.where(distance > 1, last, NONE),
        "earlier": earlier,
    }


def learn_clues(whole: ActionSteps, seen_whole: Occurrences, steps: ActionSteps, seen: Occurrences) -> list[Clue]:
    """Learns how often actions occur from the `whole` episodes, and their order from `steps`.

    `steps` are those episodes too, and where step numbers are hidden also views of them, numbered without gaps.
    `seen_whole` and `seen` have the goal and the fold of each of their steps.
    """
    conditions = conditions_of(steps, seen.action_count)
    actions = CountTable(unconditional(whole), seen_whole)
    overall = actions.pooled(actions.uniform())
    by_goal = actions.estimate(overall)

    def beyond_counts(table: CountTable) -> Estimate:
        """What the condition adds to knowing how often each action occurs toward the goal."""
        return table.estimate(by_goal.probabilities[table.cells_in(actions)])

    def beyond_pooled_goals(table: CountTable) -> Evidence:
        """What the goal adds to knowing how often each action follows the condition, toward any goal."""
        return table.estimate(table.pooled(overall[table.cells_in(actions)])).evidence

    def counted(condition: str) -> CountTable:
        return CountTable(conditions[condition], seen)

    any_earlier = beyond_counts(CountTable(_thinned(conditions["earlier"]), seen)).evidence
    pairs, triples = counted("previous"), counted("previous two")
    bigrams = beyond_counts(pairs)
    trigrams = triples.estimate(bigrams.probabilities[triples.cells_in(pairs, modulus=seen.action_count)])
    counts = naive_bayes(actions, seen.action_count)
    return [
        Clue("always", counts, 0.5),
        Clue("always", by_goal.evidence, 0.15),
        Clue("previous step unobserved", by_goal.evidence, 0.25),
        Clue("differs from the last", beyond_pooled_goals(counted("differs from the last")), 0.2),
        Clue("stage", beyond_counts(counted("stage")).evidence, 0.35),
        Clue("previous", bigrams.evidence, 0.35),
        Clue("previous", beyond_pooled_goals(pairs), 0.3),
        Clue("previous two", trigrams.evidence, 0.4),
        Clue("before a gap of one", beyond_counts(counted("second last")).evidence, 0.45),
        Clue("before any gap", any_earlier, 0.2),
        Clue("earlier", any_earlier, 0.15),
        LastActionClue("always", counts, 0.0),
    ]


def _thinned(earlier: np.ndarray) -> np.ndarray:
    """To bound memory, keeps every nth of a step's earlier actions. The offset rotates, so all lags are sampled."""
    stride = min(1 + earlier.size // _MOST_EARLIER_PAIRS, MEMORY)
    return np.where((np.arange(len(earlier))[:, None] + np.arange(MEMORY)) % stride == 0, earlier, NONE)
