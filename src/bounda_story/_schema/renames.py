"""Which part of the file a domain is held against, when the file lacks its name."""

from collections.abc import Collection, Mapping

from bounda_core._testing.spellings import Sections


def earlier_names(sections: Sections, former: Collection[str], others: Mapping[str, Sections]) -> list[str]:
    """Those of the other domains that this one may have been. Otherwise a new name would excuse any change."""
    aggregates = sections.get("aggregates", {}).keys()
    return [name for name, it in others.items() if name in former or aggregates & it.get("aggregates", {}).keys()]


def together(domains: list[Sections]) -> Sections:
    merged: Sections = {}
    for sections in domains:
        for section, entries in sections.items():
            merged.setdefault(section, {}).update(entries)
    return merged
