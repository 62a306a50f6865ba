"""Finds the searches that chose a run's values.

The values may have reached the run through a file, an object or typed overrides, and only the file names its search.
So the run is compared with the runs of each search's best trial.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gr_runner.config.composing.overrides import GROUPS
from gr_runner.config.env_files import CONTENT_KEY_OF
from gr_runner.config.sections import flatten, is_under
from gr_runner.experiments.tuning.objective import Objective
from gr_runner.experiments.tuning.space import AGENT_KEYS
from gr_runner.experiments.tuning.trial import BEST_FILE, FORMAT_VERSION, SEARCH_FILE, read_trials
from gr_runner.storage.layout import SEARCHES_FOLDER
from gr_runner.storage.migrations.results import digests_of_run
from gr_runner.storage.provenance.identity import SECTIONS_OF_PART, differences
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.user_code import OBJECT_TARGET
from gr_runner.tools.files import json_digest, read_versioned_json
from gr_runner.types import Json


class _Run:
    def __init__(self, folder: Path, is_trial: bool = False) -> None:
        self.folder, self.record = folder, read_record(folder)
        self._config = flatten(self.record["config"]) | flatten(self.record["acted"])  # Goals can be spelt many ways.
        if self._config.get("env.random_goals"):  # The seed draws the goals, and trials have other seeds.
            self._config.pop("env.goals", None)
        if OBJECT_TARGET.fullmatch(str(self._config.get("recognizer._target_"))):
            del self._config["recognizer._target_"], self._config["recognizer.name"]  # `_code` tells objects apart.
        digests = digests_of_run(Summary.read(folder), self.record)
        self._code = {part: digests[part] for part in SECTIONS_OF_PART if part in digests}
        # A trial cross-validates on the later run's `data.train`, which is then its own `data.path`.
        self._training_data = digests.get("data.train") or (digests.get("data.path") if is_trial else None)

    def follows(self, trial: "_Run", keys: Sequence[str]) -> bool:
        """Whether this run came later, with the trial's method, its values of these keys, and the same own code."""
        group = "algorithm" if is_under(keys[0], AGENT_KEYS) else "recognizer"
        wanted = [f"{group}._target_"] + [
            f"{key}.name" if key in GROUPS else key.replace("agent.params", "agent.algorithm.params")
            for key in (*keys, group)
        ]
        return (
            self.record["started"] > trial.record["started"]
            and (group == "recognizer" or bool(self.record["model_keys"]))
            and self._values(wanted) == trial._values(wanted)
            and not differences(self._code, trial._code)
        )

    def condition(self, tunes_agent: bool) -> str:
        """A digest of what the method is tried on, whatever the seeds and the number of episodes."""
        if tunes_agent:
            return json_digest(self._values(["env"]))
        episodes = self._training_data or self._values(["env", "actor", "algorithm.name", "noise"])
        return json_digest([episodes, self._values(["observe"])])

    def _values(self, sections: Sequence[str]) -> Json:
        """The path of a map or the like is left out, since the config holds its content."""
        paths = [key for key, content in CONTENT_KEY_OF.items() if self._config.get(content)]
        return {key: value for key, value in self._config.items() if is_under(key, sections) and key not in paths}


def searches_behind(run_folders: Iterable[Path]) -> list[Path]:
    """The folders of the searches that found the values of some of these runs, for their code and their study."""
    runs = [_Run(Path(folder).resolve()) for folder in run_folders]
    places = {place.resolve() for run in runs for place in _places_of_searches(run)}
    searches = sorted(path.parent for place in places for path in place.glob(f"*/{SEARCH_FILE}"))
    return [search for search in searches if _is_behind(search, runs)]


def _places_of_searches(run: _Run) -> Iterator[Path]:
    """The run may have moved along with its output root, or may have had another root than the search."""
    for root in (Path(run.record["config"]["output_root"]), *run.folder.parents, Path("outputs")):
        yield root / SEARCHES_FOLDER
    if run.record["config_dir"] and (above := Path(run.record["config_dir"]).parent).name == SEARCHES_FOLDER:
        yield above


def _is_behind(search: Path, runs: Sequence[_Run]) -> bool:
    """A search is of the runs' study if they use its file, or if the conditions of one are among the other's."""
    facts = read_versioned_json(search / SEARCH_FILE, FORMAT_VERSION)
    numbers = facts.get("best_trials")
    if numbers is None:  # An earlier release did not list them.
        objective = Objective("", facts["objective"].startswith("the highest"), has_goals=False, may_prune=False)
        numbers = [trial.number for trial in objective.ranked(read_trials(search))[:1]]
    keys = list(facts["searched"])
    for number in numbers:
        best = [_Run(path.parent, is_trial=True) for path in search.glob(f"{number}/**/seed-*/{RECORD_FILE}")]
        tuned = [run for run in runs if any(run.follows(trial, keys) for trial in best)]
        if any(BEST_FILE.format(search.name) in run.record["own_files"] for run in tuned):
            return True
        scored, searched = ({run.condition(is_under(keys[0], AGENT_KEYS)) for run in each} for each in (tuned, best))
        if tuned and (scored <= searched or searched <= scored):
            return True
    return False
