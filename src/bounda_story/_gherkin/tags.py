"""A scenario's tags as pytest's marks."""

import re
from collections.abc import Generator

import pytest

_PLUGIN = "bounda-tags"
# As in "timeout(timeout, method=None): ...", where the first parameter has no default.
_NEEDS_ARGUMENTS = re.compile(r"\s*([^\s:(]+)\(\s*\w+\s*[,)]")


class Tags:
    """A tag has no arguments. So one that names a mark which needs some, as `@timeout` does, only selects.

    As a mark it would crash the plugin that reads it or, like a `skipif` with no condition, skip the scenario.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._registered: set[str] = set()
        self._selecting: list[tuple[pytest.Item, pytest.Mark]] = []

    @classmethod
    def of(cls, config: pytest.Config) -> "Tags":
        tags: Tags | None = config.pluginmanager.get_plugin(_PLUGIN)
        if tags is None:
            tags = cls(config)
            config.pluginmanager.register(tags, _PLUGIN)
        return tags

    def add(self, item: pytest.Item, tag: str) -> None:
        # pytest ends a marker's name at ":" or "(", and refuses one that starts with "_".
        name = re.sub(r"[:()]", "_", tag).strip("_") or "tag"
        item.extra_keyword_matches.add(tag)
        if self._needs_arguments(name):
            self._selecting.append((item, getattr(pytest.mark, name).mark))
            return
        if name not in self._registered:
            self._registered.add(name)
            self._config.addinivalue_line("markers", f"{name}: a tag in a feature file")
        item.add_marker(name)

    def _needs_arguments(self, name: str) -> bool:
        # pytest's help gives xfail a condition, but it means what it says without one.
        if name == "xfail":
            return False
        declarations = map(_NEEDS_ARGUMENTS.match, self._config.getini("markers"))
        return any(declaration and declaration[1] == name for declaration in declarations)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self) -> Generator[None, None, None]:
        """This is where `-m` selects, so the scenarios have those marks for just that long."""
        lent = self._selecting if self._config.option.markexpr else []
        for item, mark in lent:
            item.own_markers.append(mark)
        try:
            return (yield)
        finally:
            for item, mark in lent:
                item.own_markers.remove(mark)
