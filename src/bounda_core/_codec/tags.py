"""The names under which the members of a union are stored. This is part of the file format."""

import re
import typing
from collections import abc, deque
from typing import Any

from typing_inspection import typing_objects

from bounda_core._model.values.annotations import class_of, is_union, unqualified

_TOKENS = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\[\],]|[^\[\],'"]+|.""", re.DOTALL)
_CONTAINERS = {*abc.__all__, *(cls.__name__ for cls in (list, tuple, set, frozenset, dict, deque))}


def tag_of(member: Any) -> str:
    """The member's name, without the modules that `repr` would put in, and without any metadata."""
    member = unqualified(member)
    origin = class_of(member)
    if typing_objects.is_literal(origin):
        return "Literal"
    arguments = ",".join(map(tag_of, typing.get_args(member)))
    name = "Union" if is_union(member) else getattr(origin, "__name__", None) or repr(origin)
    return f"{name}[{arguments}]" if arguments else name


def tags_meant(stored: str, tags: list[str]) -> list[str]:
    """Those of `tags` that a stored tag may stand for."""
    if stored in tags:
        return [stored]
    if alike := [tag for tag in tags if _normal(tag) == _normal(stored)]:
        return alike
    name, has_arguments, _ = stored.partition("[")
    # Format 1 wrote metadata with its `repr`, whose brackets need not pair up.
    if "Annotated[" in stored or not has_arguments:
        return [tag for tag in tags if tag.partition("[")[0] == name]
    # It also wrote the name of a generic alias, where format 2 tags the state of a process with that of its value.
    return [] if name in _CONTAINERS else [tag for tag in tags if tag.partition("[")[0] in _CONTAINERS and "[" in tag]


def _normal(tag: str) -> str:
    """Without the `Annotated[...]` that format 1 wrote, and with the members of each union in one order."""
    # The types that are open, outermost first: each a name, and then its arguments so far.
    open_types = [[""]]
    current = ""
    for token in _TOKENS.findall(tag):
        if token == "[":
            open_types.append([current])
            current = ""
        elif token == "," and len(open_types) > 1:
            open_types[-1].append(current)
            current = ""
        elif token == "]" and len(open_types) > 1:
            name, *arguments = *open_types.pop(), current
            arguments = sorted(set(arguments)) if name == "Union" else arguments
            current = arguments[0] if name == "Annotated" else f"{name}[{','.join(arguments)}]"
        else:
            current += token
    return current if len(open_types) == 1 else tag
