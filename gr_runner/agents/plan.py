"""Plans the models of a run's RL actor: which to load or train, and how they become an actor."""

import dataclasses
import functools
from collections.abc import Sequence

import gymnasium as gym
import numpy as np

from gr_runner.agents.actor import AgentActor
from gr_runner.agents.cache import CurveListener, ModelCache
from gr_runner.agents.checks.trainable import can_be_guided, check_learner
from gr_runner.agents.importing.inheritance import as_parent
from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles, find
from gr_runner.agents.importing.loading import load_for
from gr_runner.agents.importing.references import model_files
from gr_runner.agents.importing.zoo_wrappers import env_changes, hides_velocity
from gr_runner.agents.policy.agent import Agent, NetworkAgent
from gr_runner.agents.policy.inputs import shapes_of
from gr_runner.agents.policy.translated import acting_in
from gr_runner.agents.spec import TASK_GOALS, ModelSpec, StoredModel
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.agents.training import distributed
from gr_runner.config.schema import LearningSettings, RunSettings
from gr_runner.envs.checks import conformance
from gr_runner.envs.domain import Domain
from gr_runner.envs.inspection import inspection_env
from gr_runner.errors import ConfigError, ModelError
from gr_runner.storage.provenance.identity import models_by_goal
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console
from gr_runner.types import Goal, Policy


