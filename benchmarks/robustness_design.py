"""What the robustness benchmark runs, all as overrides of `gr-runner`. docs/results.md describes the design."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gr_runner.tools import seeding

SEEDS = range(5000, 5010)
"""Nothing may be fitted or developed on these, or on the next. Seeds from 9000 up are for that."""
AGENTS_SEED = 5100

EPISODES = 20  # For each problem and condition, shared evenly among the candidates.
SIZES = (5, 20)
OUTSIDE_GOALS = 5
MAP_SIDE = 48
WORLDS = {
    "mazes": ("point_maze_obstacles", "point_maze_four_rooms"),
    "grids": ("minigrid_crossing", "minigrid_lava"),
    "maps": ("map", "map"),
}

OURS = "inverse_planning"
WITHOUT_AGENTS = (OURS, "cost_difference", "mirroring", "nearest_goal", "neighbours", "lstm")
WITH_AGENTS = {"mazes": ("bayes", "draco", "aura", "graml"), "grids": ("bayes", "graql", "graml"), "maps": ()}
RECOGNIZERS = tuple(dict.fromkeys((*WITHOUT_AGENTS, *WITH_AGENTS["mazes"], *WITH_AGENTS["grids"])))
TOLD = ("assume.noise=none", "assume.sensor_noise=0", "assume.outliers=0")

_WALLED_SHARE = 0.3
_WALL_SMOOTHING = 2.0  # Cells.


class Kind(NamedTuple):
    """One way in which the episodes depart from what the recognizers are told."""

    name: str
    overrides: tuple[str, ...] = ()
    key: str | None = None
    levels: tuple[float, ...] = ()
    """Of the key."""
    at_base: float = 0
    """The level that is no mismatch."""


BASE = Kind("shortest paths")
AGENT = Kind("RL agent", ("actor=agent",))
OPEN_SET = Kind("outside goals")
KINDS = (
    BASE,
    AGENT,
    Kind("noisy planner", (), "actor.temperature", (0.3, 1.0)),
    Kind("detours", ("actor=detour",), "actor.stretch", (1.5, 2.0), at_base=1),
    Kind("deception", ("actor=deceptive",), "actor.share", (0.3, 0.6)),
    Kind("switching", ("actor=switching",), "actor.share", (0.3, 0.6)),
    Kind("action noise", ("noise=epsilon",), "noise.epsilon", (0.2, 0.4)),
    Kind("sensor noise", (), "observe.sensor_noise", (0.1, 0.3)),
    Kind("outliers", (), "observe.outliers", (0.1, 0.3)),
    OPEN_SET,
)


class Condition(NamedTuple):
    kind: Kind
    level: float

    @property
    def name(self) -> str:
        return f"{self.kind.name} {self.level:g}" if self.kind.key else self.kind.name


class Problem(NamedTuple):
    seed: int
    family: str
    env: str
    candidates: int

    @property
    def name(self) -> str:
        return f"{self.seed}-{self.env}-{self.candidates}"

    @property
    def conditions(self) -> list[Condition]:
        kinds = [kind for kind in KINDS if kind != AGENT or WITH_AGENTS[self.family]]
        return [Condition(kind, level) for kind in kinds for level in kind.levels or (0,)]

    @property
    def recognizers(self) -> tuple[str, ...]:
        return *WITHOUT_AGENTS, *WITH_AGENTS[self.family]

    def episodes(self, condition: Condition, folder: Path) -> list[str]:
        """The overrides that make them. `folder` holds the generated maps."""
        kind = condition.kind
        # Under one seed, more goals include the fewer.
        goals = self.candidates + OUTSIDE_GOALS * (kind == OPEN_SET)
        values = {"env": self.env, "env.starts": "random", "env.random_goals": goals, "seed": self.seed}
        values |= {"rollout.episodes": EPISODES // self.candidates, "actor": "planner", "noise": "none"}
        values |= {"env.map": f"'{folder / self.name}.txt'"} if self.family == "maps" else {}
        values |= dict(override.split("=") for override in kind.overrides)
        values |= {kind.key: condition.level} if kind.key else {}
        return [f"{key}={value}" for key, value in values.items()]

    def write_map(self, folder: Path) -> None:
        """Smooth, winding walls around one connected floor."""
        noise = seeding.stream(self.seed, "robustness map").random((MAP_SIDE, MAP_SIDE))
        height = ndimage.gaussian_filter(noise, _WALL_SMOOTHING)
        regions, _ = ndimage.label(height < np.quantile(height, 1 - _WALLED_SHARE))
        marks = np.where(regions == np.bincount(regions[regions > 0]).argmax(), ".", "#")
        (folder / f"{self.name}.txt").write_text("\n".join(map("".join, marks)) + "\n")


def problems(seeds: Iterable[int], families: Iterable[str]) -> list[Problem]:
    """One in each family for each seed. Four seeds in a row give each environment each number of candidates."""
    return [
        Problem(seed, family, WORLDS[family][seed % 2], SIZES[(seed + seed // 2) % 2])
        for family in families
        for seed in seeds
    ]


def recognizer_overrides(name: str, agents_seed: int) -> list[str]:
    """All problems in an environment share the recognizers' agents."""
    return [f"recognizer={name}", *TOLD, *([] if name in WITHOUT_AGENTS else [f"recognizer.seed={agents_seed}"])]
