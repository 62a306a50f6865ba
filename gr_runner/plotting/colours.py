"""The colours that all figures share."""

import colorsys

Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

_PALETTE = bytes.fromhex(
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf "  # matplotlib's own ten.
    "000080 00ff00 ffd700 ff00ff 008080 000000 fa8072 800000 006400 40e0d0"
)
_GOLDEN_SHARE = (5**0.5 - 1) / 2  # Hues at steps of the golden ratio never repeat, and spread evenly.
_SHADES = ((0.85, 0.85), (0.9, 0.55), (0.5, 0.9))  # Saturation and brightness.


def colour(index: int) -> Colour:
    """A different colour for every index. Only the first twenty are easy to tell apart."""
    if 3 * index < len(_PALETTE):
        red, green, blue = _PALETTE[3 * index : 3 * index + 3]
        return red / 255, green / 255, blue / 255
    return colorsys.hsv_to_rgb(index * _GOLDEN_SHARE % 1, *_SHADES[index % len(_SHADES)])
