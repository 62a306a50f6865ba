import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
from support import EXAMPLES, FEINT, SMOKE, client

from gr_runner.cli.main import main
from gr_runner.config.composing import composer


def test_reproduce_needs_only_the_record(smoke, root, tmp_path, monkeypatch, capsys):
    shutil.copytree(smoke.directory, tmp_path / "moved")
    shutil.copytree(composer.BUILT_IN, tmp_path / "conf")
    (tmp_path / "conf/noise/random_optimalism.yaml").write_text("name: x\n_target_: gr_runner.actors.noise.NoNoise\n")
    monkeypatch.setattr(composer.Composer, "of", lambda _: composer.Composer(config_path=str(tmp_path / "conf")))
    assert main(["reproduce", str(tmp_path / "moved")]) == 0
    assert "Using 1 cached model" in (output := capsys.readouterr().out) and "Identical" in output
    assert main(["reproduce", smoke.mlflow_run_id, "--retrain", f"output_root={root}"]) == 0
    assert "Training sac" in capsys.readouterr().out


def test_a_mismatch_names_the_episode_the_step_and_the_versions(smoke, tmp_path, capsys):
    folder = shutil.copytree(smoke.directory, tmp_path / "run")
    steps = pq.read_table(folder / "dataset/steps.parquet")
    rewards = steps["reward"].to_pylist()
    rewards[2 * 101 + 17] += 1e-9
    pq.write_table(
        steps.set_column(steps.column_names.index("reward"), "reward", pa.array(rewards)),
        folder / "dataset/steps.parquet",
    )
    record = json.loads((folder / "record.json").read_text())
    (folder / "record.json").write_text(json.dumps({**record, "versions": {**record["versions"], "mujoco": "1.0"}}))
    assert main(["reproduce", str(folder)]) == 1
    output = capsys.readouterr().out
    assert "episode 2, step 17: reward" in output and "mujoco 1.0 ->" in output
    assert main(["reproduce", "nowhere"]) == 1 and "neither a folder nor" in capsys.readouterr().err


def test_a_moved_output_root_still_opens_whole(run, tmp_path):
    result = run(SMOKE, "train.timesteps=10", f"output_root={tmp_path}/before")
    (tmp_path / "before").rename(tmp_path / "after 100%")
    assert client(tmp_path / "after 100%").list_artifacts(result.mlflow_run_id, "dataset")
    assert main(["reproduce", str(tmp_path / "after 100%" / result.directory.relative_to(tmp_path / "before"))]) == 0
    assert not (tmp_path / "before").exists()


def test_other_scores_are_a_difference(run, tmp_path, capsys):
    folder = run(*FEINT, "recognizer=heading", f"hydra.run.dir={tmp_path}", config_dir=EXAMPLES).directory
    assert main(["reproduce", str(folder)]) == 0
    record = json.loads((folder / "record.json").read_text())
    record["config"]["recognizer"]["window"] = 2
    (folder / "record.json").write_text(json.dumps(record))
    assert main(["reproduce", str(folder)]) == 1 and "in queries.parquet was" in capsys.readouterr().out
