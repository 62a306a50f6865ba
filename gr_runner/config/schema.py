"""The shape and the limits of a run's config. The default values are in `conf/`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from gr_runner.config.base import (
    Count,
    EpisodeSteps,
    Integer,
    NonNegative,
    Number,
    Positive,
    Probability,
    Seed,
    Settings,
)
from gr_runner.config.observing import DISTINCT_LIST, AssumeSettings, ObserveSettings
from gr_runner.config.params import clean_params
from gr_runner.config.table_columns import columns_by_role
from gr_runner.types import Json

Component = Json
"""A `_target_` and its arguments, which are checked when it is built."""


class AlgorithmSettings(Settings):
    name: str
    target: str = Field(alias="_target_")
    actions: list[Literal["continuous", "discrete"]]
    default_her: str | None
    params: Json

    @field_validator("params")
    @classmethod
    def _clean_params(cls, params: Json, info: ValidationInfo) -> Json:
        target = info.data.get("target")  # It is absent if it has been refused already.
        return clean_params(info.data.get("name", ""), target, params) if target is not None else params


class HerSettings(Settings):
    strategy: Literal["future", "final", "episode", "random"] | None
    n_sampled_goal: Annotated[Count, Field(le=1000)]
    end_at_goal: bool


class NormalizeSettings(Settings):
    observations: bool
    rewards: bool
    tie_goals: bool
    clip_observations: Positive
    clip_rewards: Positive


class EvaluationSettings(Settings):
    every: Count
    episodes: Annotated[Count, Field(le=100_000)]
    patience: Count
    warmup_steps: Annotated[Integer, Field(ge=0)]
    max_steps: EpisodeSteps | None


class TrainSettings(Settings):
    timesteps: Annotated[Count, Field(le=10**10)]
    n_envs: Annotated[Count, Field(le=1024)]
    vec_env: Literal["in_process", "subprocess"]
    seed: Seed
    fast: bool
    fast_ppo: bool = False
    stop_at_success: Probability | None
    stop_at_reward: Number | None
    eval: EvaluationSettings
    her: HerSettings
    normalize: NormalizeSettings
    goals: Any
    reward: Literal["simulator", "sparse", "success", "distance", "progress"]
    failure_reward: Number | None
    action_repeat: Annotated[Count, Field(le=1000)]
    episode_steps: EpisodeSteps | None
    random_starts: Probability
    random_actions: Probability
    time_feature: bool
    frame_stack: Annotated[Count, Field(le=64)]
    waves: Annotated[list[Positive], Field(max_length=32)] = Field(default_factory=list)
    callbacks: list[Component]
    init_from: str | None
    zoo_recipe: str | None
    checkpoint_seconds: NonNegative | None


class CuriositySettings(Settings):
    name: Literal["none", "forward", "inverse", "random"]
    intrinsic_weight: Number
    task_weight: Number
    random_mean: Number
    random_std: NonNegative
    freeze_forward: bool
    freeze_policy: bool
    see_goal: bool


class DynamicsSettings(Settings):
    hidden: Annotated[list[Count], Field(min_length=1)]
    learning_rate: Positive
    batch_size: Count
    epochs: Count


class GuidanceSettings(Settings):
    alpha: Probability | None
    final_alpha: Probability | None
    inverse_model: str | None


class ModelSettings(Settings):
    path: str | None
    which: Annotated[str, Field(pattern=r"^(final|best|last_checkpoint|\d+)$")]
    exp_id: Integer
    trust_pickle: bool


class RolloutSettings(Settings):
    name: Literal["goal_conditioned", "per_goal", "transfer", "free"]
    per_goal: bool
    env: Component | None
    episodes: Annotated[Count, Field(le=1_000_000)]
    deterministic: bool
    require_success: bool
    max_attempts: Annotated[Count, Field(le=100_000)]
    guidance: Probability


class ColumnSettings(Settings):
    """The part of `data` that is needed before the rest is resolved, to tell tracks from events."""

    columns: Annotated[dict[str, str | Annotated[Integer, Field(ge=0)] | None], AfterValidator(columns_by_role)]


class DataSettings(ColumnSettings):
    path: str | None
    train: str | None
    folds: Annotated[Integer, Field(ge=2)] | None
    judgements: str | None
    goals: str | None
    time_format: str | None
    decimal: Literal["point", "comma"] | None
    digests: dict[str, str]
    """The digest of the files behind each of `path`, `train` and `goals` that is imported."""
    import_version: Literal[1] | None = None
    """Only `reproduce` sets this, to reuse what an earlier version of the reader imported, if that still exists."""


class VideoSettings(Settings):
    episodes: Annotated[Integer, Field(ge=0, le=1000)]


class TrackingSettings(Settings):
    uri: str | None
    experiment: Annotated[str, Field(min_length=1, max_length=250)]
    run_name: str | None
    mirrors: Annotated[list[Literal["tensorboard", "wandb"]], *DISTINCT_LIST]


class LearningSettings(Settings):
    """The settings that decide how an agent is trained."""

    algorithm: AlgorithmSettings
    train: TrainSettings
    curiosity: CuriositySettings
    dynamics: DynamicsSettings
    guidance: GuidanceSettings
    recipe: str | None


class StatedSeed(Settings):
    """Checks the seed that a user gave, before a search may replace it."""

    seed: Seed


class RunSettings(LearningSettings):
    seed: Annotated[Integer, Field(ge=0)]  # A trial of a search has a seed beyond the limit of `Seed`.
    output_root: Path
    device: Literal["cpu", "cuda", "auto"]
    threads: Annotated[Count, Field(le=1024)]
    dry_run: bool
    skip_finished: bool
    env: Component
    actor: Component
    data: DataSettings
    model: ModelSettings
    rollout: RolloutSettings
    noise: Component
    observe: ObserveSettings
    assume: AssumeSettings
    recognizer: Component
    video: VideoSettings
    tracking: TrackingSettings
    pairs: dict[str, list[str]]
    pair: str | None
