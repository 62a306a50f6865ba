"""The classes that have moved since a release named them as a `_target_`, in stored files and in users' configs."""

from collections.abc import Mapping
from typing import Any

MOVED_MODULES = {
    "gr_runner.rollout.noise": "gr_runner.actors.noise",
    "gr_runner.recognition.bayes": "gr_runner.recognition.policies.bayes",
    "gr_runner.recognition.draco": "gr_runner.recognition.policies.draco",
    "gr_runner.recognition.graml": "gr_runner.recognition.policies.graml",
    "gr_runner.recognition.graql": "gr_runner.recognition.policies.graql",
    "gr_runner.recognition.lstm": "gr_runner.recognition.supervised.lstm",
    "gr_runner.recognition.neighbours": "gr_runner.recognition.supervised.neighbours",
}
"""The current name of each module, by its original name."""


def with_current_targets(content: Any) -> Any:
    """A copy of nested dicts and lists, in which each `_target_` names the module that holds the class today."""
    return _with_renamed_targets(content, MOVED_MODULES)


def with_original_targets(content: Any) -> Any:
    """The reverse of `with_current_targets`, for digests that must not change when a class moves."""
    return _with_renamed_targets(content, {current: original for original, current in MOVED_MODULES.items()})


def _with_renamed_targets(content: Any, modules: Mapping[str, str]) -> Any:
    if isinstance(content, list):
        return [_with_renamed_targets(item, modules) for item in content]
    if not isinstance(content, dict):
        return content
    renamed = {key: _with_renamed_targets(value, modules) for key, value in content.items()}
    for before, after in modules.items():
        if str(renamed.get("_target_")).startswith((f"{before}.", f"{before}:")):
            renamed["_target_"] = after + renamed["_target_"].removeprefix(before)
    return renamed
