"""Finds a model's files in a folder of our cache, of the RL Zoo or of gr-libs, or beside a single zip."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.store import entry
from gr_runner.agents.zoo import values as zoo
from gr_runner.errors import ModelError, did_you_mean
from gr_runner.storage.migrations.model_files import restored_statistics_mark
from gr_runner.tools import console
from gr_runner.tools.files import file_digest, json_digest
from gr_runner.types import Goal, Json, goal_slug

_GR_LIBS_NAMES = ("saved_model.zip", "saved_model.pth")
_GR_LIBS_TABLE = "tabular_model.txt"
_ZOO_FOLDER_OF = {"recurrent_ppo": "ppo_lstm"}
_MAX_GR_LIBS_DEPTH = 4
_MAX_LISTED = 12


@dataclass(frozen=True)
class ModelChoice:
    """What picks one model out of a folder with several: `model.which`, `model.exp_id`, and facts of the run."""

    which: str = "final"
    exp_id: int = 0
    env_id: str | None = None
    algorithm: str | None = None
    goal: Goal = None


@dataclass(frozen=True)
class ModelFiles:
    """The files of one model."""

    weights: Path
    statistics: Path | None = None
    """The statistics that normalise its observations."""
    manifest: Json | None = None
    """Set for one of our own cache entries."""
    zoo_config: Json = field(default_factory=dict)
    zoo_args: Json = field(default_factory=dict)
    zoo_files: tuple[Path, ...] = ()
    """The Zoo's config.yml and args.yml, from which `zoo_config` and `zoo_args` were read."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.weights, self.statistics, *self.zoo_files) if path]

    @functools.cached_property
    def key(self) -> str:
        """The model's identity: the key of a cache entry, or else a digest of the files."""
        if self.manifest is not None and self.weights.parent.name != entry.BEST_FOLDER:
            return str(self.manifest["key"])
        return json_digest([*map(file_digest, self.paths), *restored_statistics_mark(self.statistics)])

    def algorithm(self, trusted: bool) -> str:
        return self.manifest["algorithm"] if self.manifest else Archive(self.weights, trusted).algorithm

    def timesteps(self) -> int:
        if self.weights.name == entry.TABLE_FILE and self.manifest:
            return int(self.manifest["timesteps"])
        steps = Archive(self.weights, trusted=False).data.get("num_timesteps")
        return steps if isinstance(steps, int) else 0


def find(path: Path, choice: ModelChoice) -> ModelFiles:
    """The files of the model at or below `path`. Raises ModelError unless exactly one fits the `choice`."""
    if not path.exists() and path.with_name(f"{path.name}.zip").is_file():
        path = path.with_name(f"{path.name}.zip")
    if not path.exists():
        siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        raise ModelError(f"The model {path} does not exist.{did_you_mean(path.name, siblings)}")
    if choice.goal is not None and (path / goal_slug(choice.goal)).is_dir():  # A per-goal run's logged models.
        path = path / goal_slug(choice.goal)
    folder = path if path.is_dir() else path.parent
    ours = path.is_dir() or path.name in (entry.NETWORK_FILE, entry.TABLE_FILE)
    if ours and folder.name == entry.BEST_FOLDER and _is_entry(folder.parent):
        return _cache_entry(folder.parent, "best")
    if ours and _is_entry(folder):
        return _cache_entry(folder, choice.which)
    if path.is_file() and path.name != _GR_LIBS_TABLE:
        return _files_around(path)
    if any(path.glob("*.zip")) and not (path / _GR_LIBS_NAMES[0]).is_file():
        return _files_around(_choose_zip(path, choice))
    if saved := _gr_libs_files(path, _GR_LIBS_NAMES):
        return _files_around(_choose_gr_libs(path, saved, choice))
    if path.name == _GR_LIBS_TABLE or _gr_libs_files(path, [_GR_LIBS_TABLE]):
        raise ModelError(
            f"{path} holds a Q-table of gr-libs ({_GR_LIBS_TABLE}), and those are not read. Leave out model.path "
            "and set algorithm=q_learning, which trains a table for each goal in seconds."
        )
    return _files_around(_choose_zip(_zoo_run(path, choice), choice))


