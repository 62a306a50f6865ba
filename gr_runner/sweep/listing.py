"""The tables before and after a sweep."""

from collections.abc import Sequence

from gr_runner.records.summary import Summary
from gr_runner.sweep.member import Member
from gr_runner.tools import console
from gr_runner.tools.console import counted

_METRICS = {"success": "rollout/success_rate", "return": "rollout/mean_return", "accuracy": "recognition/accuracy/all"}


def print_dry_run(members: Sequence[Member]) -> None:
    to_train: dict[str, str] = {}
    rows = []
    for member in members:
        new = {key: label for key, label in member.missing_models.items() if key not in to_train}
        counts = {"to train": len(new), "shared": len(member.missing_models) - len(new), "cached": member.cached_models}
        models = ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "loaded"
        rows.append(
            [
                member.number,
                member.name,
                "refused" if member.error else "finished already" if member.skipped else models,
            ]
        )
        to_train |= new
    console.say(console.table(["job", "name", "models"], rows))
    console.say(f"\nDry run: {counted(len(members), 'job')}; {counted(len(to_train), 'model')} would be trained.")
    for key, label in to_train.items():
        console.say(f"  {key}  {label}")
    _print_causes([(member, member.error) for member in members if member.error])


def outcome_of(member: Member) -> Summary:
    if member.error:
        return Summary("failed", member.error)
    return Summary.read_if_any(member.directory) or Summary("killed", "It never started.")


def print_outcome(members: Sequence[Member]) -> int:
    """Returns the number of jobs that did not finish."""
    outcomes = [(member, outcome_of(member)) for member in members]
    shown = {title: name for title, name in _METRICS.items() if any(name in summary.metrics for _, summary in outcomes)}
    rows = [
        [
            member.number,
            member.name,
            "skipped" if member.skipped else summary.status,
            "+".join(sorted({model["source"] for model in summary.models})) or "-",
            *(f"{summary.metrics[name]:.2f}" if name in summary.metrics else "-" for name in shown.values()),
        ]
        for member, summary in outcomes
    ]
    console.say("\n" + console.table(["job", "name", "status", "model", *shown], rows))
    failures = [
        (member, summary.error or summary.status) for member, summary in outcomes if summary.status != "finished"
    ]
    _print_causes(failures)
    console.say(f"\n{len(members) - len(failures)} of {len(members)} jobs finished.")
    return len(failures)


def _print_causes(failures: Sequence[tuple[Member, str]]) -> None:
    for member, cause in failures:
        console.say(f"\nJob {member.number} ({member.name}): {cause}")
