"""The sentence that runs a query."""

import inspect
import re
import types
import typing
from collections import abc
from collections.abc import Callable
from typing import Any

from typing_extensions import is_typeddict

from bounda_core._model.declarations.projection import Query
from bounda_core._model.values.annotations import class_of, entries_of, resolve_in_function, signature_of
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._gherkin import cells, tables
from bounda_story._gherkin.document import Sentence
from bounda_story._gherkin.mistakes import DataMistake, Mistake
from bounda_story._gherkin.names import QUOTED, Names
from bounda_story._gherkin.wildcard import expecting
from bounda_story._story.steps.matching import AnySequence
from bounda_story._story.story import Story

__tracebackhide__ = True

_ARGUMENT = re.compile(rf"(?:^|,? and |, )(?P<name>[^\"“„«,]*?) ?(?P<value>{QUOTED})", re.IGNORECASE)
_ANY_SEQUENCE = (abc.Sequence, abc.Collection, abc.Iterable, abc.Reversible, abc.Iterator, abc.Generator)


def read_query(wiring: Wiring, sentence: Sentence, call: str, result: str | None) -> Callable[[Story], object]:
    """`call` is the query's name, then perhaps "for" or "with" and quoted arguments, each perhaps after its name."""
    queries = Names("query", [(query.name, query) for query in wiring.queries])
    # The name itself may have a "for" in it, so the longest that is known wins.
    splits = [(call[: m.start()], call[m.end() :]) for m in re.finditer(r"(?i) (?:for|with) ", call)]
    name, rest = next((s for s in [(call, ""), *reversed(splits)] if s[0] in queries), [*splits, (call, "")][0])
    query = queries.find(name)
    signature = signature_of(query.function)
    arguments = _arguments(query, signature, rest)
    with expecting():
        expected = _expected(sentence, result, _resolved(query, signature.return_annotation, Any))
    return lambda story: story.query(query, expected, *arguments.args[1:], **arguments.kwargs)


def _resolved(query: Query[..., Any], annotation: object, default: object) -> Any:
    if annotation is inspect.Signature.empty:
        return default
    try:
        return resolve_in_function(annotation, query.function)
    except Exception as error:
        raise DataMistake(f"the annotations of {query.name} cannot be resolved: {error}") from None


def _arguments(query: Query[..., Any], signature: inspect.Signature, text: str) -> inspect.BoundArguments:
    if _ARGUMENT.sub("", text):
        raise Mistake(f'write the arguments of a query in quotes, as in: for "a" and limit "5". Not: {text}')
    parameters = list(signature.parameters)[1:]
    names = Names(f"argument of {query.name}", zip(parameters, parameters, strict=True))
    args = []
    kwargs: dict[str, Any] = {}
    for index, match in enumerate(_ARGUMENT.finditer(text)):
        if not match["name"] and index >= len(parameters):
            raise DataMistake(f"the query {query.name} takes only: {', '.join(parameters) or 'no argument'}")
        parameter = names.find(match["name"]) if match["name"] else parameters[index]
        if parameter in kwargs:
            raise DataMistake(f"the argument {parameter} is given twice")
        value = cells.from_text(match["value"][1:-1], _resolved(query, signature.parameters[parameter].annotation, str))
        if match["name"] or kwargs or signature.parameters[parameter].kind is inspect.Parameter.KEYWORD_ONLY:
            kwargs[parameter] = value
        else:
            args.append(value)
    try:
        return signature.bind(None, *args, **kwargs)
    except TypeError as error:
        raise DataMistake(f"the query {query.name} cannot take these arguments: {error}") from None


def _expected(sentence: Sentence, result: str | None, annotation: Any) -> object:
    members = cells.members_of(annotation)
    others = [member for member in members if member is not types.NoneType]
    if len(others) != 1 or class_of(others[0]) not in _ANY_SEQUENCE:
        return _written(sentence, result, annotation)
    # The query may return a list or a tuple, and a feature file has no way to say which.
    as_list: Any = types.GenericAlias(list, typing.get_args(others[0])[:1] or (Any,))
    items = _written(sentence, result, as_list | None if types.NoneType in members else as_list)
    return None if items is None else AnySequence(items)


def _written(sentence: Sentence, result: str | None, annotation: Any) -> Any:
    if result is None:
        if not tables.has_data(sentence):
            raise DataMistake("say what the query returns: after 'returns', in a table or in a doc string")
        return tables.value_of(sentence, annotation)
    tables.refuse_data(sentence)
    if re.fullmatch(QUOTED, result):
        return result[1:-1] if annotation is Any else cells.from_text(result[1:-1], annotation)
    if result.lower() != "nothing":
        return cells.from_text(result, annotation)
    members = cells.members_of(annotation)
    if types.NoneType in members or annotation is Any:
        return None
    is_mapping = entries_of(members[0]) or is_typeddict(class_of(members[0]))
    try:
        return cells.from_json({} if is_mapping else [], annotation)
    except DataMistake:
        raise DataMistake("'nothing' is None or an empty collection, and this query returns neither") from None
