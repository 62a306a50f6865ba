"""`make bench`, or `make bench ARGS="recording parking"` for some. Run it on a quiet machine."""

import os
import sys
import tempfile
from pathlib import Path


def main() -> None:
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import large_data
    import maps
    import pipeline
    import tracks
    import training
    import tuning
    import waiting

    from gr_runner.tools import console

    single = [training.step_rates, training.against_sbx, training.panda_race, pipeline.parking, pipeline.recording]
    single += [pipeline.scaling, pipeline.cold_run, pipeline.recognition]
    single += [maps.planner, maps.shaped_reward, maps.large_maze, maps.online, tracks.tracks]
    single += [training.ppo_steps, tuning.tuning]
    single += [waiting.cached_job, waiting.dry_run, waiting.small_jobs]
    single += [large_data.pictures, large_data.long_episode, large_data.many_fractions]
    known = {benchmark.__name__: benchmark for benchmark in (*single, waiting.two_workers, pipeline.two_ranks)}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"Unknown benchmark {unknown.pop()}. Choose from: {', '.join(known)}")
    rows = []
    with tempfile.TemporaryDirectory() as root:
        for name in sys.argv[1:] or known:
            for row in known[name](Path(root)):
                rows.append([*row[:-1], {True: "met", False: "MISSED", None: ""}[row.met]])
                print(" | ".join(rows[-1]), file=sys.stderr, flush=True)
    print(console.table(["work", "baseline", "gr_runner", "result", "target", ""], rows))


if __name__ == "__main__":
    main()
