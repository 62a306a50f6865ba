"""Whether an environment plays the same episode again from the same seed."""

import contextlib

import gymnasium as gym

from gr_runner.envs.checks.playing import MAX_STEPS, EpisodePlayer, TestEpisode, environment_key
from gr_runner.envs.checks.values import simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import global_generators_kept
from gr_runner.tools import console
from gr_runner.types import Goal

_RESETS = 6  # Two starts that are drawn from a few may be equal by chance.

_needs_every_seed: dict[tuple[object, ...], bool] = {}


def repeatability_warning(player: EpisodePlayer, goal: Goal, first: TestEpisode) -> str | None:
    """Plays seed 0 again, which gave the episode `first`. Returns a warning if the episode or its start differs."""
    starts = [player.play(goal, 0, 0) for _ in range(_RESETS)]
    if first.same_as(player.play(goal, 0, MAX_STEPS)) and all(start.same_as(starts[0]) for start in starts):
        return None
    # PyBullet carries contacts over from the last episode. That is harmless as long as whole runs repeat.
    is_panda = any(cls.__module__.startswith("panda_gym") for cls in type(player.env.unwrapped).__mro__)
    if is_panda and _first_episode(player.domain, goal).same_as(_first_episode(player.domain, goal)):
        return None
    return (
        f"{simulator_name(player.domain)} does not repeat an episode from its seed alone, so videos may fail and a run "
        "may not be reproducible. In its `reset`, call super().reset(seed=seed), restore everything that an episode "
        "changes, and draw every random number from self.np_random."
    )


def _first_episode(domain: Domain, goal: Goal) -> TestEpisode:
    with contextlib.closing(domain.make()) as env:
        return EpisodePlayer(domain, env).play(goal, 0, MAX_STEPS)


def needs_every_seed(domain: Domain, env: gym.Env, goal: Goal, random_start: bool) -> bool:
    """Whether `reset(seed=None)` reseeds from entropy, as panda-gym's does, and so makes a training unrepeatable.

    Only such an environment gets a seed at every reset in training. Seeding the others too would change the weights
    that are cached under their keys. `env` itself is not played in.
    """
    key = (*environment_key(domain, env), goal, random_start)
    if key not in _needs_every_seed:
        with global_generators_kept(), console.silenced():
            _needs_every_seed[key] = not _repeats_after_one_seed(domain, goal, random_start)
    return _needs_every_seed[key]


def _repeats_after_one_seed(domain: Domain, goal: Goal, random_start: bool) -> bool:
    with contextlib.closing(domain.make()) as env:
        player = EpisodePlayer(domain, env)
        first = player.play_after_one_seed(goal, random_start)
        if all(map(TestEpisode.same_as, first, player.play_after_one_seed(goal, random_start))):
            return True
    # An environment that remembers its earlier episodes still repeats when it is built anew.
    with contextlib.closing(domain.make()) as fresh:
        again = EpisodePlayer(domain, fresh).play_after_one_seed(goal, random_start)
    return all(map(TestEpisode.same_as, first, again))
