"""The models of a saved recognizer, served by the keys that it lists."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gr_runner.agents.cache import CurveListener, ModelCache
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.types import Json, goal_identity

_Role = tuple[object, int] | None
"""An agent's training goals and seed. None for a model that is no agent, such as GRAML's metric."""


class SavedModels(ModelCache):
    """A key that is worked out today may differ from the saved one, after an upgrade or an edit of the user's code.

    So while the recognizer is being loaded, a request gets the first unused listed model that has the same role.
    """

    def __init__(self, root: Path, keys: Sequence[str]) -> None:
        """`root` holds a scratch copy of the models."""
        super().__init__(root)
        self._unused = {key: _saved_role(entry.verified_manifest(self.folder / key)) for key in keys}
        self._roles: dict[str, _Role] = {}

    def finish_loading(self) -> None:
        """Later requests are for other goals, and must not be given a model that was left over."""
        self._unused.clear()

    def obtain(self, specs: Sequence[ModelSpec], listener: CurveListener | None = None) -> list[ModelRecord]:
        for spec in specs:
            goals = spec.goals and sorted(goal_identity(goal) or [] for goal in spec.goals)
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
