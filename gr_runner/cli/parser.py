"""The commands of `gr-runner`, and the arguments of each."""

import argparse
import os
from typing import NamedTuple


class Command(NamedTuple):
    function: str
    """`module:function` within this package. A command imports only its own module, to start quickly."""
    description: str


COMMANDS = {
    "list": Command("output_root:list_options", "List the options of each group, and the cached models."),
    "ui": Command("output_root:ui", "Open the MLflow UI on this store, on 127.0.0.1."),
    "clean": Command("output_root:clean", "List what is safe to delete under the output root. --yes deletes it."),
    "reproduce": Command("stored_runs:reproduce", "Run a job or a sweep again. Exits with 0 only if it is identical."),
    "pack": Command("stored_runs:pack", "Write a run or a sweep as a small zip for double-blind review."),
    "export": Command("stored_runs:export", "Write a run's dataset in another format."),
    "upload": Command("stored_runs:upload", "Send a run or a sweep to MLflow, or complete what an outage left out."),
    "score": Command("stored_runs:score", "Score a recognizer on a stored dataset, without new rollouts."),
    "questions": Command("questions:questions", "Write a run's queries blind, for other programs or for people."),
    "report": Command("reports:report", "Write tables and figures over runs or sweeps."),
    "show": Command("reports:show", "Draw one episode of a run: its map, path, observed steps and belief."),
    "benchmark": Command("benchmark:benchmark", "Run a benchmark and write its scoreboard. Without a name, list them."),
    "tune": Command("tune:tune", "Search for the best values of an agent's or a recognizer's keys."),
}


def parse_command(name: str, words: list[str]) -> argparse.Namespace:
    """Parses the words after a command's name. Those of the form KEY=VALUE are collected in `overrides`."""
    epilog = "output_root=... and tracking.uri=... choose the store."
    parser = argparse.ArgumentParser(f"gr-runner {name}", description=COMMANDS[name].description, epilog=epilog)
    _add_arguments(parser, name)
    flags_with_value = {flag for action in parser._actions if action.nargs != 0 for flag in action.option_strings}
    overrides: list[str] = []
    others: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        is_flag_or_path = word.startswith("-") or os.path.exists(os.path.expanduser(word))
        is_override = "=" in word and not is_flag_or_path and previous not in flags_with_value
        (overrides if is_override else others).append(word)
    return parser.parse_args(others, argparse.Namespace(overrides=overrides))


def _add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    add("--config-dir", "-cd", help="a folder with your own options and classes")
    if command in ("export", "score", "questions", "show"):
        add("run", metavar="RUN", help="a run folder or an MLflow run id")
    if command in ("export", "score", "questions", "show", "reproduce", "tune"):
        add("--trust-code", action="store_true", help="run the code that a stored folder holds or names")

    if command == "ui":
        add("--port", type=int, default=5000)
    elif command == "clean":
        add("--yes", action="store_true", help="delete what is listed")
        add("--older-than", type=float, default=7, metavar="DAYS", help="for reproductions and downloads (default: 7)")
    elif command == "reproduce":
        add("run", metavar="RUN_OR_SWEEP", help="its folder or its MLflow run id")
        add("--retrain", action="store_true", help="train from nothing, ignoring the model cache")
        add("--trust-pickle", action="store_true", help="needed if the run had model.trust_pickle=true")
    elif command == "pack":
        add("run", metavar="PATH", help="the folder of a run, a sweep or a benchmark")
        add("--out", required=True, metavar="FILE.zip")
        add("--hide", action="append", default=[], metavar="TEXT", help="replace this text in the code and configs")
        add("--allow", action="append", default=[], metavar="TEXT", help="let this text stay, since it is harmless")
    elif command == "export":
        add("--out", required=True, metavar="DIR")
        add("--format", required=True, type=str.lower, choices=("csv", "npz", "minari", "pddl"))
    elif command == "upload":
        add("run", metavar="RUN_OR_SWEEP", help="its folder")
    elif command == "score":
        add("--out", metavar="DIR")
    elif command == "questions":
        add("--out", required=True, metavar="DIR")
        add("--fold", type=int, metavar="N", help="under data.folds, write only this fold; they count from 0")
        add("--participants", type=int, metavar="N", help="also write N sets, each with one view of each episode")
        add("--pictures", action="store_true", help="also draw each question as a PNG file")
        add("--clips", action="store_true", help="also draw each question as a WebM video")
    elif command == "report":
        add("paths", nargs="+", metavar="PATH", help="runs, sweeps or folders that hold them; or MLflow run ids")
        add("--out", required=True, metavar="DIR")
        for flag, metavar, purpose in (
            ("--pool", "KEY", "average over this key, as strata"),
            ("--metric", "NAME", "show these metrics; the first decides who wins"),
            ("--view", "VIEW", "show the accuracy of these views, such as prefix/50, prefix, partial or all"),
            ("--rows", "KEY", "write one table and figure for a paper, with these keys, view, metric or pair as rows"),
            ("--columns", "KEY", "the same for its columns"),
            ("--name", "OLD=NEW", "show a key, value, metric or view under this name"),
        ):
            add(flag, action="append", default=[], metavar=metavar, help=purpose)
        add("--compare", metavar="KEY", help="the key whose values compete; by default the recognizer")
        add("--title", help="the experiment's name, or the table's caption")
        add("--focus", metavar="NAME", help="also compare this recognizer with each other one, with p-values")
        add("--width", metavar="column|page", help="of the table and the figure; by default a column if they fit")
        add("--decimals", type=int, metavar="N", help="in the table; by default 2 for accuracies")
        add("--latex-labels", action="store_true", help="take the names of --name, and --title, as LaTeX")
    elif command == "show":
        add("--episode", metavar="N", help="its number from 0, or a track's name; else the worst mistake")
        add("--view", help="such as prefix/50; else the episode's worst mistake, or its first view")
        add("--out", metavar="FILE", help="a .png file; by default among the run's figures")
    elif command == "benchmark":
        add("name", nargs="?", metavar="NAME", help="may be followed by keys, such as recognizer=a,b or recognizer=all")
        add("--parts", metavar="A,B", help="only these parts; `tuning` and `test` stand for all parts of that kind")
        add("--source", metavar="FOLDER_OR_GIT_URL", help="a checkout or another address of the benchmark's repository")
        add("--out", metavar="DIR", help="for the scoreboard and the jobs; by default a new folder among the sweeps")
        add("--questions", metavar="DIR", help="only write the questions, to be scored with recognizer=answers")
    elif command == "tune":
        add("further", nargs="*", metavar="KEY=VALUE", help="as for a run, 'KEY=interval(0,1)' or 'KEY=choice(a,b)'")
        add("--trials", type=int, default=20, metavar="N", help="in all, with earlier ones (default: 20)")
        add("--workers", type=int, default=1, metavar="N", help="trials at once; 0 for this process (default: 1)")
        add("--seeds", type=int, metavar="N", help="runs to average in each trial (default: 3 for an agent, else 1)")
        add("--metric", help="default: steps_to_goal, rollout/mean_return or recognition/accuracy/partial")
        add("--direction", choices=("maximize", "minimize"), help="default: the metric's own")
        add("--no-pruning", action="store_true", help="train every agent to its end")
