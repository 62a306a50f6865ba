"""What made a result, beside its settings: the software, the user's code, and the files, models and data that it read.

A finished run keeps this in its summary, as `made_by`. `skip_finished` compares it with what is on disk, and the report
compares it between runs.
"""

import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from gr_runner.storage.provenance import opened_files
from gr_runner.storage.provenance.named_files import NamedFiles
from gr_runner.storage.provenance.own_sources import Source, own_sources, top_level_modules
from gr_runner.storage.user_code import is_outside_libraries
from gr_runner.tools.versions import LEARNING_PACKAGES, code_version, files_of_module, versions_of
from gr_runner.types import Goal, Json, goal_label

Digests = dict[str, dict[str, str]]
"""For each part of a run, the digest or version of each thing that went into it, by name."""

SOFTWARE = "software"
SECTIONS_OF_PART = {
    "env": ("env", "rollout"),
    "actor": ("actor",),
    "algorithm": ("algorithm", "train"),
    "noise": ("noise",),
    "observe": ("observe",),
    "recognizer": ("recognizer", "assume"),
}
"""The parts that can run code of the user's, with the sections of the config that name it."""
MODEL_PARTS = ("model.path", "train.init_from", "guidance.inverse_model")
EPISODE_PARTS = ("env", "actor", "algorithm", "noise", *MODEL_PARTS)
"""The parts that decide which episodes a run records."""

OUR_MODULES = ("gr_runner", *(name.replace("-", "_") for name in LEARNING_PACKAGES))


@dataclass
class Identity:
    """Everything that one run depends on, apart from its settings."""

    given: Digests
    """What is known before the run starts."""
    sources: dict[str, list[Source]]
    named_files: dict[str, NamedFiles]
    read_elsewhere: Digests = field(default_factory=dict)
    """Files that another job read for this one, when it trained a cached model or recorded shared episodes."""

    @classmethod
    def of(cls, config: Json, parts: Iterable[str], inputs: Digests) -> "Identity":
        """`parts` are those whose code runs. `inputs` holds all else that is known: software, models and data."""
        given, sources, named_files = dict(inputs), {}, {}
        for part in parts:
            settings = [config[section] for section in SECTIONS_OF_PART[part]]
            sources[part] = own_sources(settings)
            code = {source.name: source.digest for source in sources[part]}
            code |= _installed_code(top_level_modules(settings, sources[part]), inputs[SOFTWARE])
            # Stored episodes may have been made by another version of a module than the one that runs now.
            earlier = given.get(part, {})
            given[part] = earlier | {name: _both_versions(earlier.get(name), now) for name, now in code.items()}
            named_files[part] = NamedFiles(_settings_for_own_code(config, part, has_code=bool(code)), sources[part])
        return cls({part: digests for part, digests in given.items() if digests}, sources, named_files)

    def add_reads(self, opened: Digests) -> None:
        for part, digests in opened.items():
            self.read_elsewhere.setdefault(part, {}).update(digests)

    def opened(self) -> Digests:
        """The files that the user's code has read so far."""
        opened = {}
        for part, sources in self.sources.items():
            named = self.named_files[part].digests()
            opened[part] = self.read_elsewhere.get(part, {}) | named | opened_files.files_read_by(sources)
        return {part: digests for part, digests in opened.items() if digests}

    def made_by(self) -> Json:
        return {"given": self.given, "opened": self.opened()}

    def changed_files(self, opened: Digests) -> list[str]:
        """The names of the files in `opened` whose content on disk has changed."""
        env = self.sources["env"]  # A training's files may lie beside the environment's code.
        now = {part: opened_files.as_they_are_now(names, self.sources[part] + env) for part, names in opened.items()}
        return differences(opened, now)

    def would_repeat(self, made_by: Json | None) -> bool:
        """Whether the code and files are still those of a finished run that has these settings."""
        return made_by is not None and made_by["given"] == self.given and not self.changed_files(made_by["opened"])


def differences(one: Digests, other: Digests) -> list[str]:
    """The names of the things that went into both of two runs, and were not the same."""
    shared = [(name, its, other[part]) for part, its in one.items() if part in other for name in its]
    return sorted({name for name, its, others in shared if others.get(name, its[name]) != its[name]})


def models_by_goal(keys: Mapping[Goal, str]) -> dict[str, str]:
    """Names loaded models by their goals and not by their paths, so that moving one changes nothing."""
    if len(set(keys.values())) == 1:
        return {"the model": next(iter(keys.values()))}
    return {f"the model for {goal_label(goal)}": key for goal, key in keys.items()}


def _both_versions(earlier: str | None, now: str) -> str:
    return now if earlier in (None, now) else f"{earlier}, then {now}"


def _installed_code(modules: Iterable[str], software: Collection[str]) -> dict[str, str]:
    """The versions of the modules that are installed packages, apart from those that every run records."""
    versions: dict[str, str] = {}
    for module in sorted(set(modules) - sys.stdlib_module_names - {*OUR_MODULES, "__main__"}):
        places = files_of_module(module)
        if places and module.replace("_", "-") not in software:
            # The source of an editable package is the user's own, and is followed import by import.
            versions |= versions_of([module]) if is_outside_libraries(places[0]) else {module: code_version(module)}
    return versions


def _settings_for_own_code(config: Json, part: str, has_code: bool) -> object:
    """The settings that may name a file for the user's code to read. Maps and models have digests of their own."""
    if part == "env":
        envs = filter(None, (config["env"], config["rollout"]["env"]))
        return [[env.get("kwargs"), env.get("wrappers")] for env in envs]
    return config[part] if has_code else None
