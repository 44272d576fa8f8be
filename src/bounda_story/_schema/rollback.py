"""What the previous release could not read, once this one has stored something."""

from bounda_core._testing.spellings import MESSAGES, Entry, current
from bounda_story._schema.nodes import node_of
from bounda_story._schema.survival import Reading


def unreadable_by(old: Entry | None, section: str, name: str, new: Entry) -> str:
    """`old` is the previous release's entry, if it has one. Empty if that release can read all of the new data."""
    if old is None:
        return f"it has no {new.get('name', name)}" if section in MESSAGES else ""
    before = current(name, old)
    after = current(name, new)
    if section == "projections" and before[0].version != after[0].version:
        return ""  # Each release builds rows of its own form.
    reasons = []
    for record in after:
        # A sole class of state may be renamed.
        known = before if len(before) == 1 else [it for it in before if it.name == record.name]
        if not known or (len(after) > 1 and known[0].name != record.name):
            reasons.append(f"it has no state {record.name}")
        elif known[0].version != record.version:
            reasons.append(f"it has no version {record.version}")
        else:
            reading = Reading(node_of(record.form), node_of(known[0].form))
            reasons += [f"it has no field {path}, {_UNLESS}" for path in reading.dropped]
            others = [path for path in reading.lost_at if path not in reading.dropped]
            reasons += [f"it does not read all values{f' of {path}' * bool(path)}" for path in others]
    return "; ".join(dict.fromkeys(reasons))


_UNLESS = "and ignores that only while it holds None or its default"
