"""The metrics that `data.judgements` adds to a run, and the sentences that explain them wherever they are shown."""

import math
from collections.abc import Mapping

JUDGEMENTS_KEY = "data.judgements"
CORRELATION = "recognition/human_correlation/all"
AGREEMENT = "recognition/human_agreement/all"
ACCURACY = "recognition/human_accuracy/all"
JUDGED_ACCURACY = "recognition/judged_accuracy/all"
"""The recognizer's accuracy on the queries that people judged."""
JUDGED_QUERIES = "recognition/judged_queries"
PEOPLE = "recognition/people"
"""Absent if the file names no people, and so holds mean judgements."""
MEAN_COLUMN = "human."
"""Starts the name of each goal's column of people's mean probabilities, in the table of queries."""

COLUMN_TITLES = ("accuracy on judged queries", "correlation with people", "agreement among people", "judged queries")


def with_ends(metric: str) -> list[str]:
    """The names of an accuracy and of the two ends of its interval."""
    return [metric.replace("accuracy", f"accuracy{end}") for end in ("", "_low", "_high")]


def value_and_ends(metrics: Mapping[str, float], metric: str) -> tuple[float, float, float]:
    value, low, high = (metrics.get(name, math.nan) for name in with_ends(metric))
    return value, low, high


def label_of_people(metrics: Mapping[str, float]) -> str:
    if PEOPLE not in metrics:
        return "people's mean"
    return "1 person" if metrics[PEOPLE] == 1 else f"{metrics[PEOPLE]:,.0f} people"


def explain_terms(*runs: Mapping[str, float]) -> str:
    """Defines the terms that the metrics of these runs need."""
    sentences = [
        "Judged queries are those that people answered. Correlation with people is Pearson's r between a method's "
        "probabilities and people's mean ones."
    ]
    if any(AGREEMENT in metrics for metrics in runs):
        sentences.append(
            "Agreement is that r between each person and the mean of the others, so a method that reaches it is as "
            "close to people as one of them is."
        )
    if any(metrics.get(PEOPLE, 0) > 1 for metrics in runs):
        sentences.append(
            "People's accuracy is the mean of their own credits, not a vote. Its 95% interval allows for other people "
            "and other episodes."
        )
    if any(PEOPLE not in metrics for metrics in runs):
        sentences.append(
            "The accuracy of people's mean is that of its likeliest goal, which tends to beat a single person's. "
            "Its interval does not allow for other people."
        )
    return " ".join(sentences)
