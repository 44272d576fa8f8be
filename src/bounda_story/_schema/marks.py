"""The marks of personal data in the lock. An entry lists them under "personal", each path with its subject's field."""

from collections.abc import Iterator

from bounda_core._model.values.marks import is_covered
from bounda_core._model.wiring.marked import context_holder
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.spellings import MESSAGES, Entry, Sections, current

UNMARKED = "which forget would no longer erase"

_KEY = "personal"
_TABLES = {"projections": "projection", "process managers": "process-manager"}


def with_marks(wiring: Wiring, sections: Sections) -> Sections:
    versions = {
        (cls.__name__, wiring.versions.of(cls)): wiring.versions.name_of(cls)
        for cls in (*wiring.evolvers, *wiring.deciders, *wiring.rejections())
    }

    def holder_of(section: str, name: str, entry: Entry) -> str:
        if section in MESSAGES:
            return versions[entry.get("name", name), entry["version"]]
        if section in _TABLES:
            return f"{_TABLES[section]}:{name}"
        return context_holder(name) if section == "context keys" else ""

    def marked(section: str, name: str, entry: Entry) -> Entry:
        marks = wiring.marked.get(holder_of(section, name, entry))
        return entry | {_KEY: dict(marks.fields)} if marks else entry

    return {
        section: {name: marked(section, name, entry) for name, entry in entries.items()}
        for section, entries in sections.items()
    }


def check_marks(entry: Entry) -> None:
    """Raises TypeError if somebody has damaged them."""
    if not all(isinstance(field, str | None) for field in entry.get(_KEY, {}).values()):
        raise TypeError


def changed_marks(old: Entry, new: Entry) -> Iterator[str]:
    before = old.get(_KEY, {})
    after = new.get(_KEY, {})
    for path in {**before, **after}:
        if path not in after:
            yield f"{path} is no longer marked Personal"
        elif path not in before:
            yield f"{path} is now marked {_spelled(after[path])}"
        elif before[path] != after[path]:
            yield f"{path} was marked {_spelled(before[path])}, and is now marked {_spelled(after[path])}"


def _spelled(field: str | None) -> str:
    return "Personal()" if field is None else f"Personal({field!r})"


def lost_marks(name: str, old: Entry, new: Entry) -> Iterator[str]:
    """An upcaster or a rebuild may move a field, so across versions only a path that is still there counts."""
    for path in old.get(_KEY, {}):
        is_there = any(_has_path(record.form, path.split(".")) for record in current(name, new))
        if is_there and not is_covered(path, new.get(_KEY, {})):
            yield f"{path} holds personal data, {UNMARKED}"


def _has_path(form: object, path: list[str]) -> bool:
    if not path:
        return True
    if isinstance(form, list):
        return any(_has_path(part, path) for part in form)
    if not isinstance(form, dict):
        return False
    if "named tuple" in form:
        fields: object = {field["name"]: field for field in form["named tuple"]}
    else:
        fields = form.get("fields", form.get("keys"))
    if isinstance(fields, dict):
        return path[0] in fields and _has_path(fields[path[0]], path[1:])
    if "again" in form:
        return True
    return any(_has_path(part, path) for key, part in form.items() if key != "default")
