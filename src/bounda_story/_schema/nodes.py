"""Forms as a graph to reason about, and what JSON each writes and reads."""

from typing import Any, NamedTuple

from bounda_core._testing.spellings import Form, text_of

SETS = frozenset({"set", "frozenset", "Set", "MutableSet"})
# These name any class but their usual one in a tag.
_ABSTRACT = frozenset({"Sequence", "MutableSequence", "Collection", "Iterable", "Reversible", "Set"})
COLLECTIONS = SETS | _ABSTRACT | {"list", "tuple", "deque", "MutableSet"}
CHOICES = ("enum", "flags", "literal")
RECORDS = ("fields", "keys", "named tuple")
NUMBERS = ("bool", "int", "float")

NULL = "null"
NUMBER = "number"
TEXT = "text"
LIST = "list"
OBJECT = "object"
TAGGED = "tagged"
ANY_JSON = frozenset({NULL, NUMBER, TEXT, LIST, OBJECT, TAGGED})

_FEW_VALUES: dict[str, tuple[Any, ...]] = {"bool": (False, True), "None": (None,)}


class Part(NamedTuple):
    """A field. `default` is None if it has none, and else its JSON as text, or what is said in place of that."""

    node: "Node"
    default: str | None
    # Whether it may be missing, as a key of a TypedDict may.
    loose: bool


class Node:
    """`kind` is a scalar's name, or the key of its form. `parts` are the items, the members, or a key and a value."""

    def __init__(self) -> None:
        self.kind = ""
        self.name = ""
        self.parts: list[Node] = []
        self.tags: list[str] = []
        self.fields: dict[str, Part] = {}
        # Under the names of an enum's members, or else under their own text.
        self.values: dict[str, Any] = {}

    def __str__(self) -> str:
        return _describe(self, 3)


def node_of(form: Form, named: dict[str, Node] | None = None, node: Node | None = None) -> Node:
    named = named or {}
    node = node or Node()
    if isinstance(form, str):
        node.kind = form
        node.values = {text_of(it): it for it in _FEW_VALUES.get(form, ())}
        return node
    if "again" in form:
        return named[form["again"]]
    if "called" in form:
        return node_of(form["is"], named | {form["called"]: node}, node)
    [node.kind] = form.keys() - {"read by"}
    inner = form[node.kind]
    if node.kind in ("registered", "other"):
        node.name = inner
        node.tags = [form.get("read by", "")]
    elif node.kind in CHOICES:
        node.values = {text_of(it): it for it in inner} if node.kind == "literal" else dict(inner)
    elif node.kind in RECORDS:
        fields = {field["name"]: field for field in inner} if node.kind == "named tuple" else inner
        node.fields = {name: _part(field, named) for name, field in fields.items()}
    elif node.kind == "union":
        node.tags = [*inner]
        node.parts = [node_of(member, named) for member in inner.values()]
    elif node.kind in ("items", "dict"):
        node.parts = [node_of(item, named) for item in inner]
    elif node.kind == "optional" or node.kind in COLLECTIONS:
        node.parts = [node_of(inner, named)]
    else:
        raise ValueError(f"{node.kind!r} is no kind of type")
    return node


def _part(field: Form, named: dict[str, Node]) -> Part:
    if not (isinstance(field, dict) and "type" in field):
        return Part(node_of(field, named), None, False)
    default = text_of(field["default"]) if "default" in field else field.get("default is")
    return Part(node_of(field["type"], named), default, field.get("required") is False)


def _describe(node: Node, levels: int) -> str:
    if not levels and (node.parts or node.fields):
        return "..."
    parts = [_describe(part, levels - 1) for part in node.parts]
    if node.kind in ("optional", "union"):
        return " | ".join(node.tags or [*parts, "None"])
    if node.kind in CHOICES:
        return f"one of {', '.join(dict.fromkeys(map(text_of, node.values.values())))}"
    if node.kind in RECORDS:
        return "{" + ", ".join(node.fields) + "}"
    return node.name or ("tuple" if node.kind == "items" else node.kind) + (f"[{', '.join(parts)}]" if parts else "")


def json_kind(data: Any) -> str:
    if isinstance(data, dict):
        return TAGGED if data.keys() == {"$type", "$value"} else OBJECT
    return NULL if data is None else TEXT if isinstance(data, str) else LIST if isinstance(data, list) else NUMBER


def writes(node: Node) -> frozenset[str]:
    """The kinds of JSON that its values may be stored as."""
    kind = node.kind
    if node.values:
        return frozenset(map(json_kind, node.values.values()))
    if kind in ("Any", "registered", "other"):
        return ANY_JSON - {TAGGED}
    if kind == "optional":
        inner = writes(node.parts[0])
        return inner | {NULL} | ({TAGGED} if NULL in inner and node.parts[0].kind == "enum" else set())
    if kind == "dict":
        return frozenset({OBJECT} if writes(node.parts[0]) <= {TEXT} or node.parts[0].kind == "int" else {OBJECT, LIST})
    # A deque that has a greatest length says so in a tag.
    if kind in _ABSTRACT or kind == "deque":
        return frozenset({LIST, TAGGED})
    if kind in COLLECTIONS or kind in ("items", "named tuple", "timedelta"):
        return frozenset({LIST})
    # An infinity and NaN are text.
    usual = {"int": {NUMBER}, "float": {NUMBER, TEXT}, "fields": {OBJECT}, "keys": {OBJECT}, "union": {TAGGED}}
    return frozenset(usual.get(kind, {TEXT}))


def reads(node: Node) -> frozenset[str]:
    """The kinds of JSON of which it reads some value or other."""
    if node.kind in ("Any", "registered", "other"):
        return ANY_JSON
    if node.kind in ("optional", "union"):
        return writes(node).union(*map(reads, node.parts))
    if node.kind in ("int", "Decimal"):
        return frozenset({NUMBER, TEXT})
    if node.kind in COLLECTIONS or node.kind == "dict":
        return frozenset({LIST, OBJECT, TAGGED} if node.kind == "dict" else {LIST, TAGGED})
    return writes(node)


_SAMPLES = {
    **{"int": 1, "float": 1.5, "Decimal": "1.5", "bytes": "VE", "bytearray": "VE", "timedelta": [1, 0, 0]},
    **{"datetime": "2026-01-02T03:04:05+00:00", "date": "2026-01-02", "time": "03:04:05"},
    "UUID": "12345678-1234-5678-1234-567812345678",
}


def sample(node: Node, levels: int = 6) -> Any:
    """Some JSON that it might have been stored as. LookupError if only the user's functions could tell."""
    kind = node.kind
    parts = node.parts
    if node.values:
        return next(iter(node.values.values()))
    if kind in ("registered", "other") or levels < -6:
        raise LookupError(node.name)
    if kind == "optional":
        return sample(parts[0], levels - 1) if levels > 0 else None
    if kind == "union":
        return {"$type": node.tags[0], "$value": sample(parts[0], levels - 1)}
    if kind in RECORDS:
        fields = {name: sample(part.node, levels - 1) for name, part in node.fields.items()}
        return [*fields.values()] if kind == "named tuple" else fields
    if kind == "dict":
        return {}
    if parts:
        return [sample(part, levels - 1) for part in parts] if levels > 0 or kind == "items" else []
    return _SAMPLES.get(kind, "text")
