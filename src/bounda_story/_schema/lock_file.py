"""The file that the team commits. It has a line for each field, in a fixed order, so that a diff reads well."""

import json
import os
from pathlib import Path
from typing import Any

from bounda_core._testing.spellings import NOUNS, Sections, current, earlier, owners
from bounda_story._schema.marks import check_marks
from bounda_story._schema.nodes import node_of

_FORMAT = 1
_LONGEST_LINE = 120


class BadLock(Exception):
    """The message carries on a sentence that starts with the file's path."""


def read_lock(path: Path) -> dict[str, Sections] | None:
    """By the names of their domains. None if there is no file."""
    try:
        # From bytes, JSON finds the encoding by itself, and passes over a byte order mark.
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BadLock(f"cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise BadLock(f"is not JSON: {error}. Look for a stray comma, or for the marks of a merge conflict.") from None
    if not (isinstance(document, dict) and "bounda schema" in document):
        raise BadLock("is not a schema lock, and is left alone. Give --bounda-schema another path.")
    if document["bounda schema"] != _FORMAT:
        raise BadLock(f"has format {document['bounda schema']!r}, which is not {_FORMAT}. Upgrade bounda-story.")
    where = "the list of domains"
    try:
        for domain, sections in document["domains"].items():
            for section, entries in sections.items():
                where = f"{section!r} of {domain}"
                for name, entry in entries.items():
                    where = f"the {NOUNS[section]} {name} of {domain}"
                    _check(section, name, entry)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadLock(f"is damaged at {where}. Restore that from version control, or delete it whole.") from None
    domains: dict[str, Sections] = document["domains"]
    return domains


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep the last of two equal keys, and the shape under the first would be forgotten."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise BadLock(
                f"has the key {key!r} twice in one place, as a merge may leave it. Keep the one from the branch that "
                "was released, and write the other's changes again with --bounda-schema-update."
            )
        found[key] = value
    return found


def _check(section: str, name: str, entry: Any) -> None:
    if section == "functions":
        if not isinstance(entry["code"], str):
            raise TypeError
        return
    check_marks(entry)
    records = current(name, entry)
    if not (records or section in ("aggregates", "policies", "process managers")) or not owners(entry):
        raise ValueError
    for record in [*records, *earlier(name, entry)]:
        if type(record.version) is not int or not isinstance(record.name, str):
            raise TypeError
        if record.form is not None or record in records:
            node_of(record.form)


def write_lock(path: Path, domains: dict[str, Sections]) -> None:
    text = _render({"bounda schema": _FORMAT, "domains": dict(sorted(domains.items()))}, 0, "", False)
    path = path.resolve()
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The file remembers shapes that the code no longer has, so a write that fails must not cost it.
        draft.write_text(f"{text}\n", encoding="utf-8", errors="backslashreplace", newline="\n")
        draft.replace(path)
    except OSError as error:
        raise BadLock(f"cannot be written: {error.strerror}.") from None


def _render(value: Any, depth: int, label: str, in_a_field: bool) -> str:
    indent = "  " * depth
    flat = json.dumps(value, ensure_ascii=False)
    if not (isinstance(value, dict | list) and value):
        return indent + label + flat
    if (in_a_field or (label == '"aggregates": ' and depth > 3)) and len(indent + label + flat) < _LONGEST_LINE:
        return indent + label + flat
    if isinstance(value, list):
        lines = [_render(item, depth + 1, "", in_a_field) for item in value]
    else:
        inside = in_a_field or (depth > 4 and label == '"fields": ')
        labels = {key: f"{json.dumps(key, ensure_ascii=False)}: " for key in value}
        lines = [
            _render(it, depth + 1, labels[key], inside or (depth > 3 and key == "type")) for key, it in value.items()
        ]
    return f"{indent}{label}{flat[0]}\n" + ",\n".join(lines) + f"\n{indent}{flat[-1]}"
