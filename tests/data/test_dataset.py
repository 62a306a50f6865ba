import numpy as np
import pyarrow.parquet as pq

import gr_runner
from gr_runner.data.dataset import Dataset


def test_an_episode_is_whole_wherever_the_row_groups_end(tmp_path):
    rng = np.random.default_rng(0)
    made = [gr_runner.Trajectory(rng.random((n + 1, 2)), actions=rng.random((n, 3)), goal=1) for n in (3, 1, 4)]
    folder = gr_runner.write_dataset(tmp_path / "data", made).folder
    steps = pq.read_table(folder / "steps.parquet")
    for size in (1, 2, 3, 11):
        pq.write_table(steps, folder / "steps.parquet", row_group_size=size)
        for wanted, found in zip(made, Dataset(folder, verify=False), strict=True):
            assert np.array_equal(found.states, wanted.states) and np.array_equal(found.actions, wanted.actions)
