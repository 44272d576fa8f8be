"""What a test is called, and what it says of itself."""

import inspect
import re

import pytest

from bounda_story._report.scenarios import script_of
from bounda_story._report.words import lines, words

_ESCAPE = re.compile(r"\\(?:\\|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_NO_ESCAPES = "disable_test_id_escaping_and_forfeit_all_rights_to_community_support"


def title(item: pytest.Item) -> str:
    if script := script_of(item):
        return words(script.scenario.name)
    name, bracket, parameters = item.name.partition("[")
    if _has_escaped_text(item):
        parameters = _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), parameters)
    if name.startswith("test_"):
        name = name.removeprefix("test_").replace("_", " ")
        name = f"{name[:1].upper()}{name[1:]} "
    return words(f"{name}{bracket}{parameters}".strip())


def _has_escaped_text(item: pytest.Item) -> bool:
    """pytest writes a test's parameters in ASCII. The escapes of bytes stand for no letters, so they stay."""
    if not hasattr(item, "callspec") or item.config.getini(_NO_ESCAPES):
        return False
    return not any(isinstance(value, bytes) and not value.isascii() for value in item.callspec.params.values())


def description(item: pytest.Item) -> list[str]:
    if script := script_of(item):
        return lines(script.scenario.description)
    text = item.function.__doc__ if isinstance(item, pytest.Function) else None
    return lines(inspect.cleandoc(text)) if isinstance(text, str) else []
