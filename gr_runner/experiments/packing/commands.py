"""The commands in a bundle's README that run its experiment again."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from gr_runner.config.composing.overrides import key_of
from gr_runner.config.composing.yaml_files import PRIMARY, find_file
from gr_runner.experiments.inputs.finding import LISTED_KEY
from gr_runner.experiments.packing.runs import RunWriter
from gr_runner.storage.people import JUDGEMENTS_KEY
from gr_runner.storage.provenance.listed_files import scores_answer_file
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE
from gr_runner.tools.files import reading
from gr_runner.types import Json

_JOBS_EXPERIMENT = "benchmark_jobs"


def launch_command(source: Path, records: Collection[Json], writer: RunWriter, spelled: Collection[str]) -> str:
    """`spelled` are the texts of the config files as the user wrote them."""
    config_dir, is_sweep, changes = writer.files.path, (source / SWEEP_FILE).is_file(), another_seed(records)
    flags = ["-m"] * is_sweep + ["--config-dir", config_dir.name]

    def kept(overrides: Sequence[str]) -> list[str]:
        return [each.removeprefix("++") for each in writer.overrides(overrides) if key_of(each) not in changes]

    if (source / BENCHMARK_FILE).is_file():  # As pairs, a benchmark's jobs run without its reader or its repository.
        jobs = dict.fromkeys(tuple(kept(record["overrides"])) for record in records)
        pairs = {f"job{number}": list(job) for number, job in enumerate(jobs)}
        (config_dir / "experiment").mkdir(parents=True, exist_ok=True)
        (config_dir / "experiment" / f"{_JOBS_EXPERIMENT}.yaml").write_text(yaml.safe_dump({"pairs": pairs}), "utf-8")
        overrides = [f"experiment={_JOBS_EXPERIMENT}", "pair=all"]
    else:
        path = source / ("multirun.yaml" if is_sweep else ".hydra/hydra.yaml")
        with reading(path, "It holds the command that was typed, so restore it.", yaml.YAMLError):
            hydra = yaml.safe_load(path.read_bytes())["hydra"] if is_sweep or path.is_file() else {}
        typed = hydra["overrides"]["task"] if is_sweep else next(iter(records))["overrides"]
        name = hydra.get("job", {}).get("config_name") or PRIMARY
        flags += ["--config-path", config_dir.name] * bool(find_file(str(config_dir), PRIMARY))
        flags += ["--config-name", name] * (name != PRIMARY)
        flags += ["--run"] * (not is_sweep and any("MULTIRUN" in text for text in spelled))
        changes = _computed_paths(records, writer, [*spelled, *typed]) | changes
        overrides = kept(typed)
    return command_line([*flags, *overrides, *(f"{key}={value}" for key, value in changes.items())])


def another_seed(records: Collection[Json]) -> Json:
    """The keys to change. Another seed asks other questions, which no file of answers or of judgements fits."""
    configs = [record["config"] for record in records]
    if any(scores_answer_file(config["recognizer"]) for config in configs):
        return {}
    without_people = {JUDGEMENTS_KEY: "null"} if any(config["data"]["judgements"] for config in configs) else {}
    return without_people | {"seed": max(config["seed"] for config in configs) + 1}


def command_line(words: Sequence[str]) -> str:
    """Overrides often hold single quotes, which are easier to read inside double quotes than as `shlex` writes them."""
    quoted = (f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word) for word in words)
    return " ".join(["gr-runner", *quoted])


def _computed_paths(records: Collection[Json], writer: RunWriter, spelled: Collection[str]) -> dict[str, str]:
    """The places of the inputs whose absolute paths stand in no file, since they came from `${oc.env:DATA}`, say."""
    places = {}
    for key in sorted({key for record in records for key in record["inputs"] if not key.startswith(LISTED_KEY)}):
        path, *others = {record["inputs"].get(key, {}).get("typed") for record in records}
        if not others and path in writer.files.renamed and not any(path in text for text in spelled):
            places[key] = writer.files.renamed[path]
    return places
