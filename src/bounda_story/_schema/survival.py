"""Whether every value that was stored under one form reads, with nothing lost, under another.

This follows the readers in `bounda_core/_codec`. A property test holds the two together.
"""

import re

from bounda_core._testing.spellings import VARIES, tags_meant, text_of
from bounda_story._schema.nodes import (
    CHOICES,
    COLLECTIONS,
    NULL,
    NUMBER,
    NUMBERS,
    RECORDS,
    SETS,
    TAGGED,
    TEXT,
    Node,
    json_kind,
    reads,
    writes,
)

# What each scalar may become. The text of a date or a number says all that it did. A float does not hold every int.
_WIDER = {
    "bool": {"int", "float"},
    "int": {"Decimal"},
    "float": {"Decimal"},
    "bytes": {"bytearray"},
    "bytearray": {"bytes"},
    "date": {"datetime", "str"},
    **{kind: {"str"} for kind in ("datetime", "time", "Decimal", "UUID", "Path")},
}
_HOLD_A_DEQUE = frozenset({"deque", "Sequence", "MutableSequence", "Collection", "Iterable", "Reversible"})
# No text is the spelling of two of these.
_DISTINCT_TEXTS = frozenset({"date", "datetime", "time", "Decimal", "UUID", "float"})


class Reading:
    """What comes of reading old data. Each of `losses` is a clause that says where and why it does not survive."""

    def __init__(self, old: Node, new: Node, path: str = "") -> None:
        self.losses: list[str] = []
        # The paths of those, and of the ones where a field is gone.
        self.lost_at: list[str] = []
        self.dropped: list[str] = []
        # The defaults that stand in for fields which the old data lacks, by their paths.
        self.defaults: dict[str, str] = {}
        # Whether what is read would be written as the very same JSON.
        self.exact = True
        self._open: set[tuple[Node, Node]] = set()
        self._read(old, new, path)

    def _lose(self, path: str, why: str) -> None:
        self.losses.append(f"{path.lstrip('.') or 'it'} {why}")
        self.lost_at.append(path.lstrip("."))

    def _cannot(self, old: Node, new: Node, path: str) -> None:
        why = f"was stored as {old}, and not all of that reads as {new}"
        if (old.kind, new.kind) == ("int", "float"):
            why += ", which is only exact up to 2**53 (int | float holds both)"
        self._lose(path, why)

    def _read(self, old: Node, new: Node, path: str) -> None:
        if (old, new) in self._open:
            return
        self._open.add((old, new))
        if "optional" in (old.kind, new.kind) and new.kind != "Any":
            self._optional(old, new, path)
        elif new.kind == "Any":
            if not _is_plain(old, set()):
                self._cannot(old, new, path)
        elif new.kind == "union":
            (self._union if old.kind == "union" else self._into_union)(old, new, path)
        elif old.values or new.values:
            self._choice(old, new, path)
        elif old.kind in RECORDS and new.kind in RECORDS and (old.kind == "named tuple") == (new.kind == "named tuple"):
            self._record(old, new, path)
        elif old.parts or old.kind == "named tuple":
            self._container(old, new, path)
        elif old.kind == new.kind == "registered" and (old.name, old.tags) != (new.name, new.tags):
            self._lose(path, f"was read by {old.tags[0]} as {old}, and nothing shows that {new.tags[0]} reads it too")
        elif (old.kind, old.name) != (new.kind, new.name):
            self.exact &= new.kind == "str" or (old.kind in NUMBERS and new.kind in NUMBERS)
            if new.kind not in _WIDER.get(old.kind, ()):
                self._cannot(old, new, path)
        self._open.remove((old, new))

    def _optional(self, old: Node, new: Node, path: str) -> None:
        inner = old.parts[0] if old.kind == "optional" else old
        if new.kind != "optional":
            if None not in new.values.values() or new.kind == "enum":
                self._lose(path, "may be stored as null, and is no longer optional")
            self._read(inner, new, path)
        elif old.kind == "enum" and NULL in writes(old):
            self._lose(path, "has a member that is stored as null, which would now read as None")
        elif old.kind != "None":
            self._read(_without_none(inner), new.parts[0], path)

    def _union(self, old: Node, new: Node, path: str) -> None:
        for tag, member in zip(old.tags, old.parts, strict=True):
            meant = tags_meant(tag, new.tags)
            if len(meant) == 1:
                self._read(member, new.parts[new.tags.index(meant[0])], f"{path}({tag})")
            else:
                self._lose(path, f"may be stored as a {tag}, under that name, which is none of {new}")

    def _into_union(self, old: Node, new: Node, path: str) -> None:
        """Old data names no member. It reads as the one that would write it so, or else as the only one that can."""
        self.exact = False
        readings = {member: Reading(old, member, path) for member in new.parts}
        fitting = [member for member in new.parts if not readings[member].losses]
        if not fitting or TAGGED in writes(old):
            self._cannot(old, new, path)
            return
        best = max(fitting, key=lambda member: (readings[member].exact, member.kind == old.kind))
        for tag, rival in zip(new.tags, new.parts, strict=True):
            agree = rival is best or (best.kind in NUMBERS and rival.kind in NUMBERS)
            if not agree and (_overlap(old, rival, set()) if readings[best].exact else writes(old) & reads(rival)):
                self._lose(path, f"was stored as {old}, with nothing to tell that from a {tag}")
        self.defaults |= readings[best].defaults

    def _choice(self, old: Node, new: Node, path: str) -> None:
        stored = old.values.values()
        if not stored or (old.kind == "flags" and new.kind not in ("flags", "int")):
            self._cannot(old, new, path)
        elif new.values:
            if gone := sorted({*map(text_of, stored)} - {*map(text_of, new.values.values())}):
                self._lose(path, f"may be stored as {', '.join(gone)}, which is no longer among its values")
            elif moved := [n for n, it in old.values.items() if text_of(new.values.get(n, it)) != text_of(it)]:
                self._lose(path, f"is stored by value, and the value that {moved[0]} had now reads as another member")
        else:
            self.exact &= new.kind != "Decimal"
            if not all(_reads_as(value, new.kind) for value in stored):
                self._cannot(old, new, path)

    def _record(self, old: Node, new: Node, path: str) -> None:
        # A named tuple is stored by position. A field that keeps its name must keep its place.
        names = dict(zip(old.fields, new.fields, strict=False)) if old.kind == "named tuple" else None
        found = {}
        for name, part in old.fields.items():
            now = name if names is None else names.get(name)
            if names is not None and now != name and name in new.fields:
                self._lose(f"{path}.{name}", "is stored by its position, which has changed")
            elif now in new.fields:
                self._read(part.node, new.fields[now].node, f"{path}.{name}")
            elif part.node.kind != "None" or new.kind == "keys":
                self._lose(f"{path}.{name}", "is stored, and is no longer a field")
                self.dropped.append(self.lost_at[-1])
            found[now] = part
        self.exact &= found.keys() == new.fields.keys()
        for name, part in new.fields.items():
            if part.loose or (name in found and not found[name].loose):
                continue
            if part.default is None:
                self._lose(f"{path}.{name}", "is missing from old data, and has no default")
            elif part.default == VARIES:
                self._lose(f"{path}.{name}", "is missing from old data, and its default differs from call to call")
            else:
                self.defaults[f"{path}.{name}".lstrip(".")] = part.default

    def _container(self, old: Node, new: Node, path: str) -> None:
        items = old.parts or [part.node for part in old.fields.values()]
        if old.kind == new.kind == "dict":
            # JSON makes text of a number that is a key, and only a number reads that as it was.
            numbered = NUMBER in writes(old.parts[0]) and new.parts[0].kind not in ("int", "float", "Decimal")
            if numbered and str(old.parts[0]) != str(new.parts[0]):
                self._cannot(old, new, path)
            self._read(old.parts[0], new.parts[0], f"{path}[key]")
            self._read(old.parts[1], new.parts[1], f"{path}[]")
        elif old.kind in ("items", "named tuple") and new.kind in ("items", "named tuple"):
            wanted = new.parts or [part.node for part in new.fields.values()]
            if len(items) != len(wanted):
                self._cannot(old, new, path)
            for index, pair in enumerate(zip(items, wanted, strict=False)):
                self._read(*pair, f"{path}[{index}]")
        elif old.kind in (*COLLECTIONS, "items", "named tuple") and new.kind in COLLECTIONS:
            if new.kind in SETS and old.kind not in SETS:
                self._lose(path, f"was stored as {old}, whose order and repeats a set would lose")
            if old.kind == "deque" and new.kind not in _HOLD_A_DEQUE:
                self._lose(path, f"was stored as {old}, whose maxlen a {new.kind} would lose")
            self.exact &= old.kind == new.kind or not {old.kind, new.kind} & SETS
            for item in items:
                self._read(item, new.parts[0], f"{path}[]")
        else:
            self._cannot(old, new, path)


