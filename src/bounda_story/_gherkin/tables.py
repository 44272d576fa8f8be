"""The table or doc string of a step, as the values of fields."""

import types
from collections.abc import Iterable
from typing import Any

from bounda_core._model.values.annotations import class_of, entries_of, items_of, underlying
from bounda_core._model.values.shapes import shape_in
from bounda_story._gherkin.cells import Value, build, from_json, from_text, members_of
from bounda_story._gherkin.document import Row, Sentence
from bounda_story._gherkin.json_text import parse_json
from bounda_story._gherkin.mistakes import DataMistake
from bounda_story._gherkin.names import Names, folded
from bounda_story._gherkin.registered import entry_for


def has_data(sentence: Sentence) -> bool:
    if sentence.table is not None and sentence.doc_string is not None:
        raise DataMistake("this step has both a table and a doc string. Keep one")
    return sentence.table is not None or sentence.doc_string is not None


def refuse_data(sentence: Sentence) -> None:
    if has_data(sentence):
        what, line = ("table", sentence.table[0].line) if sentence.table else ("doc string", sentence.line + 1)
        raise DataMistake(f"the sentence on line {sentence.line} reads no {what}, so this one would be ignored", line)


def records(sentence: Sentence, owner: str, fields: Iterable[str]) -> list[list[Value]]:
    """The fields written for each message. With no table or doc string, that is one message with none."""
    if not has_data(sentence):
        return [[]]
    if sentence.table is not None:
        return _table_records(sentence.table, Names(f"field of {owner}", [(f, f) for f in fields], DataMistake))
    data = parse_json(sentence.doc_string or "")
    objects = data if isinstance(data, list) else [data]
    if not (objects and all(isinstance(item, dict) for item in objects)):
        raise DataMistake(f"the doc string must be a JSON object with the fields of {owner}, or a list of them")
    return [[Value(name, value, is_text=False) for name, value in item.items()] for item in objects]


def one_record(sentence: Sentence, owner: str, fields: Iterable[str]) -> list[Value]:
    found = records(sentence, owner, fields)
    if len(found) > 1:
        raise DataMistake(f"this sentence takes one {owner}, not {len(found)}", found[1][0].line if found[1] else 0)
    return found[0]


def messages(sentence: Sentence, annotation: Any) -> list[Any]:
    return [build(annotation, values) for values in records(sentence, *_name_and_fields(annotation))]


def _name_and_fields(annotation: Any) -> tuple[str, Iterable[str]]:
    shape = shape_in(annotation)
    return class_of(annotation).__name__, shape.names if shape else ()


def _table_records(table: list[Row], names: Names[str]) -> list[list[Value]]:
    header, *body = table
    if not header.cells:
        raise DataMistake("this table has no cells", header.line)
    across = [[Value(*pair, True, row.line) for pair in zip(header.cells, row.cells, strict=True)] for row in body]
    if len(header.cells) == 2:
        titled = list(map(folded, header.cells)) == ["field", "value"] and "field" not in names
        down = [Value(row.cells[0], row.cells[1], True, row.line) for row in (body if titled else table)]
        fits_across = bool(body) and all(cell in names for cell in header.cells)
        distinct = len({folded(value.name) for value in down}) == len(down)
        fits_down = bool(down) and distinct and all(value.name in names for value in down)
        if fits_across and fits_down:
            raise DataMistake(
                "this table is ambiguous: both its first row and its first column name fields. "
                "Give the fields as JSON in a doc string",
                header.line,
            )
        # When neither fits, the error should be about the reading that the writer most likely meant.
        meant_down = down and not fits_across and (titled or not body or _mostly_names(down, header.cells[1], names))
        if fits_down or meant_down:
            for value in down:
                names.find(value.name, value.line)
            return [down]
    for cell in header.cells:
        names.find(cell, header.line)
    if not body:
        raise DataMistake("this table has a header and no rows", header.line)
    return across


def _mostly_names(down: list[Value], second_heading: str, names: Names[str]) -> bool:
    return names.likeness(down[1].name) > names.likeness(second_heading)


def value_of(sentence: Sentence, annotation: Any) -> Any:
    """The one value of any type that a step's table or doc string gives."""
    if sentence.table is None:
        return from_json(parse_json(sentence.doc_string or ""), annotation)
    members = [member for member in members_of(annotation) if member is not types.NoneType]
    member = members[0] if len(members) == 1 else None
    if _has_columns(member):
        return build(member, one_record(sentence, *_name_and_fields(member)))
    width = len(sentence.table[0].cells)
    if (entries := entries_of(member)) and width == 2:
        keys = _column(sentence.table, 0, entries.key)
        values = _column(sentence.table, 1, entries.value)
        if len(pairs := dict(zip(keys, values, strict=True))) < len(sentence.table):
            raise DataMistake("a key is given twice in this table", sentence.table[0].line)
        return pairs
    if (items := items_of(member)) and len(items.annotations) == 1:
        item = underlying(items.annotations[0])
        if _has_columns(item):
            return items.cls(messages(sentence, item))
        if width == 1:
            return items.cls(_column(sentence.table, 0, item))
    raise DataMistake(f"this table cannot give a value of type {annotation}. Give JSON in a doc string instead")


def _has_columns(annotation: Any) -> bool:
    return shape_in(annotation) is not None and entry_for(annotation) is None


def _column(table: list[Row], index: int, annotation: Any) -> list[Any]:
    values = []
    for row in table:
        try:
            values.append(from_text(row.cells[index], annotation))
        except DataMistake as mistake:
            raise DataMistake(str(mistake), row.line) from None
    return values
