"""Finds recordings that are stored in several versions, such as moved, or with a little noise added.

No two versions share a point. But their shapes are far nearer to each other than to any other path, and the signs of
their wobble agree. Honest repeats of one route have near shapes too, but each has noise of its own.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from gr_runner.recognition.duplicates.stretches import rounding_error

_OUTLINE_POINTS = 16  # Shapes are compared at this many points. Shorter paths are left out.
_MOST_VERSIONS = 6
_LEAST_SHARE = 0.5  # At least this share of the paths must have another version.
_LEAST_REVERSALS = 0.6  # Noise changes its sign at most steps, and a curve that two routes share does not.
_LEAST_WOBBLES, _LEAST_AGREEMENT = 16, 0.75  # This share of at least 16 signs must agree. By chance, half do.


def versions_of_recordings(paths: Sequence[np.ndarray], goals: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Finds the pairs of versions among arrays (points, coordinates); none unless many paths have other versions."""
    signs = [_signs_of_wobble(path) for path in paths]
    pairs = [(one, other) for one, other in _near_pairs(paths, goals) if _signs_agree(signs[one], signs[other])]
    with_versions = set(np.ravel(pairs).tolist())
    if len(with_versions) < _LEAST_SHARE * len(paths):
        return []
    reversals = np.concatenate([signs[path][1:] * signs[path][:-1] for path in with_versions])
    return pairs if (reversals < 0).sum() > _LEAST_REVERSALS * np.count_nonzero(reversals) else []


def _signs_agree(signs: np.ndarray, other_signs: np.ndarray) -> bool:
    compared = np.count_nonzero(signs * other_signs)
    return bool(compared >= _LEAST_WOBBLES and (signs * other_signs > 0).sum() > _LEAST_AGREEMENT * compared)


def _near_pairs(paths: Sequence[np.ndarray], goals: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs of equally long paths, whose shapes are twice as near as those of other paths toward the same goal."""
    from scipy.spatial import KDTree  # Slow to import.

    toward: dict[Hashable, list[int]] = {}
    for number, (path, goal) in enumerate(zip(paths, goals, strict=True)):
        if len(path) >= _OUTLINE_POINTS:
            toward.setdefault(goal, []).append(number)
    pairs = []
    for numbers in (numbers for numbers in toward.values() if len(numbers) > 2):
        outlines = np.array([paths[n][np.linspace(0, len(paths[n]) - 1, _OUTLINE_POINTS).astype(int)] for n in numbers])
        shapes = (outlines - outlines.mean(axis=1, keepdims=True)).reshape(len(numbers), -1)
        gaps, nearest = KDTree(shapes).query(shapes, k=range(2, min(_MOST_VERSIONS + 1, len(numbers)) + 1))
        for own, its_gaps, others in zip(numbers, gaps, nearest, strict=True):
            count = 1 + np.flatnonzero(its_gaps[:-1] < its_gaps[1:] / 2).max(initial=-1)
            pairs += [(own, numbers[n]) for n in others[:count] if len(paths[numbers[n]]) == len(paths[own])]
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})


def _signs_of_wobble(path: np.ndarray) -> np.ndarray:
    """The signs of the third differences, with 0 where one may be rounding, or is so large that it is a corner."""
    wobbles = np.diff(path, 3, axis=0)  # A smooth curve contributes little to these.
    sizes = np.abs(wobbles)
    usual = np.median(sizes) if sizes.size else 0
    return np.sign(wobbles) * ((sizes > 8 * rounding_error(path)) & (sizes < 3 * usual))