def _reads_as(value: object, kind: str) -> bool:
    """For one of the values of an enum or a literal."""
    if type(value) is int and kind == "float":
        return abs(value) <= 2**53
    own = type(value).__name__
    return own in ("str", *NUMBERS) and (own == kind or kind in _WIDER.get(own, ()))


def _without_none(node: Node) -> Node:
    if node.kind != "literal" or None not in node.values.values():
        return node
    rest = Node()
    rest.kind = node.kind
    rest.values = {text: it for text, it in node.values.items() if it is not None}
    return rest if rest.values else node


def _is_plain(node: Node, seen: set[Node]) -> bool:
    """Whether its JSON, taken as it is, says all that its values did."""
    if node in seen:
        return True
    if node.values:
        return TAGGED not in writes(node) and not (node.kind == "enum" and NULL in writes(node))
    if node.kind == "dict" and writes(node.parts[0]) != {TEXT}:
        return False
    if node.kind in ("optional", "list", "tuple", "set", "frozenset", "items", "dict", "keys"):
        parts = [*node.parts, *(part.node for part in node.fields.values())]
        return all(_is_plain(part, seen | {node}) for part in parts)
    return node.kind in ("Any", "str", "int") or "str" in _WIDER.get(node.kind, ())


def _overlap(one: Node, other: Node, seen: set[tuple[Node, Node]]) -> bool:
    """Whether some JSON could be the spelling of a value of each."""
    if not writes(one) & writes(other):
        return False
    if (one, other) in seen:
        return True
    if one.kind in CHOICES and other.kind in CHOICES:
        return any(value in other.values.values() for value in one.values.values())
    for choice, rest in ((one, other), (other, one)):
        if choice.kind in CHOICES and rest.kind in _DISTINCT_TEXTS:
            texts = [it for it in choice.values.values() if json_kind(it) in writes(rest)]
            return any(re.search(r"\d|(?i:^-?(inf|s?nan))|^[a-f-]{36}$", str(text)) for text in texts)
    if one.kind != other.kind and {one.kind, other.kind} <= _DISTINCT_TEXTS:
        return False
    if one.kind == other.kind == "fields":
        same_names = one.fields.keys() == other.fields.keys()
        seen = seen | {(one, other)}
        return same_names and all(_overlap(it.node, other.fields[name].node, seen) for name, it in one.fields.items())
    return True
