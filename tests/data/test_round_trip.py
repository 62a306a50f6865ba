"""Episodes in any spaces come back unchanged from the Parquet files, and from both exports."""

import csv
import tempfile
from pathlib import Path

import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gr_runner.config.observing import ObserveSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.export import export
from gr_runner.data.observer.observer import Observer
from gr_runner.data.writer import DatasetWriter, write_preview
from gr_runner.envs.spaces import space_to_json
from gr_runner.types import Trajectory, join_states, state_parts

OBSERVER = Observer(
    ObserveSettings(fractions=[0.5], modes=["prefix"], channels=["states", "actions"], sensor_noise=0), 0, ()
)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, max_side=3)
ARRAY_SHAPES = SHAPES.filter(len)
KEYS = st.sampled_from(["a", "a.0", "a.1", "arm/θ speed", "位置", "t", 'x,"y"', "."])


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["float16", "float32", "float64", "int8", "int64", "uint8", "bool"])))
    if dtype.kind == "f":
        low, high = draw(st.sampled_from([(-np.inf, np.inf), (0, np.inf), (-0.5, 3)]))
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return spaces.Box(low, high, draw(SHAPES), dtype)


@st.composite
def several_choices(draw):
    shape, dtype = draw(ARRAY_SHAPES), draw(st.sampled_from([np.int64, np.int8]))
    counts, starts = (draw(arrays.arrays(dtype, shape, elements=st.integers(low, 5))) for low in (1, -5))
    return spaces.MultiDiscrete(counts, dtype, start=starts)


PARTS = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    several_choices(),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | ARRAY_SHAPES.filter(lambda shape: len(shape) > 1)),
)
OBSERVATIONS = PARTS | st.dictionaries(KEYS, PARTS, min_size=1, max_size=4).map(lambda d: spaces.Dict(list(d.items())))


def sampled(space, count):
    return join_states([space.sample() for _ in range(count)], np.stack)


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape) and np.array_equal(found, expected)


def columns_of(episode):
    states = {f"obs.{key}" if key else "obs": values for key, values in state_parts(episode.states).items()}
    return {**states, "policy_action": episode.policy_actions, "action": episode.actions, "reward": episode.rewards}


@given(OBSERVATIONS, PARTS, st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 2**31))
def test_a_dataset_and_its_exports_hold_what_was_written(observations, actions, lengths, seed):
    observations.seed(seed), actions.seed(seed + 1)
    rng = np.random.default_rng(seed)
    episodes = [
        Trajectory(sampled(observations, n + 1), sampled(actions, n), sampled(actions, n), rng.normal(size=n), number=i)
        for i, n in enumerate(lengths)
    ]
    described = {"observation": space_to_json(observations), "action": space_to_json(actions)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with DatasetWriter(folder / "dataset", {"spaces": described, "goals": [None]}, OBSERVER) as writer:
            for episode in episodes:
                writer.add(episode)
        write_preview(folder / "dataset")
        data = Dataset(folder / "dataset")
        assert (data.observation_space, data.action_space) == (observations, actions)
        for kind in ("csv", "npz"):
            (folder / kind).mkdir()
            export(data, kind, folder / kind)
        with (folder / "csv/steps.csv").open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file)
        assert len(set(header)) == len(header)

        with np.load(folder / "npz/dataset.npz") as npz:
            for number, (written, read) in enumerate(zip(episodes, data, strict=True)):
                cells, column = np.array([row for row in rows if row[0] == str(number)]), header.index("t") + 1
                for key, values in columns_of(written).items():
                    assert_same(columns_of(read)[key], values)
                    assert_same(npz[f"{number}/{key}"], values)
                    flat = values.reshape(len(values), -1)
                    text = cells[: len(flat), column : column + flat.shape[1]]
                    assert_same(text == "true" if flat.dtype == bool else text.astype(flat.dtype), flat)
                    column += flat.shape[1]
