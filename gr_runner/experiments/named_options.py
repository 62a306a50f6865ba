"""Expands the keys whose value names an option of a group, such as `assume.noise=gaussian`, into that option's keys."""

from omegaconf import DictConfig, OmegaConf

from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.overrides import PATH_KEYS, option_named
from gr_runner.config.composing.pairs import ONLY_FOR
from gr_runner.config.job import absolute
from gr_runner.config.schema import LearningSettings
from gr_runner.config.sections import escape_interpolations, flatten, merged, plain, section_of
from gr_runner.config.shapes import check_shapes
from gr_runner.envs.size_recipes import fit_to_layout
from gr_runner.errors import ConfigError
from gr_runner.experiments.inputs.finding import InputFinder
from gr_runner.storage.migrations.added_keys import with_added_keys
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.types import Json

_AGENT_KEYS = ("algorithm", "rollout", "params", "train")


def plain_values(config: DictConfig, inputs: InputFinder | None = None) -> Json:
    """Resolves every `${...}` except those in `recognizer`, which depend on what the recognizer assumes."""
    values = {}
    for key in config:
        if key not in ("hydra", ONLY_FOR):
            node = config[key]
            values[str(key)] = plain(node, resolve=key != "recognizer") if OmegaConf.is_config(node) else node
    values = with_current_targets(with_added_keys(values))
    check_shapes(values)
    values["pairs"] = {str(name): overrides for name, overrides in values["pairs"].items()}
    for key in PATH_KEYS:
        section, name = section_of(values, key)
        if section.get(name) is not None:
            found = inputs and key != "output_root" and inputs.find(key, str(section[name]))
            section[name] = found or absolute(str(section[name]), may_be_run_id=key.startswith("data."))
    return values


def option_values(composer: Composer, group: str, option: str) -> Json:
    return dict(plain_values(composer.compose_typed([f"{group}={option}"]))[group])


def expand_transfer(composer: Composer, values: Json) -> None:
    """`rollout.env` is another option's name, or the keys of `env` that differ, or both (under `name`)."""
    wanted = values["rollout"].get("env")
    if wanted is None:
        return
    changes = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    base = values["env"]
    if changes.get("name", base["name"]) != base["name"]:
        other = option_values(composer, "env", changes.pop("name"))
        base = {**other, "goals": base["goals"], "task": base["task"] if other["tasks"] else None}
    values["rollout"]["env"] = merged(base, changes)


def expand_modes(composer: Composer, values: Json) -> None:
    """Fills `observe.own_modes` from the files in `mode/` that `observe.modes` names."""
    observe, files = values["observe"], composer.options("mode")
    for name in observe["modes"] if isinstance(observe["modes"], list) else [observe["modes"]]:
        given = observe["own_modes"].get(name, {}) if name in files else None
        if isinstance(given, dict) and "_target_" not in given:
            observe["own_modes"][name] = merged(composer.file(f"mode/{name}"), given)


def expand_assumed_noise(composer: Composer, values: Json) -> None:
    """`assume.noise` is an option's name, or keys that change the true noise, or a name with keys that change it."""
    wanted = values["assume"]["noise"]
    if wanted is None:
        return
    changes = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    if "_target_" in changes:
        return
    base = values["noise"]
    if "name" in changes:
        option = option_named("assume.noise", str(changes.pop("name")), composer.options("noise"))
        base = option_values(composer, "noise", option)
    values["assume"]["noise"] = merged(base, changes)


def expand_recognizer_agent(composer: Composer, values: Json, env_option: str) -> None:
    """`recognizer.agent` holds overrides for a second composition, so that its agents get their own tuned recipe."""
    recognizer = values["recognizer"]
    wanted = recognizer.get("agent")
    if not isinstance(wanted, dict):
        return
    if unknown := set(wanted) - set(_AGENT_KEYS):
        raise ConfigError(f"Unknown key 'recognizer.agent.{min(unknown)}'. The keys there: {', '.join(_AGENT_KEYS)}.")
    if env_option not in composer.options("env"):
        raise ConfigError(
            f"recognizer={recognizer.get('name')} trains agents by the recipe of env={env_option}, and there is "
            f"no env/{env_option}.yaml. Give the folder that holds it as --config-dir."
        )
    groups = [f"{group}={wanted[group]}" for group in ("algorithm", "rollout") if wanted.get(group)]
    changes = {"train": wanted.get("train", {}), "algorithm": {"params": wanted.get("params", {})}}
    config = composer.compose_typed([f"env={env_option}", *groups])
    OmegaConf.set_struct(config, False)
    with explained():
        config.merge_with(escape_interpolations(changes))
        agent = {key: plain(config[key]) for key in LearningSettings.model_fields if key != "recipe"}
    agent |= {"recipe": config.recipe, "per_goal": config.rollout.per_goal}
    env = dict(values["rollout"]["env"] or values["env"])
    fitted = {**agent, "env": env, "rollout": {"per_goal": agent["per_goal"]}}
    changed = {key for key, value in flatten(changes).items() if value != {}}
    fit_to_layout(fitted, composer.stated_keys(config).in_any_own_file | changed)
    recognizer["agent"] = {key: fitted[key] for key in agent}


def further_files(values: Json, env_option: str) -> list[str]:
    """The config files that were read outside the main composition."""
    agent, assumed = values["recognizer"].get("agent"), values["assume"]["noise"]
    names = [f"env/{env_option}", *(f"mode/{name}" for name in values["observe"]["own_modes"])]
    if isinstance(assumed, dict):
        names.append(f"noise/{assumed.get('name')}")
    if isinstance(agent, dict):
        algorithm = agent["algorithm"].get("name")
        names += [f"algorithm/{algorithm}", f"recipe/{env_option}/{algorithm}", f"recipe/{agent['recipe']}"]
    return names
