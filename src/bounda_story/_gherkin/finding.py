"""Brings every feature file under `bounda_features` into the run, since one that is left out would never fail.

Two settings hide files from pytest. Against `testpaths`, the missing folders join the run's paths. Against
`norecursedirs`, a folder that leads to a feature file is let in. Either way, only its feature files are collected.
"""

import os
from collections.abc import Generator, Iterator, Sequence
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import pytest


class FeatureFiles:
    def __init__(self, config: pytest.Config, folders: Sequence[Path]) -> None:
        self._config = config
        self._folders = folders
        self._real_folders = [folder.resolve() for folder in folders]
        self._start = config.invocation_params.dir
        # The folders that pytest enters only because of us.
        self._opened: set[Path] = set()

    def pytest_sessionstart(self) -> None:
        config = self._config
        # pytest takes a start below the root as the path of that folder, and does not read `testpaths` either.
        is_below_the_root = config.rootpath in self._start.parents
        if config.args_source is not pytest.Config.ArgsSource.ARGS and not is_below_the_root:
            config.args = [*config.args, *map(self._argument, self._missing_paths())]

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        ignored = yield
        path = collection_path
        if ignored and self._is_hidden_by_norecursedirs(path):
            self._opened.add(path)
            return False
        if self._opened and not self._opened.isdisjoint(path.parents) and path not in self._ways:
            return True
        return ignored

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if not _is_feature_file(file_path):
            return None
        places = [file_path, file_path.parent.resolve() / file_path.name]
        if not any(_is_under(place, [*self._folders, *self._real_folders]) for place in places):
            return None
        from bounda_story._gherkin.collection import FeatureFile

        return FeatureFile.from_parent(parent, path=file_path)

    def _missing_paths(self) -> list[Path]:
        given = self._given()
        really_given = [path.resolve() for path in given]
        missing: dict[Path, None] = {}
        for file in self._files:
            if _is_under(file, given) or _is_under(file.resolve(), really_given):
                continue
            # A folder is collected faster than each of its files. But pytest drops a path that lies within another,
            # so the folder must hold none of the run's own. With --pyargs, we cannot tell where those are.
            folders = [] if self._config.option.pyargs else reversed(file.parents)
            free = (f for f in folders if _is_under(f, self._folders) and not any(p.is_relative_to(f) for p in given))
            missing[next(free, file)] = None
        self._opened.update(missing)
        return list(missing)

    def _given(self) -> list[Path]:
        return [self._absolute(argument.partition("::")[0]) for argument in self._config.args]

    def _absolute(self, path: str) -> Path:
        return Path(os.path.abspath(self._start / path))

    def _argument(self, path: Path) -> str:
        # pytest refuses a path with a square bracket, which a folder above the project may have.
        return str(path.relative_to(self._start) if path.is_relative_to(self._start) else path)

    def _is_hidden_by_norecursedirs(self, path: Path) -> bool:
        patterns = self._config.getini("norecursedirs")
        matches = any(fnmatch(path.name, p) or ("/" in p and fnmatch(str(path), f"*/{p}")) for p in patterns)
        # In this order, a run of one test file does not search the folders.
        return matches and _is_under(path, self._given()) and path in self._ways and path.is_dir()

    @cached_property
    def _files(self) -> list[Path]:
        seen: set[Path] = set()
        return [file for folder in self._folders for file in self._search(folder, seen)]

    @cached_property
    def _ways(self) -> set[Path]:
        """The feature files, and the folders above them."""
        return {path for file in self._files for path in (file, *file.parents)}

    def _search(self, top: Path, seen: set[Path]) -> Iterator[Path]:
        if any(map(self._is_left_out, (top, *top.parents))):
            return
        if top.is_file() and _is_feature_file(top):
            yield top
        for name, folders, files in os.walk(top, followlinks=True):
            folder = Path(name)
            # A link may lead back to a folder above it.
            if folder.resolve() in seen:
                folders.clear()
                continue
            seen.add(folder.resolve())
            folders[:] = [child for child in sorted(folders) if self._is_searched(folder / child)]
            paths = (folder / file for file in sorted(files))
            yield from (path for path in paths if _is_feature_file(path) and not self._is_left_out(path))

    def _is_searched(self, folder: Path) -> bool:
        is_environment = any(os.path.isfile(folder / sign) for sign in ("pyvenv.cfg", "conda-meta/history"))
        return not (folder.name.startswith(".") or is_environment or self._is_left_out(folder))

    def _is_left_out(self, path: Path) -> bool:
        """By --ignore or --ignore-glob, which pytest does not apply to the paths of a run."""
        option = self._config.option
        if path in map(self._absolute, option.ignore or ()):
            return True
        return any(fnmatch(str(path), str(self._absolute(glob))) for glob in option.ignore_glob or ())


def _is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".feature"


def _is_under(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
