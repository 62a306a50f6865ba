"""`gr-runner tune`."""

import argparse

from gr_runner.config.composing.composer import Composer
from gr_runner.experiments.tuning.running import run_search
from gr_runner.experiments.tuning.search import Search, SearchOptions


def tune(arguments: argparse.Namespace) -> int:
    given = {name: getattr(arguments, name) for name in ("trials", "workers", "seeds", "metric", "direction")}
    options = SearchOptions(**given, prunes=not arguments.no_pruning)
    composer = Composer.of(arguments.config_dir, arguments.trust_code)
    run_search(Search(composer, [*arguments.overrides, *arguments.further], options))
    return 0
