"""The commands in a bundle's README that run its experiment with another seed."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from gr_runner.config.composing.overrides import key_of
from gr_runner.config.composing.yaml_files import PRIMARY, find_file
from gr_runner.experiments.inputs.finding import LISTED_KEY
from gr_runner.experiments.packing.runs import RunWriter
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE
from gr_runner.types import Json

_JOBS_EXPERIMENT = "benchmark_jobs"


def launch_command(source: Path, records: Collection[Json], writer: RunWriter, spelled: Collection[str]) -> str:
    """`spelled` are the texts of the config files and overrides as the user wrote them."""
    config_dir, flags = writer.files.path, ["-m"] * (source / SWEEP_FILE).is_file()
    if (source / BENCHMARK_FILE).is_file():  # As pairs, a benchmark's jobs run without its reader or its repository.
        pairs = {f"job{n}": _as_typed(writer.overrides(each["overrides"])) for n, each in enumerate(records)}
        (config_dir / "experiment").mkdir(parents=True, exist_ok=True)
        (config_dir / "experiment" / f"{_JOBS_EXPERIMENT}.yaml").write_text(yaml.safe_dump({"pairs": pairs}), "utf-8")
        overrides = [f"experiment={_JOBS_EXPERIMENT}", "pair=all"]
    else:
        hydra = _hydra_settings(source / "multirun.yaml" if flags else source / ".hydra" / "hydra.yaml")
        typed = hydra["overrides"]["task"] if flags else next(iter(records))["overrides"]
        overrides = _as_typed(writer.overrides(typed))
        name = hydra.get("job", {}).get("config_name") or PRIMARY
        flags += ["--config-path", config_dir.name] * bool(find_file(str(config_dir), PRIMARY))
        flags += ["--config-name", name] * (name != PRIMARY)
        flags += ["--run"] * ("-m" not in flags and any("MULTIRUN" in text for text in spelled))
        computed = _computed_paths(records, writer, [*spelled, *typed])
        overrides = [each for each in overrides if key_of(each) not in computed]
        overrides += [f"{key}={place}" for key, place in computed.items()]
    seed = max(record["config"]["seed"] for record in records) + 1
    return command_line([*flags, "--config-dir", config_dir.name, *overrides, f"seed={seed}"])


def command_line(words: Sequence[str]) -> str:
    """Overrides often hold single quotes, which are easier to read inside double quotes than as `shlex` writes them."""
    quoted = (f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word) for word in words)
    return " ".join(["gr-runner", *quoted])


def _hydra_settings(path: Path) -> Json:
    return dict(yaml.safe_load(path.read_bytes())["hydra"]) if path.is_file() or path.name == "multirun.yaml" else {}


def _as_typed(overrides: Sequence[str]) -> list[str]:
    """Without the seed, and without the `++` that was added for Hydra."""
    return [each.removeprefix("++") for each in overrides if key_of(each) != "seed"]


def _computed_paths(records: Collection[Json], writer: RunWriter, spelled: Collection[str]) -> dict[str, str]:
    """The places of the inputs whose absolute paths stand in no file, since they came from `${oc.env:DATA}`, say."""
    typed: dict[str, set[str | None]] = {}
    for key in {key for record in records for key in record["inputs"] if not key.startswith(LISTED_KEY)}:
        typed[key] = {record["inputs"].get(key, {}).get("typed") for record in records}
    shared = {key: str(paths.pop()) for key, paths in sorted(typed.items()) if len(paths) == 1}
    renamed = writer.files.renamed
    return {
        key: renamed[path] for key, path in shared.items() if path in renamed and not any(path in t for t in spelled)
    }
