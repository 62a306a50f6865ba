"""A job's config, checked and turned into the objects that it names. Most refusals come from here, before any work."""

import dataclasses
import functools
from typing import Any

import numpy as np

from gr_runner.actors.references import model_files
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles
from gr_runner.agents.importing.zoo_wrappers import env_changes, hides_velocity
from gr_runner.agents.policy.inputs import shapes_of
from gr_runner.agents.spec import TABULAR_TARGET, ModelSpec, StoredModel, check_trainable
from gr_runner.agents.store import entry
from gr_runner.agents.training import distributed
from gr_runner.config.base import build, validate
from gr_runner.config.composer import JobConfig, make_importable
from gr_runner.config.schema import LearningSettings, RunSettings
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import action_kind, check_observation_space, has_goal, parts_of
from gr_runner.errors import ConfigError, ModelError
from gr_runner.recognition.base import Context, Recognizer
from gr_runner.records.finished import FinishedIndex
from gr_runner.rollout.noise import Noise
from gr_runner.tools import console
from gr_runner.tracking import mirrors
from gr_runner.tracking.store import Store
from gr_runner.types import Goal

MAX_EPISODES = 10_000_000


class Plan:
    def __init__(self, job: JobConfig, actors: frozenset[str] | None = None) -> None:
        """`actors` are the keys of the models behind a stored dataset; with them, only recognition is planned."""
        make_importable(job.config_dir)
        self.job = job
        self.settings = settings = validate(RunSettings, job.values)
        self.cache, self.store = ModelCache(settings.output_root), Store(settings.output_root, settings.tracking.uri)
        self.device = _device(settings.device)
        self.noise: Noise = build(settings.noise, "noise")
        mirrors.check_installed(list(settings.tracking.mirrors))

        self.training_domain = _domain(settings.env, "env")
        self.domain = self._rollout_domain()
        """Where the episodes are recorded."""
        self.goals = self._goals()
        self.loaded: dict[Goal, ModelFiles] = self._find_models() if settings.model.path else {}
        self.specs: dict[Goal, ModelSpec] = {} if self.loaded or actors else self._specs()
        models: list[Any] = [*self.specs.values(), *self.loaded.values()]
        self.actor_keys: list[str] = sorted(actors or ()) or list(dict.fromkeys(model.key for model in models))
        self._check_simulators()
        self.recognizer: Recognizer | None = None
        self.recognizer_specs: list[ModelSpec] = []
        if settings.recognizer["name"] != "none":
            self._plan_recognizer()

    @property
    def name(self) -> str:
        settings = self.settings
        recognizer = f"-{settings.recognizer['name']}" if self.recognizer else ""
        place = self.domain.id if self.domain.name == "gym" else self.domain.name
        return settings.tracking.run_name or f"{place}-{self.algorithm}{recognizer}-seed{settings.seed}"

    @functools.cached_property
    def algorithm(self) -> str:
        if not self.loaded:
            return self.settings.algorithm.name
        return "+".join(sorted({files.algorithm(self.settings.model.trust_pickle) for files in self.loaded.values()}))

    def all_specs(self) -> list[ModelSpec]:
        return list({spec.key: spec for spec in (*self.specs.values(), *self.recognizer_specs)}.values())

    def finished_index(self) -> FinishedIndex:
        return FinishedIndex(self.settings.output_root, self.job.values, self.actor_keys)

    def recognition_context(self) -> Context:
        # The recognizer is told the candidates, but not in the order in which the dataset holds them.
        domain = self.domain.model_copy(update={"goals": None, "task": None, "tasks": {}})
        return Context(
            domain, self.action_space, self.settings.observe, self.noise, self.cache, frozenset(self.actor_keys)
        )

    def _rollout_domain(self) -> Domain:
        rollout = self.settings.rollout
        if rollout.name == "transfer" and rollout.env is None:
            raise ConfigError(
                "rollout=transfer needs the problem to act in. Give another option, as in "
                "rollout.env=point_maze_four_rooms, or the keys that differ, as in rollout.env.layout=..."
            )
        if rollout.name != "transfer" and rollout.env is not None:
            raise ConfigError(f"rollout.env has no effect with rollout={rollout.name}. Add rollout=transfer.")
        return self.training_domain if rollout.env is None else _domain(rollout.env, "rollout.env")

    def _goals(self) -> list[Goal]:
        rollout, domain = self.settings.rollout, self.domain
        if rollout.name == "free" and domain.goals is not None:
            raise ConfigError(
                "env.goals has no effect with rollout=free. Add rollout=goal_conditioned or rollout=per_goal."
            )
        goalless = rollout.name == "free" or (rollout.name == "transfer" and domain.goals is None and not domain.tasks)
        goals: list[Goal] = [None] if goalless else domain.task_goals()
        if len(goals) * rollout.episodes > MAX_EPISODES:
            raise ConfigError(
                f"rollout.episodes={rollout.episodes} for {len(goals)} goals: the limit is {MAX_EPISODES:,}."
            )
        return goals

    def _specs(self) -> dict[Goal, ModelSpec]:
        settings, domain = self.settings, self.training_domain
        learning = LearningSettings.model_construct(
            **{key: getattr(settings, key) for key in LearningSettings.model_fields}
        )
        parent = inverse_model = None
        if settings.guidance.inverse_model is not None:
            files = model_files(settings.guidance.inverse_model, ModelChoice(), self.store)
            if not (files.weights.parent / entry.DYNAMICS_FILE).is_file():
                raise ModelError(
                    f"guidance.inverse_model={files.weights.parent} has no inverse model. Give a curiosity run."
                )
            inverse_model = StoredModel(files.key, str(files.weights.parent))
        if settings.train.init_from is not None:
            files = model_files(settings.train.init_from, self._model_choice(None), self.store)
            if (found := files.algorithm(settings.model.trust_pickle)) != settings.algorithm.name:
                raise ModelError(
                    f"train.init_from is a {found} agent, not {settings.algorithm.name}. Add algorithm={found}."
                )
            parent = StoredModel(files.key, str(files.weights), settings.model.trust_pickle)
            self._adopt_env_changes(files)
            domain = self.training_domain
        if settings.train.goals is not None and settings.rollout.per_goal:
            raise ConfigError("train.goals has no effect with one agent for each goal. Use env.goals instead.")
        own_goals = settings.train.goals and tuple(domain.check_goals(settings.train.goals, "train.goals"))
        compute = (self.device, settings.threads, distributed.process_count())
        spec = ModelSpec(domain, learning, own_goals or None, parent, inverse_model, *compute)
        if not settings.rollout.per_goal or self.goals == [None]:
            return dict.fromkeys(self.goals, spec)
        domain.check_goals(self.goals, "env.goals")
        return {goal: dataclasses.replace(spec, goals=(goal,)) for goal in self.goals}

    def _model_choice(self, goal: Goal) -> ModelChoice:
        model, domain = self.settings.model, self.training_domain
        algorithm = self.settings.algorithm.name if self.job.algorithm_named else None
        return ModelChoice(model.which, model.exp_id, domain.id or domain.name, algorithm, goal)

    def _find_models(self) -> dict[Goal, ModelFiles]:
        settings, reference = self.settings, str(self.settings.model.path)
        if settings.train.init_from is not None:
            raise ConfigError(
                "model.path uses a model as it is, and train.init_from trains one further. Keep one of them."
            )
        if settings.rollout.per_goal:
            found = {goal: model_files(reference, self._model_choice(goal), self.store) for goal in self.goals}
        else:
            found = dict.fromkeys(self.goals, model_files(reference, self._model_choice(None), self.store))
        for files in found.values():
            algorithm = files.algorithm(settings.model.trust_pickle)
            if self.job.algorithm_named and algorithm != settings.algorithm.name:
                raise ModelError(
                    f"algorithm={settings.algorithm.name}, but {files.weights} is a {algorithm} agent. "
                    "Leave algorithm out: it is read from the files."
                )
            self._adopt_env_changes(files)
        return found

    def _adopt_env_changes(self, files: ModelFiles) -> None:
        kwargs, wrappers = env_changes(files, self.training_domain.wrappers, self.settings.model.trust_pickle)

        def changed(domain: Domain) -> Domain:
            if domain.id and hides_velocity(files):  # The agent does the hiding, on the ordinary environment.
                domain = domain.model_copy(update={"id": domain.id.replace("NoVel", "")})
            return domain.model_copy(
                update={"kwargs": {**kwargs, **domain.kwargs}, "wrappers": [*domain.wrappers, *wrappers]}
            )

        if self.domain.id == self.training_domain.id:
            self.domain = changed(self.domain)
        self.training_domain = changed(self.training_domain)

    def _check_simulators(self) -> None:
        """Build each simulator, and take one step in it."""
        settings, domain = self.settings, self.domain
        with domain.make() as env:
            self.observation_space, self.action_space = env.observation_space, env.action_space
            check_observation_space(env.observation_space)
            continuous = action_kind(env.action_space) == "continuous"
            domain.step_limit(env)
            self.noise.start(env.action_space, np.random.default_rng(0))
            domain.reset(env, self.goals[0], 0)
            space: Any = env.action_space
            _, reward, terminated, _, info = env.step((space.low + space.high) / 2 if continuous else 0)
            knows_success = domain.is_success(info, float(reward), terminated, float(reward)) is not None
            if domain == self.training_domain:
                self._check_specs(env)
        if domain != self.training_domain and self.specs:
            with self.training_domain.make() as env:
                self._check_specs(env)
                if (
                    shapes_of(env.observation_space) != shapes_of(self.observation_space)
                    or env.action_space != self.action_space
                ):
                    raise ConfigError(
                        f"rollout.env has other spaces than env, so the agent cannot act there.\n"
                        f"  env:         {env.observation_space}, {env.action_space}\n"
                        f"  rollout.env: {self.observation_space}, {self.action_space}"
                    )
        stops_at_success = bool(self.specs) and settings.train.stop_at_success is not None
        if not knows_success and (settings.rollout.require_success or stops_at_success):
            key = "rollout.require_success" if settings.rollout.require_success else "train.stop_at_success"
            raise ConfigError(
                f"{key} needs a sign of success, and {domain.id} gives none in `info`. Switch it off, or give a rule: "
                "env.success.min_return=R, env.success.on_termination=true or env.success.info_key=KEY."
            )
        learns_inverse = any(spec.uses_dynamics for spec in self.specs.values()) or not self.specs
        if settings.rollout.guidance and not (learns_inverse and continuous and has_goal(self.observation_space)):
            raise ConfigError(
                "rollout.guidance needs continuous actions, a goal and an inverse model. Set guidance.alpha too."
            )

    def _check_specs(self, env: Any) -> None:
        for spec in list(self.specs.values())[:1]:
            check_trainable(spec, env)

    def _plan_recognizer(self) -> None:
        name = self.settings.recognizer["name"]
        if len(self.goals) < 2:
            raise ConfigError(
                f"recognizer={name} needs two or more goals to choose from. Give env.goals, and no rollout=free."
            )
        self.recognizer = build(self.settings.recognizer, "recognizer")
        if hasattr(self.recognizer, "models"):
            self.recognizer_specs = list(self.recognizer.models(self.recognition_context(), self.goals))
        for spec in self.recognizer_specs[:1]:
            unseen = set(self.domain.hidden_keys()) & set(parts_of(self.observation_space)) - {"desired_goal"}
            if unseen and spec.learning.algorithm.target != TABULAR_TARGET:
                raise ConfigError(
                    f"recognizer={name}: its agents would need '{unseen.pop()}', which observers do not see."
                )
            with self.domain.make() as env:
                try:
                    check_trainable(spec, env)
                except ConfigError as error:
                    raise ConfigError(
                        f"recognizer={name} does not fit env={self.domain.name}. For its own agents, {error}"
                    ) from None

    def describe_training(self) -> None:
        if self.loaded:
            for weights, origin in {files.weights: files.zoo_args.get("env") for files in self.loaded.values()}.items():
                console.say(f"Model: {weights}" + (f", trained on {origin}" if origin else ""))
        elif self.settings.recipe:
            console.say(f"Recipe: {self.settings.recipe}")
        else:
            console.say(f"Recipe: none is tuned for {self.algorithm} on {self.domain.id or self.domain.name}.")


def _domain(component: dict[str, Any], key: str) -> Domain:
    domain = build(component, key)
    if not isinstance(domain, Domain):
        raise ConfigError(f"{key}._target_={component['_target_']} must be a subclass of gr_runner.envs.domain.Domain.")
    return domain


def _device(wanted: str) -> str:
    if wanted == "cpu":
        return wanted
    import torch

    if wanted == "cuda" and not torch.cuda.is_available():
        raise ConfigError(
            f"device=cuda, but torch {torch.__version__} finds no CUDA device here. Use device=cpu or device=auto."
        )
    return "cuda" if torch.cuda.is_available() else "cpu"
