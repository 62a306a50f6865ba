"""GRAML (Shamir and Mirsky, arXiv 2505.03941): a learned similarity between the query and example traces."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count
from gr_runner.envs.spaces import Categorical, Choices
from gr_runner.errors import ConfigError
from gr_runner.recognition.agent_recognizer import AgentRecognizer, require_episodes
from gr_runner.recognition.context import Context
from gr_runner.storage.migrations.added_keys import without_added_defaults
from gr_runner.storage.provenance.opened_files import files_read_by
from gr_runner.storage.provenance.own_sources import digest_of, own_sources
from gr_runner.tools import seeding
from gr_runner.tools.files import json_digest
from gr_runner.types import Goal, Json, Observation, goal_identity, state_matrix

METRIC_VERSION = 1
_METRIC_FILE = "metric.pt"


class _Trace(NamedTuple):
    episode: Observation
    features: np.ndarray


class Graml(AgentRecognizer):
    """Scores a goal by the mean similarity exp(−‖h(view) − h(example)‖₁) over `examples` simulated traces toward it.

    The embedding h is an LSTM with `hidden_size` units, which reads `trace_steps` evenly spaced steps of a trace.
    `learn_domain` trains it to tell whether two traces share a goal. It uses `pairs` pairs, drawn from `base_episodes`
    episodes toward each of `base_goals` goals that are not candidates, and keeps the result in the model cache.
    """

    base_goals: Annotated[Count, Field(ge=2)]
    base_episodes: Count
    pairs: Count
    hidden_size: Count
    trace_steps: Count
    examples: Count

    reads = ("states", "actions", "simulator")

    _examples: list[list[np.ndarray]]

    def _base_goals(self, context: Context, goals: Sequence[Goal]) -> list[Goal]:
        held_out = [None, *map(goal_identity, goals)]
        pool = context.domain.goal_pool()
        shuffled = [pool[index] for index in seeding.stream(self.seed, "base goals").permutation(len(pool))]
        others = [goal for goal in shuffled if goal_identity(goal) not in held_out][: self.base_goals]
        if len(others) < 2:
            raise ConfigError("recognizer=graml learns on goals other than the candidates, and this domain lists none.")
        return others

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        self._base_goals(context, goals)

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return self.specs(context, [*self._base_goals(context, goals), *goals])

    def _features(self, observation: Observation) -> np.ndarray:
        parts = [] if observation.states is None else [state_matrix(observation.states)]
        if observation.actions is not None:
            space, actions = self._context.action_space, observation.actions
            parts.append(
                Choices.of(space).one_hot(actions) if isinstance(space, Categorical) else state_matrix(actions)
            )
        return np.hstack(parts, dtype=np.float32)

    def _resampled(self, count: int) -> np.ndarray:
        """The indices of the steps that the LSTM reads, of a trace with `count` steps."""
        return np.linspace(0, count - 1, self.trace_steps).round().astype(int)

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        from gr_runner.recognition.policies.siamese import Siamese

        self._context = context
        base_goals = self._base_goals(context, goals)
        specs = self.specs(context, base_goals)
        key = self._metric_key(context, base_goals, specs)

        def build(folder: Path, checkpoint: Path) -> Json:
            seed = seeding.derive(self.seed, "base episodes")
            played = context.simulate(context.agents(specs), base_goals, self.base_episodes, seed)
            traces = [[_Trace(seen, self._features(seen)) for seen in group] for group in played if len(group) > 1]
            if len(traces) < 2:
                raise ConfigError(
                    f"recognizer={self.name} needs two episodes toward each of two goals to learn from, and its own "
                    "agents gave fewer. Raise recognizer.base_episodes or recognizer.agent.train.timesteps."
                )
            rng = seeding.stream(self.seed, "pairs")
            every_step = np.concatenate([trace.features for group in traces for trace in group])
            metric = Siamese.trained(
                every_step, self.hidden_size, self.pairs, lambda: self._pair(traces, rng), self.seed
            )
            metric.save(folder / _METRIC_FILE)
            return {"label": f"graml metric on {context.domain.name}", "timesteps": self.pairs}

        record = context.used_models.setdefault(key, context.cache.obtain_entry(key, build))
        self._metric = Siamese.load(record.path / _METRIC_FILE)

    def _metric_key(self, context: Context, base_goals: list[Goal], specs: list[ModelSpec]) -> str:
        settings = self.model_dump(include={"seed", "base_episodes", "pairs", "hidden_size", "trace_steps"})
        for_training = context.observe.model_dump(exclude={"fractions", "steps"})
        observer = without_added_defaults({"observe": for_training})["observe"]
        noise = [type(context.noise).__qualname__, repr(vars(context.noise))]
        key = json_digest([METRIC_VERSION, settings, observer, noise, base_goals, [spec.key for spec in specs]])
        # The user's code can shape the metric through a subclass, a noise or a mode.
        classes = [f"{kind.__module__}.{kind.__qualname__}" for kind in (type(self), type(context.noise))]
        if sources := own_sources([classes, context.observe.model_dump(include={"own_modes"})]):
            key = json_digest([key, digest_of(sources)])
        if files := files_read_by(sources):
            key = json_digest([key, files])
        return key

    def _pair(self, traces: list[list[_Trace]], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, bool]:
        """Draws a view of one trace and another trace at the same steps, and says whether they share a goal."""
        same = bool(rng.random() < 0.5)
        own = rng.integers(len(traces))
        other = own if same else (own + rng.integers(1, len(traces))) % len(traces)
        first = rng.integers(len(traces[own]))
        second = (first + rng.integers(1, len(traces[other]))) % len(traces[other])
        kept = self._context.observer.random_steps(traces[own][first].episode, rng)
        picks = self._resampled(len(kept))
        numbers = kept[picks] if self._context.observe.step_numbers else picks
        return traces[own][first].features[kept[picks]], _at_steps(traces[other][second].features, numbers), same

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        agents = context.agents(self.specs(context, goals))
        played = context.simulate(agents, goals, self.examples, seeding.derive(self.seed, "examples"))
        require_episodes(played, goals, self.name)
        self._examples = [[self._features(episode) for episode in episodes] for episodes in played]

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._similarities([(view, self._resampled(len(view))[None]) for view in observations])

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        picks = np.stack([self._resampled(count) for count in range(1, max(map(len, observations)) + 1)])
        return self._similarities([(view, picks[: len(view)]) for view in observations])

    def _similarities(self, picked: list[tuple[Observation, np.ndarray]]) -> np.ndarray:
        """Scores each row of a view's picked steps, against the examples as seen at the same step numbers."""
        queries = self._metric.embed(np.concatenate([self._features(view)[picks] for view, picks in picked]))
        steps = np.concatenate([view.steps[picks] for view, picks in picked])
        distinct, index = np.unique(steps, axis=0, return_inverse=True)  # Prefixes of one length have the same steps.
        scores = []
        for examples in self._examples:
            embedded = (self._metric.embed(_at_steps(example, distinct))[index.ravel()] for example in examples)
            scores.append(np.mean([similarity(queries, each) for each in embedded], axis=0))
        return np.transpose(scores)


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp(-np.abs(first.astype(np.float64) - second).sum(axis=-1))


def _at_steps(trace: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The rows of a trace at these step numbers. Beyond its end, the last row is repeated."""
    return trace[np.minimum(steps, len(trace) - 1)]
