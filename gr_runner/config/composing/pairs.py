"""Expands the overrides that an experiment file holds for some of its jobs, under `pairs` and `only_for`."""

from collections.abc import Sequence

from omegaconf import DictConfig

from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.overrides import GROUPS, hydra_literal, key_of, parsed_override
from gr_runner.config.sections import flatten, is_under, plain
from gr_runner.errors import ConfigError
from gr_runner.types import Json

ONLY_FOR = "only_for"
_DELETED = object()


def with_pair(composer: Composer, config: DictConfig) -> DictConfig:
    """The config composed again with its pair's overrides. Without a pair, the config itself."""
    with explained():
        if config.get("pair") is None:
            return config
        pairs, name = plain(config.pairs) if isinstance(config.get("pairs"), DictConfig) else {}, str(config.pair)
    # YAML reads an unquoted 0.10 as the number 0.1.
    found = [key for key in pairs if str(key) == name] or [key for key in pairs if key == _as_number(name)]
    if not found:
        known = ", ".join(map(str, pairs)) or "none are defined"
        raise ConfigError(f"pair={name} is not among `pairs`: {known}.")
    listed = pairs[found[0]]
    if not isinstance(listed, list) or not all(isinstance(override, str) for override in listed):
        raise ConfigError(f"pairs.{name} should be a list of overrides, such as [env=parking, algorithm=td3].")
    of_pair, typed = composer.rewrite(listed), overrides_of(config)
    _refuse_conflicts(name, of_pair, typed)
    return composer.compose([*of_pair, *typed])


def with_values_of_options(composer: Composer, config: DictConfig) -> DictConfig:
    """Applies `only_for: {recognizer=mine: {recognizer.k: 3}}` if the job has that option. A pair or typed key wins."""
    if (section := config.get(ONLY_FOR)) is None:
        return config
    overrides = []
    for choice, values in plain(section, resolve=False).items() if isinstance(section, DictConfig) else [("", None)]:
        if key_of(str(choice)) not in GROUPS or not isinstance(values, dict):
            raise ConfigError(
                f"{ONLY_FOR}: write an option and its values, as in `recognizer=mine: {{recognizer.k: 3}}`."
            )
        group, _, option = composer.rewrite([choice])[0].partition("=")
        if config.hydra.runtime.choices[group] == option:
            overrides += [f"{key}={hydra_literal(value)}" for key, value in flatten(values).items()]
    return composer.compose([*composer.rewrite(overrides), *overrides_of(config)]) if overrides else config


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _refuse_conflicts(name: str, of_pair: Sequence[str], typed: Sequence[str]) -> None:
    """Results are labelled with the pair's name, so the job must be what the pair says."""
    for key, value in _settings(of_pair).items():
        for other, other_value in _settings(typed).items():
            if key in GROUPS or other in GROUPS:  # Other keys below a group only adjust the chosen option.
                overlaps = other in (key, f"{key}.name", f"{key}._target_")
            else:
                overlaps = is_under(key, [other]) or is_under(other, [key])
            if overlaps and other_value != value:
                raise ConfigError(
                    f"pair={name} sets {_shown(key, value)}, so with {_shown(other, other_value)} the results would "
                    f"be mislabelled. Leave out {other}, or choose or define a pair that has this value."
                )


def _settings(overrides: Sequence[str]) -> Json:
    """The value of each dotted key. `train.her={strategy:final}` sets `train.her.strategy`."""
    settings: Json = {}
    for text in overrides:
        settings |= flatten({key_of(text): _DELETED if text.startswith("~") else parsed_override(text).value()})
    return {key: value for key, value in settings.items() if value != {}}


def _shown(key: str, value: object) -> str:
    return f"~{key}" if value is _DELETED else f"{key}={value}"
