"""Reads the files of a model that release 0.1 saved."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gr_runner.types import Json

_NORMALIZER_MODULE = b"gr_runner.agents.training.normalizer"
_DEFAULT_BUFFER_SIZE = 1_000_000


def requested_params(saved: Json, manifest: Json | None, buffer_never_filled: bool) -> Json:
    """The parameters that the user asked for, which training may have changed. `saved` is the JSON in one of our zips.

    Release 0.1 did not record them in the zip, but its manifest has those that the config set.
    """
    if (recorded := saved.get("gr_runner_asked")) is not None:
        return dict(recorded)
    configured = manifest["spec"]["algorithm"]["params"] if manifest else {}
    # A buffer that never filled had been cut to the length of the training.
    return {"buffer_size": _DEFAULT_BUFFER_SIZE if buffer_never_filled else None, **configured}


def restore_statistics(normalizer: Any) -> None:
    """Fills `obs_rms` of a normaliser that a callback pickled under 0.1, which kept the values only in `moments`."""
    if "moments" not in vars(normalizer) or not normalizer.norm_obs:
        return
    moments, end = normalizer.moments, 0
    normalizer.obs_rms = {}
    for key, shape in normalizer._shapes.items():
        start, end = end, end + int(np.prod(shape))
        mean, var = moments.mean[start:end].reshape(shape), moments.var[start:end].reshape(shape)
        normalizer.obs_rms[key] = SimpleNamespace(mean=mean, var=var, count=moments.count)


def restored_statistics_mark(statistics: Path | None) -> list[str]:
    """An addition to the digests that identify a model. Release 0.1 loaded such statistics blank, and acted wrongly."""
    is_from_0_1 = statistics and statistics.suffix == ".pkl" and _NORMALIZER_MODULE in statistics.read_bytes()
    return ["recovered"] if is_from_0_1 else []
