"""Keeping secrets, such as passwords and API keys, out of all that gr_runner stores or prints.

`concealed` moves each secret of a config into an environment variable, which workers inherit, and leaves the
reference `${oc.env:NAME}` in its place. `revealed` puts the values back where an object is built. `masked` and
`masked_values` replace secrets by `***` for display.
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
from gr_runner.tools.secret_spans import MASK, Span, in_addresses, in_value, is_secret, key_of_item, may_be_secret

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
    """The nested value of `key`, with each secret moved into an environment variable and replaced by a reference.

    The variable is named after the key, so changing a secret changes no cache key. With `replaces=False`, a variable
    that is set already keeps its value.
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

    return mapped_texts(value, key, conceal)


def stored_form_of_variable(name: str, value: str, key: str, setting: str) -> str:
    """What a config stores where `key` reads the environment variable `name`: its value, or a reference to a secret.

    `setting` is the key's text before its interpolations are resolved.
    """
    filled = re.sub(rf"\$\{{oc\.env:{re.escape(name)}\b[^{{}}]*\}}", lambda _: value, setting)
    fills_a_secret = value and any(value in filled[span.start : span.end] for span in in_value(filled, key))
    if name.startswith(_OUR_VARIABLES) or is_secret(name, value) or fills_a_secret:
        _known.add(value)
        return _reference_to(name)
    if _ARGUMENT_OF_A_CLASS.match(key) and may_be_secret(value) and not in_value(value) and not os.path.exists(value):
        # It may be a licence key or a commit's hash. A digest hides the former, and still tells runs apart.
        os.environ[_with_digest(name, value)] = value
        _known.add(value)
        return _reference_to(_with_digest(name, value))
    return _with_secret_parts_named(name, value)


def _with_digest(name: str, value: str) -> str:
    return f"{_OUR_VARIABLES}{name}_DIGEST_{hashlib.sha256(os.fsencode(value)).hexdigest()[:8].upper()}"


def _with_secret_parts_named(name: str, value: str) -> str:
    """The variable's value, with only the secrets in it replaced by references. A host name, say, is kept."""
    spans = in_value(value)
    _known.update(value[span.start : span.end] for span in spans)
    return _replaced(value, spans, lambda _: _reference_to(name))


def revealed(value: Any, key: str) -> Any:
    """The nested value with its references replaced by the secrets. Raises ConfigError if a variable is not set."""

    def reveal(text: str, key: str) -> str:
        if key.endswith(_NAMES_OF_CODE):  # Which code runs must be plain to see in the config.
            return text
        whole = text
        for name in dict.fromkeys(REFERENCE.findall(text)):
            whole = _with_variable(whole, name, key)
        if whole != text:
            _texts_before_revealing[whole] = text
        return whole

    return mapped_texts(value, key, reveal)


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
    """The inverse of `revealed`, for storing the settings of an object that was built."""
    if not _texts_before_revealing:
        return value
    return mapped_texts(value, "", lambda text, _: _texts_before_revealing.get(text, text))


def masked_values(value: Any, key: str = "") -> Any:
    """The nested value with `***` for each secret, for display. `masked` hides the same secrets from then on."""

    def shown(reference: re.Match[str]) -> str:
        digested = _WITH_DIGEST.search(reference[0])
        return f"{MASK}{digested[2].lower()}" if digested else MASK

    def mask(text: str, key: str) -> str:
        spans = in_value(text, key)
        _known.update(text[span.start : span.end] for span in spans)
        return _OUR_REFERENCE.sub(shown, _replaced(text, spans, lambda _: MASK))

    return mapped_texts(value, key, mask)


def masked(text: str) -> str:
    """A message with `***` for the credentials in any address, and for each secret that this process has handled."""
    text = _masked_addresses(text)
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_MASKED and secret in text:
            # A password that is an ordinary word must not be cut out of longer words.
            edge = r"\b" if secret.isalpha() or secret.isdigit() else ""
            text = re.sub(edge + re.escape(secret) + edge, MASK, text)
    return text


def stash_password(uri: str) -> str:
    """The address of an MLflow store with its password masked. `with_stashed_password` restores the password.

    A reference is not used here, since a received run could then send any variable to a server of its choice.
    """
    if (mask := _masked_addresses(uri)) != uri:
        os.environ[_ADDRESSES_VARIABLE] = json.dumps({**_addresses(), mask: uri})
    return mask


def with_stashed_password(uri: str) -> str:
    """The address as it was given to `stash_password`, in this process or in a parent of it."""
    return _addresses().get(uri, uri)


def _addresses() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_ADDRESSES_VARIABLE, "{}")))


def _masked_addresses(text: str) -> str:
    return _replaced(text, in_addresses(text), lambda _: MASK)


def _reference_to(name: str) -> str:
    return f"${{oc.env:{name}}}"


def _variable_for(place: str) -> str:
    name = _OUR_VARIABLES + re.sub(r"[^A-Za-z0-9]+", "_", place).strip("_").upper()
    # The checksum keeps apart keys that the line above gives one name, such as `api-key` and `api_key`.
    return name if re.fullmatch(r"[a-z0-9_./ \[\]]*", place) else f"{name}_{zlib.crc32(ascii(place).encode()):08X}"


def _replaced(text: str, spans: Sequence[Span], replacement: Callable[[Span], str]) -> str:
    parts, position = [], 0
    for span in spans:
        parts += [text[position : span.start], replacement(span)]
        position = span.end
    return "".join([*parts, text[position:]])


def mapped_texts(value: Any, key: str, change: Callable[[str, str], str]) -> Any:
    """Apply `change` to each text in a nested value, together with its dotted key."""
    if isinstance(value, dict):
        return {name: mapped_texts(item, f"{key}.{name}".lstrip("."), change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(
            mapped_texts(item, key_of_item(value, place, key), change) for place, item in enumerate(value)
        )
    if isinstance(value, str):
        return change(value, key)
    if type(value) is int and "pass" in key.lower() and (changed := change(str(value), key)) != str(value):
        return changed  # YAML reads a password of digits as a number.
    return value