def _gr_libs_files(root: Path, names: Sequence[str]) -> list[Path]:
    patterns = ["*/" * depth + name for name in names for depth in range(_MAX_GR_LIBS_DEPTH + 1)]
    return [file for pattern in patterns for file in root.glob(pattern)]


def _is_entry(folder: Path) -> bool:
    has_weights = (folder / entry.NETWORK_FILE).is_file() or (folder / entry.TABLE_FILE).is_file()
    return (folder / entry.MANIFEST_FILE).is_file() and (has_weights or (folder / entry.CURVES_FILE).is_file())


def _cache_entry(folder: Path, which: str) -> ModelFiles:
    manifest = entry.verified_manifest(folder)
    if which not in ("final", "best"):
        raise ModelError(f"model.which={which}: a cache entry keeps no checkpoints. Use final or best.")
    folder = folder / entry.BEST_FOLDER if which == "best" else folder
    weights = folder / entry.TABLE_FILE if (folder / entry.TABLE_FILE).is_file() else folder / entry.NETWORK_FILE
    statistics = folder / entry.NORMALIZATION_FILE
    return ModelFiles(weights, statistics if statistics.is_file() else None, manifest)


def _choose_zip(folder: Path, choice: ModelChoice) -> Path:
    zips = {path.name: path for path in sorted(folder.glob("*.zip")) if path.name != "train_eval_metrics.zip"}
    numbered = (re.fullmatch(r".+_(\d+)_steps\.zip", name) for name in zips)
    checkpoints = {int(match[1]): zips[match[0]] for match in numbered if match}
    finals = [path for name, path in zips.items() if name != "best_model.zip" and path not in checkpoints.values()]
    chosen: Path | None
    if choice.which == "best":
        chosen = zips.get("best_model.zip")
    elif choice.which == "last_checkpoint":
        chosen = checkpoints[max(checkpoints)] if checkpoints else None
    elif choice.which != "final":
        chosen = checkpoints.get(int(choice.which))
    elif finals:
        named = [path for path in finals if path.stem == _zoo_name(choice.env_id) or (folder / path.stem).is_dir()]
        candidates = named or finals
        chosen = candidates[0] if len(candidates) == 1 else None
    elif chosen := zips.get("best_model.zip"):
        console.say(f"{folder} has no final model, so best_model.zip is used.")
    if chosen is None:
        raise ModelError(
            f"model.which={choice.which} does not pick one model in {folder}, which holds: "
            f"{', '.join(zips) or 'no zip'}. Change model.which, or give the zip itself."
        )
    return chosen


def _zoo_name(env_id: str | None) -> str:
    return str(env_id).rpartition(":")[2].replace("/", "-")


def _zoo_run(root: Path, choice: ModelChoice) -> Path:
    """Find `ROOT/ALGORITHM/ENV_ID`. As in the Zoo, id 0 is the latest, and a negative id means `ROOT/ALGORITHM`."""
    name = _zoo_name(choice.env_id)
    algorithms = [root, *sorted(path for path in root.iterdir() if path.is_dir())]
    if choice.algorithm:
        spellings = (choice.algorithm, _ZOO_FOLDER_OF.get(choice.algorithm))
        algorithms = [folder for folder in algorithms if folder == root or folder.name in spellings]
    found = []
    for folder in algorithms:
        numbered = (re.fullmatch(re.escape(name) + r"_(\d+)", run.name) for run in folder.iterdir())
        runs = {int(match[1]): folder / match[0] for match in numbered if match}
        if choice.exp_id < 0 and (folder / f"{name}.zip").is_file():
            found.append(folder)
        elif (number := choice.exp_id or max(runs, default=0)) in runs:
            found.append(runs[number])
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(run.relative_to(root).parts[0] for run in found)
        raise ModelError(f"{root} has {name} agents for several algorithms: {names}. Choose one with algorithm=NAME.")
    present = sorted({path.parent.relative_to(root).as_posix() for path in root.glob("*/*/*.zip")})
    raise ModelError(
        f"{root} holds no model for env.id={choice.env_id}, algorithm={choice.algorithm or 'any'} and "
        f"model.exp_id={choice.exp_id}. Its runs: {', '.join(present[:_MAX_LISTED]) or 'none'}."
    )


