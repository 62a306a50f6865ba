"""The plan of a recognizer: its settings and what it will be told, with the checks that precede any training."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces

from gr_runner.actors.noise import Noise
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.checks.trainable import check_learner
from gr_runner.agents.policy.table import state_keys
from gr_runner.agents.spec import TABULAR_TARGET, ModelSpec
from gr_runner.config.base import build, locate
from gr_runner.config.schema import Component, RolloutSettings
from gr_runner.envs.checks import conformance
from gr_runner.envs.checks.leaks import describe_leak
from gr_runner.envs.domain import describe_domain
from gr_runner.envs.inspection import inspection_env
from gr_runner.envs.spaces import parts_of, space_to_json, without_keys
from gr_runner.errors import ConfigError, UnfitRecognizerError, UserError
from gr_runner.recognition.base import Recognizer, gives_probabilities, variant_for_domain
from gr_runner.recognition.context import Context, Example
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.recognition.reads import ACTIONS, STATES, checked_reads, guarded_domain, is_declaration, reads_member
from gr_runner.recognition.scenario_starts import RefusedExamples, starts_tell_goals
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.storage.provenance.listed_files import without_file_list
from gr_runner.types import Json, canonical


@dataclass(frozen=True)
class RecognizerPlan:
    """Everything needed to check and to prepare a recognizer for one problem.

    Attributes:
        recognizer: Its config, or an instance that the user made.
        versions: The library versions that a saved recognizer's agents were trained with.
        rollout: The actor's settings, whose threshold of success holds for the recognizer's agents too.
        warnings: What `check` found about the views, and about the simulator in which those agents play.
    """

    recognizer: Component | Recognizer
    setup: ProblemSetup
    cache: ModelCache
    versions: dict[str, str] | None = None
    rollout: RolloutSettings | None = None
    warnings: list[str] = field(default_factory=list, init=False, compare=False)

    @property
    def name(self) -> str:
        if isinstance(self.recognizer, dict):
            return str(self.recognizer["name"])
        return type(self.recognizer).__name__

    @property
    def is_outside(self) -> bool:
        """Whether the config names an `OutsideMethod`, which answers a run's questions and is never prepared."""
        target = self.recognizer.get("_target_") if isinstance(self.recognizer, dict) else None
        return target is not None and hasattr(locate(target, "recognizer._target_"), "is_outside_method")

    @property
    def max_attempts(self) -> int | None:
        return self.rollout.max_attempts if self.rollout and self.rollout.require_success else None

    def as_json(self) -> Json:
        """The recognizer's config and what it is told: the assumed noise and sensors, and not the true ones."""
        setup, facts, candidates = self.setup, self.setup.facts, self.setup.candidates
        prior = None if candidates.prior is None else candidates.prior.tolist()
        return {
            "recognizer": self.recognizer,
            "environment": describe_domain(facts.domain),
            "observation_space": space_to_json(facts.observation_space),
            "action_space": None if facts.action_space is None else space_to_json(facts.action_space),
            "has_actions": facts.has_actions,
            "vocabulary": facts.vocabulary,
            "noise": setup.assumed_noise,
            "observe": setup.assumed_observe.model_dump(),
            "goals": candidates.goals,
            "goal_names": list(candidates.names.items()),
            "prior": "training" if setup.assume.prior == "training" else prior,
        }

    def build(self) -> Recognizer:
        """Returns a new recognizer, which has learned nothing."""
        if self.is_outside:
            raise ConfigError(
                f"recognizer={self.name} only answers the questions of a run, so it cannot be loaded or checked by "
                "itself. Score it with gr_runner.run or `gr-runner score`."
            )
        if isinstance(self.recognizer, dict):
            built = build(without_file_list(self.recognizer), "recognizer", methods=["learn_domain", "adapt", "score"])
        else:
            built = copy.deepcopy(self.recognizer)
        return variant_for_domain(built, self.setup.facts.domain)

    def context_for(self, recognizer: object) -> Context:
        """The context that holds only what this recognizer declares that it reads."""
        context, declared = self.context(), reads_member(recognizer)
        if not is_declaration(declared):
            return context
        reads = declared(context) if callable(declared) else declared
        context = context.limited_to(checked_reads(reads, f"`reads` of recognizer={self.name}"))
        context.domain = guarded_domain(context.domain, context.reads, recognizer)
        return context

    def context(self) -> Context:
        """All that any recognizer may know."""
        setup, facts, labelled = self.setup, self.setup.facts, self.setup.labelled
        noise: Noise = build(setup.assumed_noise, "assume.noise" if setup.assume.noise else "noise", methods=["start"])
        examples: Sequence[Example] | None = None if labelled is None else labelled.examples
        if examples is not None and starts_tell_goals(facts.domain, facts.goals, setup.training):
            examples = RefusedExamples(self.name, len(examples))
        return Context(
            domain=facts.domain.without_goals(),
            action_space=spaces.Discrete(len(setup.vocabulary)) if setup.vocabulary else facts.action_space,
            vocabulary=setup.vocabulary,
            observe=setup.assumed_observe,
            noise=noise,
            cache=self.cache,
            actor_keys=facts.actor_keys,
            state_space=without_keys(facts.observation_space, facts.domain.hidden_keys()),
            training=examples,
            training_subjects=None if labelled is None else labelled.subjects,
            training_copies=None if labelled is None else labelled.copies,
            training_candidates=None if labelled is None else labelled.candidates,
            actions_recorded=facts.has_actions,
            versions=self.versions,
            candidates=canonical(setup.candidates.goals),
            max_attempts=self.max_attempts,
        )

    def prepare(self) -> PreparedRecognizer:
        """Builds the recognizer and runs its first two phases, which train the agents that the cache lacks."""
        recognizer = self.build()
        context = self.context_for(recognizer)
        self.call_hooks(recognizer, context)
        return PreparedRecognizer(recognizer, context, self.setup.candidates.goals, self.setup.candidates.prior)

    def call_hooks(self, recognizer: Recognizer, context: Context) -> list[ModelSpec]:
        """Calls the optional `check_fit` and `models`, which precede the phases. Returns the specs from `models`."""
        goals = canonical(self.setup.candidates.goals)
        if check_fit := getattr(recognizer, "check_fit", None):
            check_fit(context, goals)
        models = getattr(recognizer, "models", None)
        return list(models(context, goals)) if models else []

    def check(self) -> list[ModelSpec]:
        """Refuses what cannot work, and returns the specs of the agents that the recognizer will ask for."""
        goals = self.setup.candidates.goals
        if len(goals) < 2:
            raise ConfigError(
                f"recognizer={self.name} needs two or more goals to choose from. "
                "List them in env.goals and do not set rollout=free, or add candidates with assume.goals."
            )
        self.setup.check_training()
        self._check_goal_is_hidden()
        if self.is_outside:
            return []
        recognizer = self.build()
        context = self.context_for(recognizer)
        self._warn_of_hidden_gap(context)
        if (member := reads_member(recognizer)) is not None and not is_declaration(member):
            self.warnings.append(
                f"recognizer={self.name} is given everything, since its `reads` is neither a list such as "
                "['states'] nor a method reads(context). If that member has another purpose, rename it."
            )
        if self.setup.assume.noise and context.action_space is not None:
            context.noise.start(context.action_space, np.random.default_rng(0))  # Refuses actions that do not suit it.
        try:
            if self.setup.candidates.prior is not None and not gives_probabilities(recognizer):
                raise ConfigError(
                    f"assume.prior has no effect on recognizer={self.name}, whose scores are not probabilities. "
                    "Set assume.prior=uniform."
                )
            specs = self.call_hooks(recognizer, context)
            self.require_a_channel(context)
            if specs:
                self._check_agent(specs[0])
        except ConfigError as error:
            from gr_runner.recognition.advice import advice  # Slow to import.

            raise UnfitRecognizerError(f"{error}\n{advice(self.name, self.setup, self.context())}") from None
        return specs

    def require_a_channel(self, context: Context) -> None:
        """Refuses a recognizer whose views would be empty, since the observer sees no channel that it reads."""
        channels = [channel for channel in (STATES, ACTIONS) if channel in context.reads]
        if set(channels).isdisjoint(context.observe.channels):
            context.require(self.name, *channels)

    def _warn_of_hidden_gap(self, context: Context) -> None:
        observe = context.observe
        reads_both = {STATES, ACTIONS} <= set(context.reads) & set(observe.channels)
        if observe.known_start and not observe.step_numbers and observe.modes != ["prefix"] and reads_both:
            self.warnings.append(
                f"observe.step_numbers=false hides the gap after the known start, so recognizer={self.name} may take "
                "the next state for the result of the first action. To avoid that, set 'observe.channels=[states]'."
            )

    def _check_goal_is_hidden(self) -> None:
        domain, revealing = self.setup.facts.domain.without_goals(), self.setup.facts.revealing
        if "states" not in self.setup.assumed_observe.channels:
            return
        if revealing is None:
            # A missing simulator is no error here, since stored episodes can be scored without one.
            with contextlib.suppress(UserError), inspection_env(domain) as env:
                revealing = conformance.check(domain, env, self.setup.candidates.goals).revealing
        shown = [key for key in revealing or () if key in self.setup.facts.shapes]
        if shown:
            raise ConfigError(f"recognizer={self.name} cannot be scored. {describe_leak(domain, shown)}")

    def _check_agent(self, spec: ModelSpec) -> None:
        """Refuses an agent that cannot be trained in the simulator, or cannot act on what the observer sees."""
        domain = self.setup.facts.domain.without_goals()
        try:
            with inspection_env(domain) as env:
                if misfit := self.setup.facts.simulator_misfit(env):
                    if set(self.setup.facts.shapes) == {"achieved_goal"}:
                        raise ConfigError("whole states are needed, and tracks hold positions alone.")
                    raise ConfigError(f"the dataset's spaces must be the simulator's, and there are {misfit}.")
                self.warnings.extend(conformance.check(domain, env, self.setup.candidates.goals).warnings)
                is_table = spec.learning.algorithm.target == TABULAR_TARGET
                needed = state_keys(env.observation_space) if is_table else parts_of(env.observation_space)
                if unseen := set(domain.hidden_keys()) & set(needed) - {"desired_goal"}:
                    raise ConfigError(f"it would need '{min(unseen)}', which observers do not see.")
                check_learner(spec, env)
        except ConfigError as error:
            raise ConfigError(
                f"recognizer={self.name} does not fit env={domain.name}. For its own agents, {error}"
            ) from None
