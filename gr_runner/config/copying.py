"""Copies of OmegaConf's configs. A sweep takes one for each job, and `copy.deepcopy` is slow."""

import collections
import copy
from typing import TypeVar

from omegaconf import Node

NodeT = TypeVar("NodeT", bound=Node)


def copied(node: NodeT, parent: Node | None = None) -> NodeT:
    """Shares nothing with `node` that either could change."""
    new, metadata = object.__new__(type(node)), object.__new__(type(node.__dict__["_metadata"]))
    state, facts = new.__dict__, metadata.__dict__
    state.update(node.__dict__)
    facts.update(state["_metadata"].__dict__)
    state["_metadata"], state["_parent"], state["_flags_cache"] = metadata, parent, None
    facts["flags"] = facts["flags"].copy()
    if "_content" not in state:
        return new

    resolved, content = facts["resolver_cache"], state["_content"]
    facts["resolver_cache"] = copy.deepcopy(resolved) if resolved else collections.defaultdict(dict)
    if isinstance(content, dict):
        state["_content"] = {key: copied(child, new) for key, child in content.items()}
    elif isinstance(content, list):
        state["_content"] = [copied(child, new) for child in content]
    elif isinstance(content, Node):
        state["_content"] = copied(content, new)
    return new
