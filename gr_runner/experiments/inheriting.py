"""A run on stored episodes inherits the settings that made them: the environment, the actor and the noise."""

import re
from pathlib import Path

from omegaconf import DictConfig, open_dict

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import GROUPS
from gr_runner.config.literals import brief
from gr_runner.config.sections import RECORDING_KEYS, escape_interpolations, flatten, is_under, merged
from gr_runner.data.readers.sources import reader_for
from gr_runner.errors import ConfigError, UserError, blaming
from gr_runner.experiments.named_options import option_values, plain_values
from gr_runner.storage.migrations.environments import lacks_env_class, with_env_class
from gr_runner.storage.provenance.listed_files import scores_answer_file
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.named_code import named_code
from gr_runner.tools import secrets
from gr_runner.types import Json

_BUILT_SECTIONS = ("env", "rollout", "noise", "algorithm", "observe", "assume", "recognizer")
_OPTION = re.compile(r"\w[\w -]*([./]\w[\w -]*)*")
"""The name of a file in a config folder, which does not lead out of that folder."""
_FIXES = {
    "noise": "To change what the recognizer expects, use assume.noise.",
    "env.goals": "To change the candidates, use assume.goals.",
    "env.task": "To change the candidates, use assume.goals.",
    "train": "For the recognizer's own agents, use recognizer.agent.train.KEY or recognizer.seed.",
    "algorithm": "For the recognizer's own agents, use recognizer.agent.algorithm or recognizer.agent.params.KEY.",
}


class Origin:
    """What is known of how the episodes in `data.path` were made. Making one passes its classes through the trust gate.

    `own` holds the job's values before it inherits any, and `stated` the keys to which the user gave a value.
    """

    def __init__(self, composer: Composer, config: DictConfig, own: Json, stated: set[str]) -> None:
        self._own, self._stated = own, stated
        with blaming("data.path"):
            defaults = reader_for(Path(own["data"]["path"])).defaults(own)
            self.values, folder, option = defaults.values, defaults.folder, defaults.env_option
            if lacks_env_class(self.values) and not _OPTION.fullmatch(str(option)):
                raise UserError(f"{folder.path} names the environment {option!r}, which is no option under env.")
            modes = self._kept_observe(self.values)["own_modes"]
            used = built_sections(self.values) | {"observe": {"own_modes": modes}, "environment": defaults.environment}
            config_dirs = Gate(composer.config_dir, composer.trusts_code).admit(folder, used)
        if scores_answer_file(own["recognizer"]):
            _require_same_problem(own["assume"], stated, folder.path)
        self.classes = {named.name for named in named_code(used)}
        """The names of the inherited classes, which do not become the user's own."""
        self.composer = composer.also_searching(config_dirs[0] if config_dirs else None)
        self.env_option: str = option or (config.hydra.runtime.choices["env"] if "env" in stated else "none")

    def inherited_by(self, config: DictConfig) -> Json:
        """Puts the origin's values into the job's `config`, and returns all of that config's values.

        A stated seed or key of `observe` is kept. Any other stated key must agree with the origin.
        """
        own, stored = self._own, secrets.concealed(self.values, replaces=False)
        stored = with_env_class(stored, lambda: option_values(self.composer, "env", self.env_option))
        if stored.get("env") is None and self.env_option == "none":
            stored["env"] = option_values(self.composer, "env", "none")
        _refuse_conflicts(own, stored, self._stated)
        observe = self._kept_observe(stored)
        observe["own_modes"] = merged(observe["own_modes"], own["observe"]["own_modes"])
        with open_dict(config):
            for key in RECORDING_KEYS:
                if key in stored:
                    config[key] = escape_interpolations(stored[key])
            if "seed" not in self._stated:
                config.seed = stored["seed"]
            config.observe = escape_interpolations(own["observe"] | observe)
        return {**plain_values(config), "data": own["data"]}

    def _kept_observe(self, stored: Json) -> Json:
        """The stored keys of `observe` that the user did not state, with the stored modes that the job still uses."""
        observe = stored["observe"]
        kept = {key: value for key, value in observe.items() if not {"observe", f"observe.{key}"} & self._stated}
        modes = kept.get("modes", self._own["observe"]["modes"])
        return kept | {"own_modes": {name: mode for name, mode in observe["own_modes"].items() if name in modes}}


def _refuse_conflicts(own: Json, stored: Json, stated: set[str]) -> None:
    given, known = flatten(own), flatten(stored)
    for key in sorted(stated):
        section = key.partition(".")[0]
        if section not in RECORDING_KEYS or (section == "env" and "env" not in stored):
            continue
        for leaf in [f"{key}.name"] if key in GROUPS else [k for k in given if is_under(k, [key])]:
            if leaf not in known or known[leaf] != given[leaf]:
                made = f"These episodes were made with {known[leaf]!r}." if leaf in known else "No episodes are made."
                fix = _FIXES.get(key) or _FIXES.get(section) or "Leave it out."
                raise ConfigError(f"{key}={given[leaf]!r} has no effect with data.path. {made} {fix}")


def _require_same_problem(assume: Json, stated: set[str], run: Path) -> None:
    """A run's questions have its candidates and its prior. No id tells them, and `data.path` inherits neither."""
    recorded = read_record(run)["config"]["assume"] if (run / RECORD_FILE).is_file() else assume
    for name in ("goals", "prior"):
        if recorded[name] != assume[name] and not {"assume", f"assume.{name}"} & stated:
            raise ConfigError(
                f"The questions of {run} have assume.{name}={brief(recorded[name])}, which data.path does not inherit. "
                f"Set assume.{name}, or use `gr-runner score`, which takes the run's keys."
            )


def built_sections(config: Json) -> Json:
    """The sections whose classes a run on stored episodes imports. The others only describe the original actor."""
    return {name: config[name] for name in _BUILT_SECTIONS if name in config}
