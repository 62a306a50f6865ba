"""Serves a saved recognizer the models that it lists, whatever cache keys they would be given today."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gr_runner.agents.cache import CurveListener, ModelCache
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.types import Json, goal_numbers

_Role = tuple[object, int] | None
"""An agent's training goals and seed. It is None for any other model, such as GRAML's metric."""


class SavedModels(ModelCache):
    """A model cache over the scratch copy of a saved recognizer's models.

    An upgrade, or an edit of the user's code, changes the keys that the recognizer asks for. So while it is being
    loaded, a request is given the first unused listed model with the same role, and nothing is trained.
    """

    def __init__(self, root: Path, keys: Sequence[str]) -> None:
        super().__init__(root)
        self._unused = {key: _saved_role(entry.verified_manifest(self.folder / key)) for key in keys}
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
