"""Saves and loads a recognizer as a folder: its settings in JSON, with the models and episodes that it needs."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gr_runner.agents.cache import CurveListener, ModelCache
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.base import validate
from gr_runner.config.observing import AssumeSettings, ObserveSettings
from gr_runner.data.dataset import Dataset
from gr_runner.envs.domain import build_domain
from gr_runner.envs.spaces import space_from_json
from gr_runner.errors import UserError
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.storage.migrations.records import current_saved_recognizer
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.files import read_versioned_json, require_writable, set_aside, write_json
from gr_runner.tools.ownership import require_own_folder
from gr_runner.tools.versions import LEARNING_PACKAGES, versions_of
from gr_runner.types import Json, goal_numbers, goal_of

FORMAT_VERSION = 2
SETTINGS_FILE = "recognizer.json"
_MODELS, _TRAINING = "models", "training"

_Role = tuple[object, int] | None
"""An agent's training goals and seed. It is None for any other model, such as GRAML's metric."""


def save(folder: Path, plan: RecognizerPlan, models: Sequence[ModelRecord], config_dirs: Sequence[str | None]) -> None:
    """Writes the folder. A recognizer that was saved there before moves to `.earlier/`."""
    present = [path for path in folder.iterdir() if path.name != ".earlier"] if folder.is_dir() else []
    if folder.is_file() or (present and not (folder / SETTINGS_FILE).is_file()):
        raise UserError(f"{folder} holds something else. Save the recognizer in a new folder.")
    require_own_folder(folder, (SETTINGS_FILE, _MODELS, _TRAINING), [SETTINGS_FILE], "save")
    require_writable(folder, "The folder")
    settings = {
        "format_version": FORMAT_VERSION,
        **plan.as_json(),
        "models": [model.key for model in models],
        "has_training": plan.setup.training is not None,
        "versions": plan.versions or versions_of((*LEARNING_PACKAGES, *plan.setup.facts.domain.packages)),
        "config_dirs": [config_dir for config_dir in config_dirs if config_dir],
        "paths_are_remembered": True,
    }
    with tempfile.TemporaryDirectory(prefix=".saving.", dir=folder) as name:
        scratch = Path(name)
        for model in models:
            shutil.copytree(model.path, scratch / _MODELS / model.key)
        if plan.setup.training is not None:
            shutil.copytree(plan.setup.training.folder, scratch / _TRAINING)
        write_json(scratch / SETTINGS_FILE, settings)
        set_aside(folder, (SETTINGS_FILE, _MODELS, _TRAINING))
        for part in (_MODELS, _TRAINING, SETTINGS_FILE):  # The settings come last, and mark the folder as complete.
            if (scratch / part).exists():
                (scratch / part).rename(folder / part)


@contextlib.contextmanager
def loading(folder: Path, gate: Gate, scratch: Path) -> Iterator[tuple[RecognizerPlan, list[str | None]]]:
    """Yields the saved plan, which must be prepared inside the `with` block, and the config folders of its classes.

    The models and episodes are copied to `scratch`.
    """
    if not (folder / SETTINGS_FILE).is_file():
        raise UserError(
            f"{folder} holds no saved recognizer: it has no {SETTINGS_FILE}. Give a folder that `save` wrote, "
            'a run\'s folder, or a list of overrides, such as ["recognizer=bayes"].'
        )
    saved = current_saved_recognizer(read_versioned_json(folder / SETTINGS_FILE, FORMAT_VERSION))
    earlier_release_file = None if saved["paths_are_remembered"] else folder / SETTINGS_FILE
    stored = StoredFolder(folder, saved["config_dirs"], earlier_release_file=earlier_release_file)
    config_dirs = [gate.config_dir, *gate.admit(stored, saved)]

    # Without this check, a damaged model would silently be retrained.
    manifests = {Path(key).name: entry.verified_manifest(folder / _MODELS / Path(key).name) for key in saved["models"]}
    for part in (_MODELS, _TRAINING):
        if (folder / part).is_dir():
            shutil.copytree(folder / part, scratch / part)
    facts = EpisodeFacts(
        domain=build_domain({**saved["environment"], "goals": None, "tasks": {}}, "env"),
        observation_space=space_from_json(saved["observation_space"]),
        action_space=saved["action_space"] and space_from_json(saved["action_space"]),
        noise=saved["noise"],
        goals=[goal_of(goal) for goal in saved["goals"]],
        goal_names={goal_of(goal): name for goal, name in saved["goal_names"]},
        has_actions=saved["has_actions"],
        vocabulary=saved["vocabulary"] and tuple(saved["vocabulary"]),
    )
    assume = AssumeSettings(prior=saved["prior"])
    observe = validate(ObserveSettings, saved["observe"], "observe")
    training = Dataset(scratch / _TRAINING) if saved["has_training"] else None
    models = _SavedModels(scratch, manifests)
    setup = ProblemSetup(facts, observe, assume, training)
    yield RecognizerPlan(saved["recognizer"], setup, models, saved["versions"]), config_dirs
    models.finish_loading()


class _SavedModels(ModelCache):
    """A model cache over the scratch copy of a saved recognizer's models.

    An upgrade, or an edit of the user's code, changes the keys that the recognizer asks for. So while it is being
    loaded, a request is given the first unused listed model with the same role, and nothing is trained.
    """

    def __init__(self, root: Path, manifests: dict[str, Json]) -> None:
        super().__init__(root)
        self._unused = {key: _saved_role(manifest) for key, manifest in manifests.items()}
        self._roles: dict[str, _Role] = {}

    def finish_loading(self) -> None:
        """Ends the matching by role. Later requests are for other goals, and must not get a model that is left over."""
        self._unused.clear()

    def obtain(self, specs: Sequence[ModelSpec], listener: CurveListener | None = None) -> list[ModelRecord]:
        for spec in specs:
            goals = spec.goals and sorted(goal_numbers(goal) for goal in spec.goals)
            self._roles[spec.key] = (goals, spec.learning.train.seed)
        return super().obtain(specs, listener)

    def obtain_entry(self, key: str, build: Callable[[Path, Path], Json], wait: bool = True) -> ModelRecord:
        alike = [saved for saved, role in self._unused.items() if role == self._roles.get(key)]
        if alike and not self.has(key):
            (self.folder / alike[0]).rename(self.folder / key)
            del self._unused[alike[0]]
        self._unused.pop(key, None)
        return super().obtain_entry(key, build, wait)


def _saved_role(manifest: Json) -> _Role:
    spec = manifest.get("spec")
    return (spec["goals"], spec["train"]["seed"]) if spec else None
