"""Lets the jobs of a sweep that run in one process share a built-in recognizer that is slow to prepare."""

import dataclasses
from pathlib import Path

from gr_runner.experiments.runs.plan import Plan
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import console
from gr_runner.tools.files import json_digest

_MOST_KEPT = 8
_kept: dict[str, PreparedRecognizer] = {}


def can_share(plan: Plan) -> bool:
    """A user's code and episodes to learn from are not part of the key, so jobs that have either do not share."""
    is_built_in = plan.settings.recognizer["_target_"].startswith("gr_runner.")
    return is_built_in and not plan.own_sources and plan.training is None and plan.settings.data.folds is None


def prepared_once(plan: RecognizerPlan, sweep: Path) -> PreparedRecognizer:
    """Prepares the recognizer, unless an earlier job of the sweep with the folder `sweep` had the same plan."""
    key = json_digest([str(sweep), str(plan.cache.folder), plan.as_json(), plan.max_attempts])
    if prepared := _kept.get(key):
        console.say("Recognizer: as another job of this sweep prepared it.")
        models = prepared.context.used_models
        models |= {name: dataclasses.replace(model, source="cache") for name, model in models.items()}
        return prepared
    prepared = plan.prepare()
    if isinstance(prepared.recognizer, AgentRecognizer):  # The others are quick, and may hold large distance fields.
        _kept[key] = prepared
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
    return prepared
