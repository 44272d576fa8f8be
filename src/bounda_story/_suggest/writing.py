"""Added steps as source that runs among the names of the test to copy."""

import ast
import inspect
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any
from unittest import mock

from bounda_core._model.values.equality import same_value
from bounda_core._model.values.masking import secret_fields
from bounda_core._model.values.shapes import fields_of, shape_of
from bounda_story._race.telling.source import Source
from bounda_story._race.telling.stand_ins import StandIns
from bounda_story._story.outside.calls import StubCall
from bounda_story._suggest.scene import Scene
from bounda_story._suggest.sequel import Added
from bounda_story._suggest.values import looks_generated, open_fields

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_FROM_MOCK = {"ANY": mock.ANY, "call": mock.call}


class Writer:
    """`earlier` are the same steps in another rerun, which shows the values that are others in each run.

    A check has ANY for those, if it `may_use_any`, and otherwise looks them up: a class that validates refuses ANY.
    """

    def __init__(
        self, scene: Scene, names: Mapping[str, Any], earlier: Sequence[Added], may_use_any: bool, masks: bool
    ) -> None:
        self._scene = scene
        self._earlier = earlier
        self._may_use_any = may_use_any
        self._names = names
        self._stand_ins = StandIns(scene.stage.secrets.texts())
        self._mock = {name: _name_for(value, name, names) for name, value in _FROM_MOCK.items()}
        with_mock = {**names, **{self._mock[name]: value for name, value in _FROM_MOCK.items()}}
        self._source = Source(with_mock, {}, scene.harness.wiring.types, self._stand_ins if masks else None)

    def write(self, steps: Sequence[Added]) -> str:
        self._source.generated.update(self._look_ups())
        lines = []
        for step, earlier in zip(steps, self._earlier, strict=True):
            arguments = ", ".join(self._arguments(step, earlier))
            lines += [*self._source.look_ups(), f"story.{step.kind}({arguments})"]
        used = {node.id for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.Name)}
        imports = [
            f"from unittest.mock import {name}" + (f" as {alias}" if alias != name else "")
            for name, alias in self._mock.items()
            if alias in used and alias not in self._names
        ]
        advice = [f"# {self._stand_ins.advice()}"] if self._stand_ins.places else []
        return "\n".join([*advice, *_joined([*imports, *self._source.preamble()]), *lines]) + "\n"

    def _look_ups(self) -> Iterator[tuple[object, str]]:
        """Each generated id that the steps did not have in the earlier rerun, with source that finds it."""
        before = repr(self._earlier)
        named = {value: name for name, value in self._names.items() if looks_generated(value)}
        for index, recorded in reversed(list(enumerate(self._scene.records()))):
            for name, value in open_fields(recorded.event).items():
                if looks_generated(value) and str(value) not in before and value not in named:
                    yield str(value), f"str(story.app.events()[{index}].{name})"
                    yield value, f"story.app.events()[{index}].{name}"
        yield from ((str(value), f"str({name})") for value, name in named.items() if type(value) is not str)

    def _arguments(self, step: Added, earlier: Added) -> list[str]:
        of = self._source.of
        pairs = list(zip(step.args, earlier.args, strict=True))
        match step.kind:
            case "advance":
                return [of(_in_words(step.args[0]))]
            case "then":
                return [of(step.args[0]), *(of(self._expected(*pair)) for pair in pairs[1:])]
            case "rejected":
                # Its class will do where its values would not.
                return [of(it if self._expected(it, other) is it else type(it)) for it, other in pairs]
            case "called":
                return [of(step.args[0]), *(self._call(*pair) for pair in pairs[1:])]
        return [*map(of, step.args), *self._keywords(step.kwargs)]

    def _keywords(self, arguments: Mapping[str, Any]) -> list[str]:
        odd = {name: it for name, it in arguments.items() if not name.isidentifier() or keyword.iskeyword(name)}
        plain = [f"{name}={self._source.of(value)}" for name, value in arguments.items() if name not in odd]
        return [*plain, f"**{self._source.of(odd)}"] if odd else plain

    def _expected(self, message: Any, earlier: Any) -> Any:
        shape = shape_of(type(message))
        if shape is None or not self._may_use_any:
            return message
        before = fields_of(earlier)
        secret = secret_fields(type(message))
        loose = [
            name for name, it in fields_of(message).items() if name in secret or self._varies(it, before.get(name))
        ]
        return shape.copy(message, dict.fromkeys(loose, mock.ANY)) if loose else message

    def _varies(self, value: object, earlier: object) -> bool:
        return not same_value(value, earlier) or self._stand_ins.is_in(value)

    def _call(self, call: StubCall, earlier: StubCall) -> str:
        arguments = {
            name: mock.ANY if self._varies(value, earlier.arguments.get(name)) or _has_a_key(value) else value
            for name, value in call.arguments.items()
        }
        stub = self._scene.stage.open_boundary().stubs.ever[call.service]
        positional = _take_positional(arguments, stub.method_at(call.method).signature)
        keywords = {name.removeprefix("**"): value for name, value in arguments.items()}
        written = ", ".join([*map(self._source.of, positional), *self._keywords(keywords)])
        if call.on and earlier.on:
            path = self._call(call.on, earlier.on) + call.method.removeprefix(call.on.method)
        else:
            path = f"{self._mock['call']}.{call.method}"
        return f"{path.removesuffix('.__call__')}({written})"


def _joined(preamble: Sequence[str]) -> list[str]:
    """With one import for each module."""
    names: dict[str, list[str]] = {}
    others = []
    for text in filter(None, preamble):
        if text.startswith("from "):
            start, _, name = text.partition(" import ")
            names.setdefault(start, []).append(name)
        else:
            others.append(text)
    return [*(f"{start} import {', '.join(them)}" for start, them in names.items()), *others]


def _name_for(value: object, name: str, names: Mapping[str, Any]) -> str:
    while names.get(name, value) is not value:
        name += "_"
    return name


def _has_a_key(value: object) -> bool:
    """An idempotency key is the same in each rerun, but not on another store."""
    return re.search(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", repr(value)) is not None


def _take_positional(arguments: dict[str, Any], signature: inspect.Signature) -> list[Any]:
    """Removes those that cannot be passed by name, and all before them."""
    passed = [it for it in signature.parameters.values() if it.name in arguments]
    unnamed = [index for index, it in enumerate(passed) if it.kind in (it.POSITIONAL_ONLY, it.VAR_POSITIONAL)]
    taken: list[Any] = []
    for parameter in passed[: max(unnamed, default=-1) + 1]:
        value = arguments.pop(parameter.name)
        taken += value if parameter.kind is parameter.VAR_POSITIONAL and value is not mock.ANY else [value]
    return taken


def _in_words(duration: timedelta) -> str | timedelta:
    if duration.microseconds:
        return duration
    left = int(duration.total_seconds())
    parts = []
    for unit, seconds in _UNITS.items():
        count, left = divmod(left, seconds)
        parts += [f"{count} {unit}{'s' * (count > 1)}"] if count else []
    return " ".join(parts)
