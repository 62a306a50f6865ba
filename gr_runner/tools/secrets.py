"""A config holds no secret, only a reference to the environment variable that has it: `${oc.env:NAME}`.

A secret that was typed, or written in a file, is first moved into a variable of ours, which workers inherit. So
whatever is written or hashed is free of secrets. `revealed` puts the values back where an object is built.
"""

import hashlib
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from gr_runner.errors import ConfigError
from gr_runner.tools.secret_spans import MASK, Span, in_addresses, in_value, is_secret, may_be_secret

__all__ = ["MASK"]

REFERENCE = re.compile(r"\$\{oc\.env:(\w+)\}")

_OUR_VARIABLES = "GR_RUNNER_SECRET_"
_OUR_REFERENCE = re.compile(rf"\$\{{oc\.env:{_OUR_VARIABLES}\w+\}}")
_ADDRESSES_VARIABLE = "GR_RUNNER_SECRETS"
_NAMES_OF_CODE = ("._target_", ".id")
_ARGUMENT_OF_A_CLASS = re.compile(
    r"(recognizer(?!\.agent\.)|actor|noise|env|rollout\.env|observe\.own_modes)\.(?!(name|id|task|_target_)$)"
)
_WITH_DIGEST = re.compile(rf"{_OUR_VARIABLES}(\w+)_DIGEST_([0-9A-F]{{8}})")
_SHORTEST_MASKED = 4

_known: set[str] = set()
"""The secrets that this process has handled."""
_texts_before_revealing: dict[str, str] = {}


def concealed(value: Any, key: str = "", replaces: bool = True) -> Any:
    """With a reference for each secret. Its variable is named after `key`, so a new secret changes no result.

    Unless `replaces`, a variable that is set already keeps its value.
    """

    def conceal(text: str, key: str) -> str:
        earlier: Counter[str] = Counter()

        def reference(span: Span) -> str:
            name, secret = _variable_for(f"{key} {span.label}".strip()), text[span.start : span.end]
            earlier[name] += 1
            name += f"_{earlier[name]}" if earlier[name] > 1 else ""
            if replaces or name not in os.environ:
                os.environ[name] = secret
            _known.add(secret)
            return _reference_to(name)

        return _replaced(text, in_value(text, key), reference)

    return _mapped(value, key, conceal)


def stored_form_of_variable(name: str, value: str, key: str, setting: str) -> str:
    """What a config holds for an environment variable that `key` reads. `setting` is that key's unresolved text."""
    filled = re.sub(rf"\$\{{oc\.env:{re.escape(name)}\b[^{{}}]*\}}", lambda _: value, setting)
    fills_a_secret = value and any(value in filled[span.start : span.end] for span in in_value(filled, key))
    if name.startswith(_OUR_VARIABLES) or is_secret(name, value) or fills_a_secret:
        _known.add(value)
        return _reference_to(name)
    if _ARGUMENT_OF_A_CLASS.match(key) and may_be_secret(value) and not in_value(value) and not os.path.exists(value):
        # A licence and a commit's hash look alike. The digest hides the first, and lets the second tell runs apart.
        os.environ[_with_digest(name, value)] = value
        _known.add(value)
        return _reference_to(_with_digest(name, value))
    return _with_secret_parts_named(name, value)


def _with_digest(name: str, value: str) -> str:
    return f"{_OUR_VARIABLES}{name}_DIGEST_{hashlib.sha256(os.fsencode(value)).hexdigest()[:8].upper()}"


def _with_secret_parts_named(name: str, value: str) -> str:
    """The rest of an address is a setting like any other, and is kept."""
    spans = in_value(value)
    _known.update(value[span.start : span.end] for span in spans)
    return _replaced(value, spans, lambda _: _reference_to(name))


def revealed(value: Any, key: str) -> Any:
    """With the secrets themselves. Raises ConfigError if a variable is not set."""

    def reveal(text: str, key: str) -> str:
        if key.endswith(_NAMES_OF_CODE):  # Which code runs must be plain to see in the config.
            return text
        whole = text
        for name in dict.fromkeys(REFERENCE.findall(text)):
            whole = _with_variable(whole, name, key)
        if whole != text:
            _texts_before_revealing[whole] = text
        return whole

    return _mapped(value, key, reveal)


