"""Successive jobs of a sweep that tell a recognizer exactly the same, in one process, prepare it only once.

This spares the simulated episodes and the fitting when many actors are scored under one `recognizer.seed`.
"""

import copy
import dataclasses
from pathlib import Path

from gr_runner.config.base import locate
from gr_runner.experiments.runs.plan import Plan
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import console
from gr_runner.tools.files import json_digest

_latest: dict[tuple[Path, str], PreparedRecognizer] = {}
"""At most one recognizer, under its sweep's folder and its key."""


def preparation_key(job: Plan, plan: RecognizerPlan) -> str | None:
    """A digest of all that the prepared recognizer depends on, or None if it is not to be shared.

    The digest covers neither the user's code nor episodes to learn from, and only the built-in recognizers are known
    to stay unchanged while they score. Those that cannot simulate are quick to prepare.
    """
    setup, target = plan.setup, job.settings.recognizer["_target_"]
    has_examples = setup.training is not None or setup.other_folds is not None
    if has_examples or job.own_sources or not (target.startswith("gr_runner.") and setup.facts.domain.is_built_in()):
        return None
    if not issubclass(locate(target, "recognizer._target_"), AgentRecognizer):
        return None
    told = copy.deepcopy(plan.as_json())
    del told["recognizer"]["agent"]["train"]["seed"]  # It follows the actor's, and `recognizer.seed` replaces it.
    return json_digest([told, plan.max_attempts, [spec.key for spec in job.recognizer_specs], str(plan.cache.folder)])


def prepared_once(job: Plan, sweep: Path, plan: RecognizerPlan) -> PreparedRecognizer:
    """`sweep` is a folder that no other sweep has. A shared recognizer keeps the times of its preparation."""
    key = preparation_key(job, plan)
    if key and (prepared := _latest.get((sweep, key))):
        console.say("Recognizer: prepared by an earlier job of this sweep.")
        models = prepared.context.used_models
        models |= {name: dataclasses.replace(model, source="cache") for name, model in models.items()}
        return prepared
    _latest.clear()
    prepared = plan.prepare()
    if key:
        _latest[sweep, key] = prepared
    return prepared
