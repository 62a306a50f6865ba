"""Writes a search's best values as an experiment file, and works out the command that uses it."""

import contextlib
import dataclasses
from dataclasses import dataclass
from pathlib import Path

import yaml

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import GROUPS, key_of, parsed_override
from gr_runner.config.composing.pairs import ONLY_FOR
from gr_runner.config.sections import AGENT_SECTIONS, is_under, section_of
from gr_runner.errors import UserError
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.tuning.conditions import Experiment, has_agent
from gr_runner.experiments.tuning.space import SEED_KEYS, Params, SearchSpace, as_overrides
from gr_runner.tools.files import set_aside
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

_KEPT_ON_COMMAND_LINE = ("seed", "output_root", "tracking", "skip_finished", "pair")


@dataclass(frozen=True)
class BestFile:
    path: Path
    """`CONFIG_DIR/experiment/NAME.yaml`."""
    composer: Composer
    space: SearchSpace
    experiment: Experiment

    def require_unedited(self) -> None:
        """Refuse to replace a file that the user has edited. Call this before the trials, so that none is wasted."""
        if not self._files.unlisted([self.path.name]):
            self._files.require_replaceable([self.path.name])

    def write(self, values: Params, remark: str) -> list[str] | None:
        """Returns the overrides of a command that uses the file, or None if none gives the jobs that were tuned."""
        fixed, best, method = self.experiment.fixed, as_overrides(values), self.experiment.method
        of_method = [*filter(self._is_of_method, fixed), *best] if method else []
        shared = [override for override in (*fixed, *best) if override not in of_method]
        content, left_over = _content(self.composer, shared)
        if of_method:
            own = {key_of(override): _value(override) for override in self.composer.rewrite(of_method)}
            content[ONLY_FOR] = {f"{self.space.group}={method}": own}
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        set_aside(self.path.parent, self._files.unlisted([self.path.name]))  # `tune` has no record of writing it.
        with self._files.replacing() as scratch:
            (scratch / self.path.name).write_text(f"# @package _global_\n# {remark}\n{text}", encoding="utf-8")

        composer = dataclasses.replace(self.composer.afresh(), config_dir=str(self.path.parents[1]))
        wanted = _configs(self.composer, self.experiment, [*shared, *of_method], shared)
        # A sweep, a pair or a Zoo recipe wins over a file but not over the command line, so keys may be typed again.
        for further in (left_over, [override for override in shared if key_of(override) != "experiment"]):
            typed = [f"experiment={self.path.stem}", *further]
            with contextlib.suppress(UserError):
                if _configs(composer, Experiment.of(composer, typed, self.space.lists, ()), typed, typed) == wanted:
                    return [masked(override) for override in (*typed, *self.space.lists)]
        return None

    @property
    def _files(self) -> WrittenFiles:
        return WrittenFiles(self.path.parent, "tune", "give your edited copy another name")

    def _is_of_method(self, override: str) -> bool:
        key = override.partition("=")[0].strip("+ ")
        return key.startswith(f"{self.space.group}.") and key not in SEED_KEYS


def _configs(composer: Composer, experiment: Experiment, if_tuned: list[str], otherwise: list[str]) -> list[Json]:
    """The resolved config of each condition, given the overrides that are typed for it."""
    configs = []
    for condition in experiment.conditions:
        with contextlib.suppress(UserError):  # A sweep goes on without a job that is refused.
            config = condition.compose(composer, if_tuned if condition.is_tuned else otherwise)
            values = resolve(composer, config).values
            idle = () if has_agent(config) else AGENT_SECTIONS
            configs.append({key: value for key, value in values.items() if key not in idle})
    return configs


def _content(composer: Composer, typed: list[str]) -> tuple[Json, list[str]]:
    """The content of a file that stands for the `typed` overrides, and those that must stay on the command line."""
    included: list[object] = []
    groups: list[object] = []
    values: Json = {}
    left_over = []
    parent_keys = {key_of(override).strip().rpartition(".")[0] for override in typed}
    for override in typed:
        rewritten = composer.rewrite([override])[0]
        key, value = key_of(rewritten), _value(rewritten)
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


def _value(override: str) -> object:
    return parsed_override(override).value()
