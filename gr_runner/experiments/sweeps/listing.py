"""What the terminal shows of a sweep's jobs: what they would do in a dry run, their progress, and how they ended."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence

from gr_runner.experiments.sweeps.jobs import SweepJob, seconds_between_polls
from gr_runner.report.loading.runs import ATTEMPT_RETURN, KEPT_RETURN, REJECTED_ATTEMPTS
from gr_runner.storage.layout import LOG_FILE
from gr_runner.storage.summary import Summary
from gr_runner.tools import console
from gr_runner.tools.console import counted
from gr_runner.tools.progress import Progress

_METRICS = {
    "success": "rollout/success_rate",
    "return": ATTEMPT_RETURN,
    "accuracy, partial views": "recognition/accuracy/partial",
    "all views": "recognition/accuracy/all",
}


def print_dry_run(jobs: Sequence[SweepJob]) -> None:
    to_train: dict[str, str] = {}
    rows = []
    for job in jobs:
        new = {key: label for key, label in job.missing_models.items() if key not in to_train}
        counts = {"to train": len(new), "shared": len(job.missing_models) - len(new), "cached": job.cached_models}
        models = ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "none needed"
        rows.append([job.number, job.name, "refused" if job.error else "finished already" if job.skipped else models])
        to_train |= new
    console.say(console.table(["job", "name", "models"], rows))
    console.say(f"\nDry run: {counted(len(jobs), 'job')}; {counted(len(to_train), 'model')} would be trained.")
    for key, label in to_train.items():
        console.say(f"  {key}  {label}")
    for warning in dict.fromkeys(warning for job in jobs for warning in job.warnings):
        console.warn(warning)
    _print_causes([(job, job.error) for job in jobs if job.error])


@contextlib.contextmanager
def showing_progress(jobs: Sequence[SweepJob]) -> Iterator[None]:
    """Counts the ended jobs, as a bar in a terminal and as lines in a log. Then shows each distinct warning once."""
    stream, started = sys.stderr, time.monotonic()  # A job in this process redirects sys.stderr to its own log.
    bar, stopping = Progress(desc="Running", total=len(jobs), unit="job"), threading.Event()

    def poll() -> None:
        shown = 0
        while not stopping.wait(seconds_between_polls(len(jobs))):
            ended = sum(not job.is_pending() for job in jobs)
            bar.update(ended - shown)
            if bar.disable and ended > shown:
                elapsed = Progress.format_interval(time.monotonic() - started)
                print(f"{ended} of {len(jobs)} jobs have ended, after {elapsed}.", file=stream, flush=True)
            shown = ended

    (poller := threading.Thread(target=poll, daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        poller.join()
        bar.update(sum(not job.is_pending() for job in jobs) - bar.n)
        bar.close()
    warnings: dict[str, SweepJob] = {}
    for job in jobs:
        with contextlib.suppress(OSError):
            for line in (job.directory / LOG_FILE).read_text(encoding="utf-8", errors="replace").splitlines():
                if line.startswith(console.WARNING):
                    warnings.setdefault(line.removeprefix(console.WARNING), job)
    for warning, job in warnings.items():
        console.warn(f"{warning} (job {job.number}, {job.name})")


def print_outcome(outcomes: Sequence[tuple[SweepJob, Summary]]) -> None:
    for metrics in (summary.metrics for _, summary in outcomes if KEPT_RETURN in summary.metrics):
        if not metrics.get(REJECTED_ATTEMPTS):  # Only a run that rejected attempts records their return.
            metrics[ATTEMPT_RETURN] = metrics[KEPT_RETURN]
    shown = {title: name for title, name in _METRICS.items() if any(name in summary.metrics for _, summary in outcomes)}
    rows = [
        [
            job.number,
            job.name,
            "skipped" if job.skipped else summary.status,
            "+".join(sorted({model["source"] for model in summary.models})) or "-",
            *(f"{summary.metrics[name]:.2f}" if name in summary.metrics else "-" for name in shown.values()),
        ]
        for job, summary in outcomes
    ]
    console.say("\n" + console.table(["job", "name", "status", "model", *shown], rows))


def print_failures(failures: Sequence[tuple[SweepJob, str]], jobs: int) -> None:
    _print_causes(failures)
    console.say(f"\n{jobs - len(failures)} of {jobs} jobs finished.")


def _print_causes(failures: Sequence[tuple[SweepJob, str]]) -> None:
    for job, cause in failures:
        console.say(f"\nJob {job.number} ({job.name}): {cause}")
