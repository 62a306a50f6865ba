"""What kind of observations a space holds, as SB3 sorts them."""

from gymnasium import spaces

from gr_runner.envs.spaces import is_picture, parts_of


def has_image(space: spaces.Space) -> bool:
    return any(map(is_picture, parts_of(space).values()))


def is_dict_of_vectors(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and not has_image(space)


def normalizable_keys(space: spaces.Space) -> list[str]:
    """Images are scaled by the policy, and bits and categories need no scaling."""
    return [key for key, part in parts_of(space).items() if isinstance(part, spaces.Box) and not is_picture(part)]
