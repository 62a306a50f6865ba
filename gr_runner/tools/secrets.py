"""Passwords in addresses. Files hold a mask; the password lives in the environment, which workers inherit."""

import json
import os
import re

MASK = "***"

_VARIABLE = "GR_RUNNER_SECRETS"
_AFTER_USER = re.compile(r"(?<=://)([^\s/:@]*:)[^\s/]+(?=@)")
_IN_QUERY = re.compile(r"(?i)([?&;](?:password|passwd|pwd|token)=)[^\s&;'\"]+")


def masked(text: str) -> str:
    for pattern in (_AFTER_USER, _IN_QUERY):
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def put_away(uri: str) -> str:
    """Returns it masked, and remembers it for `unmasked`."""
    if (mask := masked(uri)) != uri:
        os.environ[_VARIABLE] = json.dumps({**_known(), mask: uri})
    return mask


def unmasked(uri: str) -> str:
    return _known().get(uri, uri)


def _known() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))
