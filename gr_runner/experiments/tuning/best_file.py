"""The best values as an experiment file, and the command that uses it."""

import dataclasses
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from gr_runner.config.composer import Composer
from gr_runner.config.overrides import GROUPS, key_of
from gr_runner.config.sections import section_of
from gr_runner.errors import UserError
from gr_runner.experiments.tuning.space import Values, as_overrides, is_under
from gr_runner.experiments.tuning.trial_configs import Exam
from gr_runner.tools.files import set_aside
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

_OF_ONE_COMMAND = ("seed", "output_root", "tracking", "skip_finished", "pair")


def require_unedited(path: Path) -> None:
    """Before the trials, so that a search is not refused only after them."""
    if not _tuned_files(path).unlisted([path.name]):
        _tuned_files(path).require_replaceable([path.name])


def _tuned_files(path: Path) -> WrittenFiles:
    return WrittenFiles(path.parent, "tune", "give your edited copy another name")


def write_best(path: Path, exam: Exam, values: Values, remark: str) -> list[str] | None:
    """`path` is `CONFIG_DIR/experiment/NAME.yaml`. Returns the overrides of the command that uses it.

    Returns None if that command would not give the very config that typing everything gives.
    """
    typed = [*exam.fixed, *as_overrides(values)]
    content, inexpressible = _content(exam, typed)
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    files = _tuned_files(path)
    set_aside(path.parent, files.unlisted([path.name]))  # Release 0.2 kept no list of the files that it wrote.
    with files.replacing() as scratch:
        (scratch / path.name).write_text(f"# @package _global_\n# {remark}\n{text}", encoding="utf-8")

    composer = Composer.of(path.parents[1])
    wanted = exam.ordinary_job(values).values
    # A few keys mean more when typed than in a file, such as those that outrank a pair's or a Zoo recipe's.
    for further in (inexpressible, [override for override in typed if key_of(override) != "experiment"]):
        overrides = [f"experiment={path.stem}", *further]
        try:
            if dataclasses.replace(exam, composer=composer, fixed=overrides).ordinary_job({}).values == wanted:
                return list(map(masked, overrides))
        except UserError:
            continue
    return None


def _content(exam: Exam, typed: list[str]) -> tuple[Json, list[str]]:
    """Also returns the overrides that stay on the command line."""
    included: list[object] = []
    groups: list[object] = []
    values: Json = {}
    inexpressible = []
    names_below = {key_of(override).strip().rpartition(".")[0] for override in typed}
    for override in typed:
        rewritten = exam.composer.rewrite([override])[0]
        key, value = key_of(rewritten), OverridesParser.create().parse_overrides([rewritten])[0].value()
        if key == "experiment" and not rewritten.startswith("~"):
            included += [value] if value else []
        elif key in GROUPS and not rewritten.startswith("~"):
            groups.append({f"override /{key}": value})
        elif rewritten.startswith("++") and not is_under(key, _OF_ONE_COMMAND) and key not in names_below:
            section, name = section_of(values, key)
            section[name] = value
        else:
            inexpressible.append(override)
    return {"defaults": [*included, *groups, "_self_"], **values}, inexpressible
