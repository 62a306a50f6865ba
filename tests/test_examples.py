import pyarrow.parquet as pq
from support import EXAMPLES

from gr_runner.cli import main


def test_the_example_environment_and_recognizer_run_from_outside_the_package(run, root):
    result = run("env=puck", "recognizer=heading", "video.episodes=1", config_dir=EXAMPLES)
    assert result.metrics["rollout/success_rate"] > 0.9 and result.metrics["recognition/accuracy/prefix/70"] > 0.9
    assert len(list(result.directory.glob("videos/*.webm"))) == 3
    assert (
        main(
            ["score", str(result.directory), "--config-dir", str(EXAMPLES), "recognizer=heading", "recognizer.window=3"]
        )
        == 0
    )
    assert pq.read_table(result.directory / "scores/heading/queries.parquet").num_rows == 300
