"""Where a report's runs came from: the experiment's name, its commands, dates, versions and shared settings."""

import contextlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from gr_runner.config.composing.overrides import key_of, masked_override
from gr_runner.config.sections import AGENT_SECTIONS
from gr_runner.errors import shortened
from gr_runner.report.loading.runs import NO_VALUE, StoredRun, short_key
from gr_runner.storage.sweep_index import SWEEP_FILE, SweepIndex
from gr_runner.tools.secrets import masked

_MAIN_KEYS = ("env.name", "env.id", "env.task", "actor.name", "recognizer.name")
_MOST_COMMANDS, _MOST_NAMES = 10, 3
_LONGEST_SETTING = 200


class Origin(NamedTuple):
    name: str
    main_settings: list[str]
    """The environment, task, actor and recognizer as `key=value`, where all runs share them."""
    commands: list[str]
    dates: str
    versions: dict[str, str]
    settings: dict[str, str]
    """All the settings that are the same in every run."""


def origin_of(paths: Sequence[Path], runs: Sequence[StoredRun], name: str | None) -> Origin:
    sweeps = [path for path in paths if (path / SWEEP_FILE).is_file()]
    folders = dict.fromkeys(run.directory.parent for run in runs)
    sweeps += [folder for folder in folders if not sweeps and len(runs) > 1 and (folder / SWEEP_FILE).is_file()]
    names = [sweep_title(sweep) for sweep in sweeps]
    names = names or ([runs[0].summary.name] if len(runs) == 1 else [path.name for path in paths])
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    settings = _shared_settings(runs)
    main_settings = [f"{short_key(key)}={settings[key]}" for key in _MAIN_KEYS if settings.get(key, "none") != "none"]
    title = name or "; ".join(names[:_MOST_NAMES]) + more
    return Origin(title, main_settings, _commands(sweeps, runs), _dates(runs), _versions(runs), settings)


def sweep_title(folder: Path) -> str:
    """The sweep's own name, or `Sweep of KEYS` if it has none."""
    index = SweepIndex.read(folder)
    name = index.name.removeprefix("sweep: ")
    return f"Sweep of {name}" if name == ", ".join(index.swept) else name


def _shared_settings(runs: Sequence[StoredRun]) -> dict[str, str]:
    unused = ("env.tasks.", *(AGENT_SECTIONS if all(run.actor_id is None for run in runs) else ()))
    first = runs[0]
    return {
        key: shortened(first.text(key), _LONGEST_SETTING)
        for key, value in first.config.items()
        if first.text(key) != NO_VALUE
        and not key.startswith(unused)
        and all(run.config.get(key) == value for run in runs)
    }


def _commands(sweeps: Sequence[Path], runs: Sequence[StoredRun]) -> list[str]:
    """The command of each sweep, and those of the first few runs that are in no sweep."""
    commands, covered = [], set()
    for sweep in sweeps:
        with contextlib.suppress(OSError, yaml.YAMLError, LookupError, TypeError):
            typed = yaml.safe_load((sweep / "multirun.yaml").read_bytes())["hydra"]["overrides"]
            jobs = {job.directory for job in SweepIndex.read(sweep).jobs}
            config_dir = next((run.record.get("config_dir") for run in runs if run.directory in jobs), None)
            commands.append(_command(["-m", *typed["task"], *typed["hydra"]], config_dir))
            covered |= jobs
    alone = [run for run in runs if run.directory not in covered]
    commands += [_command(run.record["overrides"], run.record.get("config_dir")) for run in alone[:_MOST_COMMANDS]]
    return commands + [f"# and {len(alone) - _MOST_COMMANDS} more runs"] * (len(alone) > _MOST_COMMANDS)


def _command(overrides: Sequence[str], config_dir: str | None) -> str:
    """The command as it was typed: without the `++` and the quotes that were added for Hydra, and without secrets."""
    shown = [text for text in overrides if key_of(text) not in ("tracking.uri", "hydra.mode")]
    kept = [masked_override(text.removeprefix("++")) for text in shown]
    kept = [re.sub(r"(?<=[=,])'([A-Za-z_/][\w./-]*)'(?=,|$)", r"\1", text) for text in kept]
    return masked(shlex.join(["gr-runner", *(["--config-dir", config_dir] if config_dir else []), *kept]))


def _dates(runs: Sequence[StoredRun]) -> str:
    times = sorted(run.started[:16].replace("T", " ") for run in runs if run.started)
    return " to ".join(dict.fromkeys([times[0], times[-1]])) + " UTC" if times else "not recorded"


def _versions(runs: Sequence[StoredRun]) -> dict[str, str]:
    found: dict[str, dict[str, None]] = {}
    for run in runs:
        ours = run.record["gr_runner"]
        commit = ours.get("commit", "")[:10] + " with changes" * (ours.get("dirty") == "true")
        for name, version in {**run.record["versions"], "gr-runner's commit": commit}.items():
            if version:
                found.setdefault(name, {})[version] = None
    return {name: ", ".join(versions) for name, versions in found.items()}
