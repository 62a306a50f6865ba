"""Gathering a planned job's identity: the software, and the models, data and files that its config points to."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from gr_runner.config.job import JobConfig
from gr_runner.data.dataset import Dataset
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.storage.migrations.results import digests_of_run
from gr_runner.storage.provenance.identity import EPISODE_PARTS, SECTIONS_OF_PART, SOFTWARE, Digests, Identity
from gr_runner.storage.provenance.opened_files import digest_now
from gr_runner.storage.record import read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.user_code import OBJECT_TARGET
from gr_runner.tools.versions import LEARNING_PACKAGES, code_version, versions_of

_PARTS_ONLY_FOR_RECORDING = ("actor", "algorithm")


def identity_of(
    job: JobConfig,
    domain: Domain,
    models: Digests,
    datasets: Mapping[str, Dataset | None],
    listed_files: Mapping[str, Path],
) -> Identity:
    """`models` and `datasets` are keyed by the config keys that name them, such as `data.path`."""
    libraries = versions_of((*LEARNING_PACKAGES, *domain.recorded_packages()))
    inputs = {SOFTWARE: {"gr-runner": code_version("gr_runner"), **libraries}, **models}
    inputs["recognizer"] = {name: digest_now(path) for name, path in listed_files.items()}
    if passed := OBJECT_TARGET.fullmatch(str(job.values["recognizer"].get("_target_"))):
        inputs["recognizer"]["its code or attributes"] = passed["version"]
    inputs |= {key: {"the episodes": dataset.digest} for key, dataset in datasets.items() if dataset is not None}
    stored = datasets["data.path"]
    inputs |= {} if stored is None else _makers_of(stored)
    parts = [part for part in SECTIONS_OF_PART if stored is None or part not in _PARTS_ONLY_FOR_RECORDING]
    return Identity.of(job.values, parts, inputs)


def _makers_of(dataset: Dataset) -> Digests:
    """The code and models of the run that recorded these episodes, if they lie in its folder."""
    run = dataset.folder.parent
    with contextlib.suppress(UserError):
        if (summary := Summary.read(run)).dataset_digest == dataset.digest:
            digests = digests_of_run(summary, read_record(run))
            return {part: digests[part] for part in EPISODE_PARTS if part in digests}
    return {}
