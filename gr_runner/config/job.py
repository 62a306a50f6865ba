"""One job's resolved config: plain values, with nothing left to look up in Hydra's files."""

import os
import re
from dataclasses import dataclass, field

from gr_runner.config.stated_keys import StatedKeys
from gr_runner.types import Json

RUN_ID = re.compile(r"(?:runs:/)?([0-9a-f]{32})")
"""An MLflow run id, which may stand for a run folder."""


@dataclass(frozen=True)
class JobConfig:
    values: Json
    overrides: list[str] = field(default_factory=list)
    algorithm_named: bool = False
    """Whether the user chose the algorithm. If so, a loaded model of another algorithm is refused."""
    config_dir: str | None = None
    data_config_dir: str | None = None
    """With `data.path`, the config folder of the run that made the episodes."""
    env_option: str | None = None
    """The file in `env/` of the environment that the episodes are in."""
    config_files: dict[str, str] = field(default_factory=dict)
    """The text of the user's own YAML files that went into the config, by their names."""
    stated: StatedKeys = field(default_factory=StatedKeys)
    inputs: dict[str, Json] = field(default_factory=dict)
    """The files that the config names, by their keys. See `experiments.inputs.finding`."""


def absolute(reference: str, may_be_run_id: bool = False) -> str:
    """A path made absolute. A reference to MLflow or to the Hugging Face Hub is returned as it is."""
    is_run_id = may_be_run_id and RUN_ID.fullmatch(reference) and not os.path.exists(reference)
    if is_run_id or reference.startswith(("runs:/", "hf://")):
        return reference
    return os.path.abspath(os.path.expanduser(reference))


def acting_option(values: Json, env_option: str) -> str:
    """The `env` option that the episodes are in. Under `rollout=transfer`, it may differ from the one trained in."""
    other = values["rollout"]["env"]
    return str(other["name"]) if other and other["name"] != values["env"]["name"] else env_option