def _with_variable(text: str, name: str, key: str) -> str:
    if name not in os.environ and (match := _WITH_DIGEST.fullmatch(name)):
        if _with_digest(match[1], os.environ.get(match[1], "")) != name:
            raise ConfigError(
                f"{key} came from the environment variable {match[1]}, and was not stored because it may be a secret. "
                f"Set {match[1]} to the value that it had, or {name} to a secret that has replaced it."
            )
        os.environ[name] = os.environ[match[1]]
    if name not in os.environ:
        raise ConfigError(
            f"{key}={text} needs a secret, and secrets are never stored. "
            f"Set the environment variable {name} to give it again."
        )
    value, reference = os.environ[name], _reference_to(name)
    if not name.startswith(_OUR_VARIABLES):  # Ours hold the secret alone. The user's may hold a whole address.
        if (address := _with_secret_parts_named(name, value)) != value and address in text:
            return text.replace(address, value)
        if "://" in value and "://" in text.partition(reference)[0]:
            raise ConfigError(f"{key}={text} came from the variable {name}. Set that to this address again.")
    _known.add(value)
    return text.replace(reference, value)


def unrevealed(value: Any) -> Any:
    """Undoes `revealed`, for the settings of an object that was built."""
    if not _texts_before_revealing:
        return value
    return _mapped(value, "", lambda text, _: _texts_before_revealing.get(text, text))


def masked_values(value: Any, key: str = "") -> Any:
    """For showing a config, which may have been stored with its secrets. `masked` then knows these too."""

    def shown(reference: re.Match[str]) -> str:
        digested = _WITH_DIGEST.search(reference[0])
        return f"{MASK}{digested[2].lower()}" if digested else MASK

    def mask(text: str, key: str) -> str:
        spans = in_value(text, key)
        _known.update(text[span.start : span.end] for span in spans)
        return _OUR_REFERENCE.sub(shown, _replaced(text, spans, lambda _: MASK))

    return _mapped(value, key, mask)


def masked(text: str) -> str:
    """For messages and logs: without the credentials in any address, and without the secrets that are in use."""
    text = _masked_addresses(text)
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_MASKED and secret in text:
            # A password that is an ordinary word must not be cut out of longer words.
            edge = r"\b" if secret.isalpha() or secret.isdigit() else ""
            text = re.sub(edge + re.escape(secret) + edge, MASK, text)
    return text


def stash_password(uri: str) -> str:
    """Masks the address of an MLflow store, and remembers it for `with_stashed_password`.

    It holds no reference, or a received run could have any of our variables sent to a server of its choice.
    """
    if (mask := _masked_addresses(uri)) != uri:
        os.environ[_ADDRESSES_VARIABLE] = json.dumps({**_addresses(), mask: uri})
    return mask


def with_stashed_password(uri: str) -> str:
    return _addresses().get(uri, uri)


def _addresses() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_ADDRESSES_VARIABLE, "{}")))


def _masked_addresses(text: str) -> str:
    return _replaced(text, in_addresses(text), lambda _: MASK)


def _reference_to(name: str) -> str:
    return f"${{oc.env:{name}}}"


def _variable_for(place: str) -> str:
    name = _OUR_VARIABLES + re.sub(r"[^A-Za-z0-9]+", "_", place).strip("_").upper()
    # Places that differ only in other characters must not share a variable.
    return name if re.fullmatch(r"[a-z0-9_./ \[\]]*", place) else f"{name}_{zlib.crc32(ascii(place).encode()):08X}"


def _replaced(text: str, spans: Sequence[Span], replacement: Callable[[Span], str]) -> str:
    parts, position = [], 0
    for span in spans:
        parts += [text[position : span.start], replacement(span)]
        position = span.end
    return "".join([*parts, text[position:]])


def _mapped(value: Any, key: str, change: Callable[[str, str], str]) -> Any:
    """Applies `change` to each text in nested values, with its dotted key."""
    if isinstance(value, dict):
        return {name: _mapped(item, f"{key}.{name}".lstrip("."), change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, f"{key}[{place}]", change) for place, item in enumerate(value))
    if isinstance(value, str):
        return change(value, key)
    if type(value) is int and "pass" in key.lower() and (changed := change(str(value), key)) != str(value):
        return changed  # YAML reads a password of digits as a number.
    return value
