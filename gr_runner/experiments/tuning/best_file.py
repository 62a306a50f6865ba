"""Writes a search's best values as an experiment file, and works out the command that uses it."""

import dataclasses
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import GROUPS, key_of
from gr_runner.config.sections import section_of
from gr_runner.errors import UserError
from gr_runner.experiments.tuning.space import Params, as_overrides, is_under
from gr_runner.experiments.tuning.trial_configs import TrialConfigs
from gr_runner.tools.files import set_aside
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

_KEPT_ON_COMMAND_LINE = ("seed", "output_root", "tracking", "skip_finished", "pair")


def require_unedited(path: Path) -> None:
    """Refuse to replace a file that the user has edited. Call this before the trials, so that no work is wasted."""
    if not _tuned_files(path).unlisted([path.name]):
        _tuned_files(path).require_replaceable([path.name])


def _tuned_files(path: Path) -> WrittenFiles:
    return WrittenFiles(path.parent, "tune", "give your edited copy another name")


def write_best(path: Path, configs: TrialConfigs, values: Params, remark: str) -> list[str] | None:
    """Write `values` and the fixed overrides to `path`, which is `CONFIG_DIR/experiment/NAME.yaml`.

    Returns the overrides of a command that uses the file, or None if no such command gives the config that was tuned.
    """
    typed = [*configs.fixed, *as_overrides(values)]
    content, left_over = _content(configs, typed)
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    files = _tuned_files(path)
    set_aside(path.parent, files.unlisted([path.name]))  # A file of this name that `tune` has no record of writing.
    with files.replacing() as scratch:
        (scratch / path.name).write_text(f"# @package _global_\n# {remark}\n{text}", encoding="utf-8")

    composer = Composer.of(path.parents[1])
    wanted = configs.later_job(values).values
    # A pair or a Zoo recipe wins over a file but not over the command line, so all keys may have to be typed again.
    for further in (left_over, [override for override in typed if key_of(override) != "experiment"]):
        overrides = [f"experiment={path.stem}", *further]
        try:
            if dataclasses.replace(configs, composer=composer, fixed=overrides).later_job({}).values == wanted:
                return list(map(masked, overrides))
        except UserError:
            continue
    return None


def _content(configs: TrialConfigs, typed: list[str]) -> tuple[Json, list[str]]:
    """The experiment file's content, and the overrides that stay on the command line."""
    included: list[object] = []
    groups: list[object] = []
    values: Json = {}
    left_over = []
    parent_keys = {key_of(override).strip().rpartition(".")[0] for override in typed}
    for override in typed:
        rewritten = configs.composer.rewrite([override])[0]
        key, value = key_of(rewritten), OverridesParser.create().parse_overrides([rewritten])[0].value()
        if key == "experiment" and not rewritten.startswith("~"):
            included += [value] if value else []
        elif key in GROUPS and not rewritten.startswith("~"):
            groups.append({f"override /{key}": value})
        elif rewritten.startswith("++") and not is_under(key, _KEPT_ON_COMMAND_LINE) and key not in parent_keys:
            section, name = section_of(values, key)
            section[name] = value
        else:
            left_over.append(override)
    return {"defaults": [*included, *groups, "_self_"], **values}, left_over
