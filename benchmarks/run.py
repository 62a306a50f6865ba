"""`make bench`, or `make bench ARGS="recording parking"` for some. Run it on a quiet machine."""

import os
import sys
import tempfile
from pathlib import Path


def main() -> None:
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import command
    import event_logs
    import large_data
    import maps
    import pddl
    import pipeline
    import revisions
    import tracks
    import training
    import tuning

    from gr_runner.tools import console

    benchmarks = [revisions.cached_job, revisions.small_jobs, revisions.dry_run, revisions.sac_training]
    benchmarks += [training.step_rates, training.ppo_steps, training.against_sbx, training.panda_race, tuning.tuning]
    benchmarks += [pipeline.parking, pipeline.recording, pipeline.scaling, pipeline.cold_run, pipeline.recognition]
    benchmarks += [maps.planner, maps.shaped_reward, maps.large_maze, maps.online, tracks.tracks, command.command]
    benchmarks += [large_data.pictures, large_data.long_episode, large_data.many_fractions]
    benchmarks += [pipeline.two_workers, pipeline.two_ranks, pddl.pddl, maps.problem_measures]
    benchmarks += [event_logs.event_logs, event_logs.event_log_accuracy]
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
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
