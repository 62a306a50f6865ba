"""Finds the settings that a job inherits from `data.path`, and passes their classes through the trust gate."""

import re
from pathlib import Path

from gr_runner.config.composing.composer import Composer
from gr_runner.config.inheriting import Origin
from gr_runner.config.job import JobConfig
from gr_runner.config.literals import brief
from gr_runner.data.readers.sources import reader_for
from gr_runner.errors import ConfigError, UserError, blaming
from gr_runner.storage.migrations.environments import lacks_env_class
from gr_runner.storage.provenance.listed_files import scores_answer_file
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.trust.commands import remember_command
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.named_code import Named, named_code
from gr_runner.storage.trust.own_paths import remember, remember_modules
from gr_runner.types import Json

_BUILT_SECTIONS = ("env", "rollout", "noise", "algorithm", "observe", "assume", "recognizer")
_OPTION = re.compile(r"\w[\w -]*([./]\w[\w -]*)*")
"""The name of a file in a config folder, which does not lead out of that folder."""


class Origins:
    """Serves one job, and remembers which classes it inherited, since those do not become the user's own."""

    def __init__(self, composer: Composer) -> None:
        self._gate = Gate(composer.config_dir, composer.trusts_code)
        self._inherited: list[Named] = []

    def of(self, values: Json, stated: set[str]) -> Origin:
        with blaming("data.path"):
            defaults = reader_for(Path(values["data"]["path"])).defaults(values)
            inherited, env_option = defaults.values, defaults.env_option
            if lacks_env_class(inherited) and not _OPTION.fullmatch(str(env_option)):
                raise UserError(
                    f"{defaults.folder.path} names the environment {env_option!r}, which is no option under env."
                )
            observe = inherited["observe"]  # A stored mode that the user has left out is not built.
            uses_jobs_modes = {"observe", "observe.modes"} & stated or "modes" not in observe
            modes = (values["observe"] if uses_jobs_modes else observe)["modes"]
            own_modes = {name: mode for name, mode in observe["own_modes"].items() if name in modes}
            used = built_sections(inherited)
            used |= {"observe": {"own_modes": own_modes}, "environment": defaults.environment}
            config_dirs = self._gate.admit(defaults.folder, used)
        if scores_answer_file(values["recognizer"]):
            _require_same_problem(values["assume"], stated, defaults.folder.path)
        self._inherited = list(named_code(used))
        return Origin(inherited, env_option, config_dirs[0] if config_dirs else None)

    def remember_own_code(self, job: JobConfig) -> None:
        """Notes the job's folders, modules and command as the user's own, so its results open without --trust-code."""
        if job.config_dir is not None:
            remember(Path(job.config_dir))
        if uri := job.values["tracking"]["uri"]:
            remember(str(uri))
        remember_command(job.values["recognizer"])
        inherited = {named.name for named in self._inherited}
        used = job.values if job.values["data"]["path"] is None else built_sections(job.values)
        remember_modules(named for named in named_code(used) if named.name not in inherited)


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
