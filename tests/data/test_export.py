import re

import numpy as np
import pandas as pd
import pytest
from support import SMOKE

import gr_runner
from gr_runner.cli.main import main
from gr_runner.data import export as formats


def test_csv_and_npz_exports_hold_the_same_numbers(smoke, tmp_path, capsys):
    for kind in ("csv", "npz"):
        assert main(["export", str(smoke.directory), "--format", kind, "--out", str(tmp_path / kind)]) == 0
    data, arrays = gr_runner.load_dataset(smoke.directory), np.load(tmp_path / "npz/dataset.npz")
    rows = pd.read_csv(tmp_path / "csv/steps.csv", engine="pyarrow").query("episode == 3")
    assert np.array_equal(rows.filter(like="obs.observation"), data.trajectory(3).states["observation"])
    assert np.array_equal(rows[["action.0", "action.1"]][:-1].astype(np.float32), data.trajectory(3).actions)
    assert np.array_equal(arrays["3/action"], data.trajectory(3).actions) and arrays["goal"][3] == "[7, 4]"
    assert np.array_equal(arrays["3/view/subset/0.3"], data.observations("subset", 0.3)[3].steps)
    assert main(["export", str(smoke.directory), "--format", "csv", "--out", str(tmp_path / "csv")]) == 1
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("overrides", [[SMOKE], ["env=minigrid_lava"]])
def test_minaris_own_loader_reads_the_export_back_equal(overrides, run, tmp_path, monkeypatch, capsys):
    import minari

    result = run(*overrides)
    assert main(["export", str(result.directory), "--format", "minari", "--out", str(tmp_path)]) == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    theirs = minari.load_dataset(re.search(r"load_dataset\('(.*)'\)", capsys.readouterr().out)[1])
    for mine, other in zip(gr_runner.load_dataset(result.directory), theirs.iterate_episodes(), strict=True):
        assert all(np.array_equal(mine.states[key], other.observations[key]) for key in mine.states)
        assert np.array_equal(mine.actions, other.actions) and np.array_equal(mine.rewards, other.rewards)
        assert (mine.terminated, mine.truncated) == (other.terminations[-1], other.truncations[-1])


@pytest.mark.parametrize("kind", ["csv", "npz"])
def test_an_export_that_fails_leaves_nothing_in_the_way(kind, lava, tmp_path, monkeypatch):
    data = gr_runner.load_dataset(lava.directory)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(formats, "_write_manifest", None)  # The last thing that is written.
        formats.export(data, kind, tmp_path)
    assert not list(tmp_path.iterdir()) and "Wrote" in formats.export(data, kind, tmp_path)
