"""Making simulators repeatable that draw from the global generators, or from those inside their spaces.

Where a simulator seeds one of these generators itself, it repeats already, and that generator is left alone.
"""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np

from gr_runner.envs.wrappers import layers_of

_BUILD_SEED, _OTHER_SEED = 0, 1
_SEEDS_GLOBALS = "_seeds_global_generators"  # An attribute of a simulator whose constructor seeds them.
_CAME_UNSEEDED = "_came_unseeded"  # An attribute of a space: whether it had no generator when first seen.
_SPACE_STREAM = 2  # Keeps the spaces' draws apart from those of a generator with the bare seed.


def built_repeatably(build: Callable[[], gym.Env]) -> gym.Env:
    """Call `build` so that every copy of a simulator is alike, even if its constructor draws from global generators.

    If the generators end in the same state from two different seeds, the constructor seeded them itself.
    """
    with global_generators_kept():
        _seed_global_generators(_BUILD_SEED)
        untouched, env = _generator_states(), build()
        if _generator_states() == untouched:
            return env
        env.close()  # Build it again, since these draws may have come from an import, which happens only once.
        final_states = []
        for seed in (_OTHER_SEED, _BUILD_SEED):
            _seed_global_generators(seed)
            env = build()
            final_states.append(_generator_states())
            if seed == _OTHER_SEED:
                env.close()
        if all(one != other for one, other in zip(*final_states, strict=True)):
            return env
        restore_its_seeding = _snapshot()
    restore_its_seeding()
    setattr(env.unwrapped, _SEEDS_GLOBALS, True)
    return env


@contextlib.contextmanager
def independent_episode(env: gym.Env, seed: int) -> Iterator[None]:
    """An episode that is reset with `seed` inside the block depends on nothing that came before it."""
    for layer in layers_of(env):
        if hasattr(layer, "was_real_done"):  # SB3's EpisodicLifeEnv would go on with the next life of the same game.
            layer.was_real_done = True
    seed_spaces(env, seed)
    with contextlib.nullcontext() if hasattr(env.unwrapped, _SEEDS_GLOBALS) else global_generators_kept():
        seed_globals(env, seed)
        yield


def seed_globals(env: gym.Env, seed: int) -> None:
    """Seed the generators of Python, NumPy and torch, unless the simulator has seeded them itself."""
    if not hasattr(env.unwrapped, _SEEDS_GLOBALS):
        _seed_global_generators(seed)


def seed_spaces(env: gym.Env, seed: int, actions_too: bool = True) -> None:
    """Seed the spaces, in case the simulator samples them. They share one generator, since `Space.seed` is slow."""
    simulator, generator = env.unwrapped, np.random.default_rng([seed, _SPACE_STREAM])
    actions = _leaves(getattr(simulator, "action_space", None))
    for space in (*_leaves(getattr(simulator, "observation_space", None)), *actions):
        came_unseeded = vars(space).setdefault(_CAME_UNSEEDED, getattr(space, "_np_random", None) is None)
        if came_unseeded and (actions_too or not any(space is other for other in actions)):
            space._np_random = generator


def _leaves(space: gym.Space | None) -> list[gym.Space]:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        parts = space.spaces.values() if isinstance(space, gym.spaces.Dict) else space.spaces
        return [leaf for part in parts for leaf in _leaves(part)]
    return [space] if isinstance(space, gym.Space) else []


@contextlib.contextmanager
def global_generators_kept() -> Iterator[None]:
    """Restore the global generators after the block, so that the caller's own random streams are not disturbed."""
    restore = _snapshot()
    try:
        yield
    finally:
        restore()


def _snapshot() -> Callable[[], None]:
    """Return a function that puts the global generators back into their present state."""
    torch = sys.modules.get("torch")  # Unless something has imported it, nothing draws from it.
    python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()

    def restore() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)

    return restore


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _generator_states() -> tuple[object, object]:
    """The states of Python's generator and of NumPy's, in a form that can be compared."""
    numpy_state = np.random.get_state(legacy=False)["state"]
    return random.getstate(), (numpy_state["key"].tobytes(), numpy_state["pos"])