def _choose_gr_libs(root: Path, saved: list[Path], choice: ModelChoice) -> Path:
    """Choose among files named `DOMAIN/ENV_ID/ALGORITHM/saved_model.*`, where the environment's id holds the goal."""
    if choice.which != "final":
        raise ModelError(f"model.which={choice.which}: gr-libs keeps only the final model. Use model.which=final.")
    first_in_folder = {path.parent: path for path in reversed(saved)}
    fitting = list(first_in_folder.values())
    if len(fitting) > 1:  # Two mazes can share a goal, so the environment's name has to match too.
        fitting = [path for path in fitting if _words(_gr_libs_id(path)) >= _words(str(choice.env_id))]
    if choice.goal is not None:
        fitting = [path for path in fitting if _goal_in_id(_gr_libs_id(path)) == _as_numbers(choice.goal)]
    else:
        fitting = [path for path in fitting if _goal_in_id(_gr_libs_id(path)) is None] or fitting
    if choice.algorithm and len(fitting) > 1:
        fitting = [path for path in fitting if path.parent.name.lower() == choice.algorithm.replace("_", "")]
    if len(fitting) != 1:
        toward = "" if choice.goal is None else f" for the goal {_as_numbers(choice.goal)}"
        listed = ", ".join(sorted(str(path.parent.relative_to(root)) for path in fitting or saved)[:_MAX_LISTED])
        raise ModelError(
            f"{root} holds {len(fitting) or 'no'} gr-libs agents{toward}, and one is needed. It has: {listed}. "
            "Name the algorithm, use rollout=per_goal, or point model.path further down the tree."
        )
    return fitting[0]


def _gr_libs_id(saved: Path) -> str:
    return saved.parent.parent.name


def _words(name: str) -> set[str]:
    """The words of a name, so that `point_maze_obstacles` can be matched with `PointMaze-ObstaclesEnvDense`."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|\d+", name.replace("MiniGrid", "Minigrid"))}


def _as_numbers(goal: Goal) -> list[float]:
    return [float(value) for value in (goal if isinstance(goal, tuple) else [goal or 0])]


def _goal_in_id(env_id: str) -> list[float] | None:
    """A cell is `Goal-7x4`, a parking spot `-GI-11`, and a point `XM0y1X0y1X0y1`, with M for minus and y for a dot."""
    if match := re.search(r"Goal-(\d+)x(\d+)(?:-v\d+)?$", env_id) or re.search(r"-GI-(\d+)-v\d+$", env_id):
        return [float(value) for value in match.groups()]
    if match := re.search(r"X(M?\d+(?:y\d+)?)X(M?\d+(?:y\d+)?)X(M?\d+(?:y\d+)?)-v\d+$", env_id):
        return [float(value.replace("M", "-").replace("y", ".")) for value in match.groups()]
    return None


def _files_around(weights: Path) -> ModelFiles:
    """A zip with the statistics and the Zoo's files that belong to it."""
    home = _config_folder(weights)
    found = {path: zoo.read_yaml(path) for path in (home / "config.yml", home / "args.yml") if path.is_file()}
    config, args = found.get(home / "config.yml", {}), found.get(home / "args.yml", {})
    return ModelFiles(weights, _find_statistics(weights, home), None, config, args, tuple(found))


def _config_folder(weights: Path) -> Path:
    """The Zoo keeps config and statistics in a folder named after the environment. On the Hub they lie by the zip."""
    folder = weights.parent
    candidates = [config.parent for config in sorted(folder.glob("*/config.yml"))]
    unnamed_zip = weights.stem == "best_model" or weights.stem.endswith("_steps")
    if unnamed_zip and len(candidates) > 1:
        raise ModelError(
            f"{folder} holds configs for several environments, so {weights.name}'s is unknown. Separate them."
        )
    for candidate in candidates:
        if unnamed_zip or candidate.name == weights.stem:
            return candidate
    return folder


def _find_statistics(weights: Path, config_folder: Path) -> Path | None:
    folder = weights.parent
    # The checkpoint rl_model_900_steps.zip has its own, in rl_model_vecnormalize_900_steps.pkl.
    own_stem = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", weights.stem)
    candidates = [folder / f"{own_stem}.pkl"]
    for place in (config_folder, folder / weights.stem):
        candidates += [place / "vecnormalize.pkl", place / "vec_normalize.pkl"]
    candidates.append(folder / entry.NORMALIZATION_FILE)
    return next((path for path in candidates if path.is_file()), None)
