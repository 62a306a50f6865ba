"""Finds the searches that chose a run's values.

A run does not name its search, since the values may have reached it through a file, an object or typed overrides. So
its config is compared with those of each search's best trials.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gr_runner.config.composing.overrides import GROUPS
from gr_runner.config.sections import flatten, is_under
from gr_runner.experiments.tuning.objective import Objective
from gr_runner.experiments.tuning.space import AGENT_KEYS
from gr_runner.experiments.tuning.trial import FORMAT_VERSION, SEARCH_FILE, read_trials
from gr_runner.storage.layout import SEARCHES_FOLDER
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json


def searches_behind(run_folders: Iterable[Path]) -> list[Path]:
    """The folders of the searches whose best values one of these runs has, and which are older than that run."""
    records = {Path(folder).resolve(): read_record(Path(folder)) for folder in run_folders}
    places = {place.resolve() for folder, record in records.items() for place in _places_of_searches(folder, record)}
    searches = sorted(path.parent for place in places for path in place.glob(f"*/{SEARCH_FILE}"))
    return [search for search in searches if _is_behind(search, list(records.values()))]


def _places_of_searches(folder: Path, record: Json) -> Iterator[Path]:
    """The run may have moved along with its output root, or may have had another root than the search."""
    for root in (Path(record["config"]["output_root"]), *folder.parents, Path("outputs")):
        yield root / SEARCHES_FOLDER
    if record["config_dir"] and (above := Path(record["config_dir"]).parent).name == SEARCHES_FOLDER:
        yield above


def _is_behind(search: Path, records: Sequence[Json]) -> bool:
    facts = read_versioned_json(search / SEARCH_FILE, FORMAT_VERSION)
    numbers = facts.get("best_trials")
    if numbers is None:  # An earlier release did not list them.
        objective = Objective("", facts["objective"].startswith("the highest"), has_goals=False, may_prune=False)
        numbers = [trial.number for trial in objective.ranked(read_trials(search))[:1]]
    keys = list(facts["searched"])
    for path in (path for number in numbers for path in search.glob(f"{number}/**/{RECORD_FILE}")):
        best = read_record(path.parent)
        if any(run["started"] > best["started"] and _values(run, keys) == _values(best, keys) for run in records):
            return True
    return False


def _values(record: Json, keys: Sequence[str]) -> Json | None:
    """A run's values of the searched keys, and the name of its method. None if it has no agent for an agent's keys."""
    tunes_agent = is_under(keys[0], AGENT_KEYS)
    if tunes_agent and not record["model_keys"]:
        return None
    wanted = [
        f"{key}.name" if key in GROUPS else key.replace("agent.params", "agent.algorithm.params")
        for key in (*keys, "algorithm" if tunes_agent else "recognizer")
    ]
    return {key: value for key, value in flatten(record["config"]).items() if is_under(key, wanted)}
