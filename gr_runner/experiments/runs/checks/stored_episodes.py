"""What stored episodes must not do if they are to be scored, whoever made them and whenever."""

from gr_runner.actors.episode_checks import refuse_false_success
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.leaks import describe_leak_in, sample_of
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError


def check_episodes(dataset: Dataset, domain: Domain, settings: RunSettings) -> None:
    manifest, recognizer, channels = dataset.manifest, settings.recognizer["name"], settings.observe.channels
    if "states" in channels and not dataset.trajectory(0).has_states:
        raise ConfigError(f"The episodes in {dataset.folder} have actions alone. Set 'observe.channels=[actions]'.")
    is_recorded = "rollout" in manifest
    was_checked_in_its_run = is_recorded and "warnings" in manifest  # Earlier releases wrote no warnings there.
    if recognizer == "none" or was_checked_in_its_run:
        return
    if is_recorded:
        channels = [channel for channel in channels if channel != "actions"]  # Its actions are the actor's own.
        for episode in sample_of(dataset) if not domain.wrappers else ():
            refuse_false_success(episode, domain)
    if manifest.get("revealing_keys") and "states" in channels:
        return  # The recognizer's own check refuses, with advice that fits the environment.
    hidden_keys = {*domain.hidden_keys(), *dataset.observer.hidden_keys}
    if leak := describe_leak_in(sample_of(dataset), hidden_keys, channels):
        raise ConfigError(f"recognizer={recognizer} cannot be scored. {leak}")
