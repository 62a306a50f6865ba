"""Layouts for tests: rooms in a square, joined by doors."""

import itertools

import numpy as np
import yaml


def rooms(seed, room, count, extra_doors):
    """Rows of text. `count` × `count` rooms of `room` cells a side, all joined, with a start."""
    rng, pitch = np.random.default_rng(seed), room + 1
    marks = np.full((count * pitch + 1,) * 2, ".")
    marks[::pitch] = marks[:, ::pitch] = "#"
    group = np.arange(count * count).reshape(count, count)
    walls = [(i, j, across) for i, j in itertools.product(range(count), range(count - 1)) for across in (False, True)]
    for i, j, across in (walls[index] for index in rng.permutation(len(walls))):
        groups, cells = (group.T, marks.T) if across else (group, marks)
        if groups[i, j] != groups[i, j + 1] or rng.random() < extra_doors:
            group[group == groups[i, j]] = groups[i, j + 1]
            first = i * pitch + 1 + rng.integers(max(1, room - 1))
            cells[first : first + min(room, 2), (j + 1) * pitch] = "."
    marks[tuple(rng.choice(np.argwhere(marks == ".")))] = "S"
    return ["".join(row) for row in marks]


def maze_experiment(folder, rows):
    """Writes `experiment=maze` into a config folder."""
    (folder / "experiment").mkdir(exist_ok=True)
    (folder / "experiment/maze.yaml").write_text(yaml.safe_dump({"env": {"layout": "\n".join(rows)}}))
    return "experiment=maze"


def map_file(folder, rows, name="floor.txt"):
    """The overrides for `env=map` on these rows."""
    (folder / name).write_text("\n".join(rows) + "\n")
    return ["env=map", f"env.map={folder / name}"]
