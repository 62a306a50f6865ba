"""Models on the Hugging Face Hub."""

import re
from pathlib import Path

from gr_runner.errors import ModelError, missing_extra
from gr_runner.tools import console

# The Zoo's repositories also hold unpacked copies, videos and metrics, none of which is needed.
_NEEDED = ["*.zip", "config.yml", "args.yml", "vec_normalize.pkl", "vecnormalize.pkl", "normalization.npz"]
_UNNEEDED = ["train_eval_metrics.zip"]


def fetch_from_hub(reference: str) -> Path:
    """`hf://OWNER/REPO`, with an optional `@REVISION`."""
    match = re.fullmatch(r"hf://([\w.-]+/[\w.-]+)(?:@([\w./-]+))?", reference)
    if match is None:
        raise ModelError(f"model.path={reference}: write hf://OWNER/REPO, or hf://OWNER/REPO@REVISION.")
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise missing_extra(f"model.path={reference}", "hub") from None
    try:
        with console.silenced():
            return Path(
                snapshot_download(match[1], revision=match[2], allow_patterns=_NEEDED, ignore_patterns=_UNNEEDED)
            )
    except Exception as error:
        raise ModelError(
            f"model.path={reference} cannot be fetched ({str(error).splitlines()[0]}). Check the name and the network; "
            "a private repository needs HF_TOKEN."
        ) from None