class AgentPlan:
    """For each goal, either the files of a model to load, or the spec of one to train."""

    def __init__(
        self,
        settings: RunSettings,
        domains: tuple[Domain, Domain],
        goals: Sequence[Goal],
        algorithm_named: bool,
        cache: ModelCache,
    ) -> None:
        self._settings, self._goals, self._algorithm_named = settings, list(goals), algorithm_named
        self._store = Store(settings.output_root, settings.tracking.uri)
        self.training_domain, self.acting_domain = domains
        """Both include the wrappers and arguments that a loaded model, or a parent model, was trained with."""
        self.loaded: dict[Goal, ModelFiles] = self._find_models() if settings.model.path else {}
        self.specs: dict[Goal, ModelSpec] = {} if self.loaded else self._specs(cache)
        models: list[ModelSpec | ModelFiles] = [*self.specs.values(), *self.loaded.values()]
        self.keys = list(dict.fromkeys(model.key for model in models))
        self.first_spec = next(iter(self.specs.values()), None)
        """It stands for all the specs, which differ only in their goals. None if the models are loaded."""

    @functools.cached_property
    def algorithm(self) -> str:
        if not self.loaded:
            return self._settings.algorithm.name
        return "+".join(sorted({files.algorithm(self._settings.model.trust_pickle) for files in self.loaded.values()}))

    def stored_inputs(self) -> dict[str, dict[str, str]]:
        """The cache keys of the stored models that the actor uses, under the config key that names each."""
        if (spec := self.first_spec) is None:
            return {"model.path": models_by_goal({goal: files.key for goal, files in self.loaded.items()})}
        models = {"train.init_from": spec.parent, "guidance.inverse_model": spec.inverse_model}
        return {key: {"the model": model.key} for key, model in models.items() if model}

    def _specs(self, cache: ModelCache) -> dict[Goal, ModelSpec]:
        settings = self._settings
        learning = LearningSettings.model_construct(
            **{key: getattr(settings, key) for key in LearningSettings.model_fields}
        )
        inverse_model, parent, domain = self._inverse_model(), self._parent(), self.training_domain
        if settings.train.goals is not None and settings.rollout.per_goal:
            raise ConfigError("train.goals has no effect with one agent for each goal. Use env.goals instead.")
        listed = self._goals if settings.train.goals == TASK_GOALS else settings.train.goals
        own_goals = listed and tuple(domain.check_goals(listed, "train.goals"))
        compute = (_device(settings.device), settings.threads, distributed.process_count())
        spec = ModelSpec(domain, learning, own_goals or None, parent, inverse_model, *compute)
        if not settings.rollout.per_goal or self._goals == [None]:
            return dict.fromkeys(self._goals, cache.with_final_key(spec))
        domain.check_goals(self._goals, "env.goals")
        return {goal: cache.with_final_key(dataclasses.replace(spec, goals=(goal,))) for goal in self._goals}

    def _inverse_model(self) -> StoredModel | None:
        if self._settings.guidance.inverse_model is None:
            return None
        files = model_files(self._settings.guidance.inverse_model, ModelChoice(), self._store)
        if not (files.weights.parent / entry.DYNAMICS_FILE).is_file():
            raise ModelError(
                f"guidance.inverse_model={files.weights.parent} has no inverse model. Give a curiosity run."
            )
        return StoredModel(files.key, str(files.weights.parent))

    def _parent(self) -> StoredModel | None:
        settings = self._settings
        if settings.train.init_from is None:
            return None
        files = model_files(settings.train.init_from, self._choice(None), self._store)
        if (found := files.algorithm(settings.model.trust_pickle)) != settings.algorithm.name:
            raise ModelError(
                f"train.init_from is a {found} agent, not {settings.algorithm.name}. Add algorithm={found}."
            )
        self._adopt_env_changes(files)
        return as_parent(files, settings, settings.model.trust_pickle)

    def _choice(self, goal: Goal) -> ModelChoice:
        model, domain = self._settings.model, self.training_domain
        algorithm = self._settings.algorithm.name if self._algorithm_named else None
        return ModelChoice(model.which, model.exp_id, domain.id or domain.name, algorithm, goal)

    def _find_models(self) -> dict[Goal, ModelFiles]:
        settings, reference = self._settings, str(self._settings.model.path)
        if settings.train.init_from is not None:
            raise ConfigError(
                "model.path uses a model as it is, and train.init_from trains one further. Keep one of them."
            )
        if settings.rollout.per_goal:
            found = {goal: model_files(reference, self._choice(goal), self._store) for goal in self._goals}
        else:
            found = dict.fromkeys(self._goals, model_files(reference, self._choice(None), self._store))
        for files in found.values():
            algorithm = files.algorithm(settings.model.trust_pickle)
            if self._algorithm_named and algorithm != settings.algorithm.name:
                raise ModelError(
                    f"algorithm={settings.algorithm.name}, but {files.weights} is a {algorithm} agent. "
                    "Leave algorithm out: it is read from the files."
                )
            self._adopt_env_changes(files)
        return found

    def _adopt_env_changes(self, files: ModelFiles) -> None:
        kwargs, wrappers = env_changes(files, self.training_domain.wrappers, self._settings.model.trust_pickle)

        def changed(domain: Domain) -> Domain:
            if domain.id and hides_velocity(files):  # The agent hides them itself, in the ordinary environment.
                domain = domain.model_copy(update={"id": domain.id.replace("NoVel", "")})
            return domain.model_copy(
                update={"kwargs": {**kwargs, **domain.kwargs}, "wrappers": [*domain.wrappers, *wrappers]}
            )

        if self.acting_domain.id == self.training_domain.id:
            self.acting_domain = changed(self.acting_domain)
        self.training_domain = changed(self.training_domain)

    def check_fit(self, env: gym.Env) -> tuple[str, ...]:
        """Checks that the agents can be trained and can act in `env`. Returns warnings about the training simulator."""
        spec = self.first_spec
        warnings: tuple[str, ...] = ()
        if spec is not None and self.acting_domain == self.training_domain:
            check_learner(spec, env)
        elif spec is not None:
            with inspection_env(self.training_domain) as training_env:
                goals = spec.goals or [spec.domain.goal_sampler()(np.random.default_rng(0))]
                warnings = conformance.check(spec.domain, training_env, goals).warnings
                check_learner(spec, training_env)
                _require_same_spaces(training_env, env)
        has_inverse_model = spec is None or spec.uses_dynamics
        if self._settings.rollout.guidance and not (has_inverse_model and can_be_guided(env)):
            raise ConfigError(
                "rollout.guidance needs continuous actions, a goal and an inverse model. Set guidance.alpha too."
            )
        return warnings

    def obtain(self, cache: ModelCache, listener: CurveListener | None = None) -> dict[Goal, ModelRecord]:
        """The model for each goal. Those that the cache lacks are trained."""
        if self.loaded:
            for weights, origin in {files.weights: files.zoo_args.get("env") for files in self.loaded.values()}.items():
                console.say(f"Model: {weights}" + (f", trained on {origin}" if origin else ""))
            return {goal: _record_of(files) for goal, files in self.loaded.items()}
        place = self.acting_domain.id or self.acting_domain.name
        console.say("Recipe: " + (self._settings.recipe or f"none is tuned for {self.algorithm} on {place}."))
        distinct = list({spec.key: spec for spec in self.specs.values()}.values())
        records = {record.key: record for record in cache.obtain(distinct, listener)}
        if cached := sum(record.source == "cache" for record in records.values()):
            console.say(f"Using {console.counted(cached, 'cached model')}.")
        return {goal: records[spec.key] for goal, spec in self.specs.items()}

    def actor(self, models: dict[Goal, ModelRecord]) -> AgentActor:
        """Loads the policies from their files, so that a model just trained acts exactly as it will from the cache."""
        policies: dict[str, Policy] = {}
        with inspection_env(self.acting_domain) as env:
            for goal, record in models.items():
                if record.key not in policies:
                    files = self.loaded.get(goal) or find(record.path, ModelChoice())
                    agent = load_for(env, files, self._settings.model.trust_pickle, self.specs.get(goal))
                    self._add_guide(agent, record)
                    policies[record.key] = acting_in(agent, env.observation_space, env.action_space)
        trained_on = self.first_spec.goals if self.first_spec else None
        known_goals = self._goals if self._settings.rollout.per_goal else trained_on
        return AgentActor({goal: policies[record.key] for goal, record in models.items()}, known_goals)

    def _add_guide(self, agent: Agent, record: ModelRecord) -> None:
        alpha = self._settings.rollout.guidance
        if alpha and isinstance(agent, NetworkAgent) and isinstance(agent.action_space, gym.spaces.Box):
            from gr_runner.agents.curiosity.dynamics import Guide, load_dynamics

            agent.guide = Guide(load_dynamics(record.path, "rollout.guidance"), agent.action_space, alpha)


def _record_of(files: ModelFiles) -> ModelRecord:
    path = files.weights.parent if files.manifest else files.weights
    return ModelRecord(files.key, path, files.timesteps(), "loaded")


def _require_same_spaces(training_env: gym.Env, env: gym.Env) -> None:
    same_states = shapes_of(training_env.observation_space) == shapes_of(env.observation_space)
    if not same_states or training_env.action_space != env.action_space:
        raise ConfigError(
            f"rollout.env has other spaces than env, so the agent cannot act there.\n"
            f"  env:         {training_env.observation_space}, {training_env.action_space}\n"
            f"  rollout.env: {env.observation_space}, {env.action_space}"
        )


def _device(wanted: str) -> str:
    if wanted == "cpu":
        return wanted
    import torch

    if wanted == "cuda" and not torch.cuda.is_available():
        raise ConfigError(
            f"device=cuda, but torch {torch.__version__} finds no CUDA device here. Use device=cpu or device=auto."
        )
    return "cuda" if torch.cuda.is_available() else "cpu"
