"""Tells library classes in `policy_kwargs`, such as `ReLU`, from the user's own, without importing torch."""

from gr_runner.types import Json

CLASS_ARGUMENTS = ("activation_fn", "optimizer_class", "features_extractor_class")
"""The entries of `policy_kwargs` whose value is a class."""

_LIBRARY_PREFIXES = ("", "nn", "th", "torch", "stable_baselines3")


def library_name(name: str) -> str | None:
    """`relu` for `ReLU`, `nn.ReLU` and `torch.nn.ReLU`. None for another dotted name, which is the user's class."""
    module, _, short = name.rpartition(".")
    return short.lower() if module.partition(".")[0] in _LIBRARY_PREFIXES else None


def own_classes(params: Json) -> dict[str, str]:
    """The user's classes that an algorithm's parameters name, under `policy` or their key in `policy_kwargs`."""
    named = {"policy": params["policy"]} if "." in str(params.get("policy")) else {}
    for argument, name in (params.get("policy_kwargs") or {}).items():
        if argument in CLASS_ARGUMENTS and isinstance(name, str) and library_name(name) is None:
            named[argument] = name
    return named
