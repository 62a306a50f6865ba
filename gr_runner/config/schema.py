"""The shape and the limits of a run's config. The default values are in `conf/`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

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
from gr_runner.config.fractions import Rounding, percent, read_fraction
from gr_runner.config.params import clean_params
from gr_runner.config.table_columns import columns_by_role
from gr_runner.config.views import STEPS_MODE, ViewKind
from gr_runner.errors import did_you_mean
from gr_runner.types import Json

Component = Json
"""A `_target_` and its arguments, which are checked when it is built."""

BUILT_IN_MODES = ("prefix", "subset", "window", "given")
OBSERVER_ERRORS = ("sensor_noise", "outliers", "missing", "spurious", "swapped")
"""The keys under `observe` that falsify what is seen. Under `assume`, they say what the recognizer is told of that."""


def _in_unit_interval(value: float) -> float:
    if not 0 < value <= 1:
        hint = f" For {value:g} percent, write {value / 100:g} or {value:g}%" if 1 < value <= 100 else ""
        raise ValueError(f"a fraction must lie in (0, 1].{hint}")
    return value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[object]) -> list[object]:
    if len(set(values)) < len(values):
        raise ValueError("holds a value twice. List each once")
    return values


Fraction = Annotated[Number, BeforeValidator(read_fraction), AfterValidator(_in_unit_interval)]
_DISTINCT_LIST = (BeforeValidator(_as_list), AfterValidator(_distinct))


class AlgorithmSettings(Settings):
    name: str
    target: str = Field(alias="_target_")
    actions: list[Literal["continuous", "discrete"]]
    default_her: str | None
    params: Json

    @model_validator(mode="before")
    @classmethod
    def _clean_params(cls, values: object) -> object:
        if (
            isinstance(values, dict)
            and isinstance(values.get("params"), dict)
            and isinstance(values.get("_target_"), str)
        ):
            return {**values, "params": clean_params(values.get("name", ""), values["_target_"], values["params"])}
        return values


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


class ObserveSettings(Settings):
    fractions: Annotated[list[Fraction], Field(max_length=1000), *_DISTINCT_LIST]
    modes: Annotated[list[str], Field(min_length=1), *_DISTINCT_LIST]
    channels: Annotated[list[Literal["states", "actions"]], Field(min_length=1), *_DISTINCT_LIST]
    sensor_noise: NonNegative
    outliers: Probability = 0.0
    missing: Probability = 0.0
    spurious: Probability = 0.0
    swapped: Probability = 0.0
    step_numbers: bool = True
    known_start: bool = False
    rounding: Rounding = "down"
    own_modes: dict[str, Component] = Field(default_factory=dict)
    """The content of each `mode/NAME.yaml` that `modes` names."""
    steps: Annotated[list[EpisodeSteps], Field(max_length=1000), *_DISTINCT_LIST] = Field(default_factory=list)
    commit_at: Annotated[Fraction, Field(exclude=True)] = 0.9
    """Only metrics depend on this, so dumps leave it out: they go into datasets, question ids and cache keys."""

    @property
    def view_kinds(self) -> list[ViewKind]:
        """The kinds of view that each episode has, in their order."""
        by_fraction = [(mode, fraction) for mode in self.modes for fraction in self.fractions]
        return [*by_fraction, *((STEPS_MODE, count) for count in self.steps)]

    @property
    def has_event_noise(self) -> bool:
        return bool(self.missing or self.spurious or self.swapped)

    @property
    def is_given(self) -> bool:
        """Whether the episodes are views already, which may lack any of their steps, as those of problem files do."""
        return "given" in self.modes and "given" not in self.own_modes

    @model_validator(mode="after")
    def _check_event_noise(self) -> Self:
        if self.has_event_noise and self.channels != ["actions"]:
            raise ValueError(
                "observe.missing, observe.spurious and observe.swapped are for episodes that are seen as actions "
                "alone. Set 'observe.channels=[actions]', or use observe.outliers and the mode subset"
            )
        return self

    @model_validator(mode="after")
    def _check_known_start(self) -> Self:
        if self.known_start and "states" not in self.channels:
            raise ValueError(
                "observe.known_start adds the first state to each view, and observe.channels=[actions] shows no "
                "states. Leave observe.known_start out. A planning task's initial state is known without it"
            )
        if self.known_start and self.is_given:
            raise ValueError(
                "the mode 'given' shows each episode as it is, so observe.known_start has no state to add. Leave it out"
            )
        return self

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if not self.fractions and not self.steps:
            raise ValueError("observe.fractions and observe.steps are both empty. Give at least one value in either")
        if "steps" in self.modes and (self.steps or "steps" not in self.own_modes):
            raise ValueError(
                "'steps' names the views of observe.steps. For those, set 'observe.steps=[1,5,10]' and leave 'steps' "
                "out of observe.modes. A mode of your own needs another name beside them"
            )
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for mode in self.modes:
            if mode not in BUILT_IN_MODES and mode not in self.own_modes:
                raise ValueError(
                    f"the mode {mode!r} should be 'prefix', 'subset' or 'window', or your own, in mode/NAME.yaml "
                    f"under --config-dir.{did_you_mean(mode, BUILT_IN_MODES)}"
                )
        if self.is_given and (self.fractions != [1] or self.steps):
            raise ValueError(
                "the mode 'given' shows each episode as it is, and takes no observe.fractions but [1], "
                "and no observe.steps. To cut the episodes, set 'observe.modes=[prefix]'"
            )
        if unused := sorted(set(self.own_modes) - set(self.modes)):
            raise ValueError(f"observe.own_modes.{unused[0]} has no effect. Add {unused[0]} to observe.modes")
        if len({percent(fraction) for fraction in self.fractions}) < len(self.fractions):
            raise ValueError("two of observe.fractions are the same percentage to two places. List each once")
        return self


class AssumeSettings(Settings):
    """What the recognizer is told. None stands for the truth."""

    noise: Component | None = None
    sensor_noise: NonNegative | None = None
    outliers: Probability | None = None
    missing: Probability | None = None
    spurious: Probability | None = None
    swapped: Probability | None = None
    goals: Any = None
    prior: Any = None


class VideoSettings(Settings):
    episodes: Annotated[Integer, Field(ge=0, le=1000)]


class TrackingSettings(Settings):
    uri: str | None
    experiment: Annotated[str, Field(min_length=1, max_length=250)]
    run_name: str | None
    mirrors: Annotated[list[Literal["tensorboard", "wandb"]], *_DISTINCT_LIST]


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
