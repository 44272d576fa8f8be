"""`--bounda-schema`: gathers the domains that the run used, from every process, and holds them against the file."""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from bounda_core import Domain
from bounda_core._model.values.excerpts import error_text
from bounda_core._model.wiring.domain import wiring_of
from bounda_core._testing.spellings import NOUNS, Sections, text_of, tidy
from bounda_story._schema.changes import Change, compare
from bounda_story._schema.defaults import shapes_of
from bounda_story._schema.lock_file import BadLock, read_lock, write_lock
from bounda_story._schema.probes import probe
from bounda_story._schema.renames import earlier_names, together
from bounda_story._story.words.display import line

_WORKER_OUTPUT = "bounda_schema"
_UPDATE = "--bounda-schema-update"


class _Found(NamedTuple):
    """Of a domain that a process used. It is plain JSON, since an xdist worker sends it."""

    name: str
    former: list[str]
    sections: Sections
    # What its upcasters get wrong, under the name of each locked domain that it may be.
    probed: dict[str, list[Any]]
    error: str


class SchemaLock:
    """If it fails the run, it adds the reasons to `refusals`."""

    def __init__(self, config: pytest.Config, refusals: list[str]) -> None:
        self._config = config
        self._refusals = refusals
        self._shown = config.option.bounda_schema
        self._path = config.invocation_params.dir / Path(self._shown).expanduser()
        # Without its "=", the option swallows the path of the tests that was meant to come after it.
        if self._path.suffix in (".py", ".feature") or self._path.is_dir():
            raise pytest.UsageError(f"--bounda-schema takes a JSON file, not {self._path}. Write --bounda-schema=PATH.")
        self._used: dict[Domain, None] = {}
        self._found: list[_Found] = []
        self._lines: list[tuple[str, bool]] = []

    def use(self, domain: Domain) -> None:
        self._used[domain] = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        value = yield
        if fixturedef.argname == "bounda_domain" and isinstance(value, Domain):
            self.use(value)
        return value

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = json.loads(getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, "[]"))
        self._found += [_Found(*found) for found in sent]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            return
        try:
            locked = read_lock(self._path)
            self._found += [_look_at(domain, locked or {}) for domain in self._used]
            if hasattr(self._config, "workeroutput"):
                self._config.workeroutput[_WORKER_OUTPUT] = json.dumps(self._found)
                return
            holds = self._judge(locked)
        except BadLock as problem:
            holds = self._refuse(f"{self._shown} {problem}")
        if not holds and not hasattr(self._config, "workeroutput"):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._refusals += [text for text, bad in self._lines if bad]

    def _say(self, text: str, bad: bool = False) -> None:
        self._lines.append((line(text), bad))

    def _refuse(self, text: str) -> bool:
        self._say(f"--bounda-schema failed: {text}", True)
        return False

    def _judge(self, locked: dict[str, Sections] | None) -> bool:
        domains = self._merged()
        update = self._config.option.bounda_schema_update
        if domains is None:
            return False
        if not domains:
            return self._refuse("no story or race ran, so there is no domain to compare.")
        if locked is None and not update:
            return self._refuse(f"{self._shown} does not exist. Write it with {_UPDATE}, and commit it.")
        locked = locked or {}
        unused = {name: sections for name, sections in locked.items() if name not in domains}
        result = dict(locked)
        changes = []
        for name, sections in sorted(domains.items()):
            former = {old for found in self._found if found.name == name for old in found.former}
            was = [name] if name in locked else earlier_names(sections, former, unused)
            for old in was:
                result.pop(old, None)
            found, result[name] = compare(together([locked[old] for old in was]), sections, former)
            if not was:
                found = [Change("", "", "it is new to the file", [])]
            changes += [(name, _renamed(old, former)) for old in was if old != name]
            changes += [(name, it) for it in self._with_probes(name, was, found)]
        for name, change in changes:
            self._report(name, change)
        if left := sorted(result.keys() - domains.keys()):
            self._say(f"Not compared, since this run did not use them: {', '.join(left)}")
        differs = any(result[name].get("functions") != locked.get(name, {}).get("functions") for name in domains)
        return self._conclude(result, [change for _, change in changes], update, differs)

    def _with_probes(self, name: str, was: list[str], changes: list[Change]) -> list[Change]:
        """What the upcasters get wrong takes the place of a change that would otherwise pass."""
        probes = [it for found in self._found if found.name == name for old in was for it in found.probed.get(old, ())]
        probed = {text_of(it): Change(*it) for it in probes}
        doubted = {change[:2] for change in probed.values()}
        return [it for it in changes if it.losses or it[:2] not in doubted] + [probed[it] for it in sorted(probed)]

    def _conclude(
        self, result: dict[str, Sections], changes: list[Change], update: bool, functions_differ: bool
    ) -> bool:
        if fatal := sum(bool(change.losses) for change in changes):
            self._say(
                "If no store holds such data, or you have dealt with it, delete that entry from the file by hand."
            )
            unchanged = f", so {self._shown} is left as it was" * update
            return self._refuse(f"stored data would not survive {_counted(fatal)}{unchanged}.")
        if update and (changes or functions_differ):
            write_lock(self._path, result)
            what = _counted(len(changes)) if changes else "the functions that read old data"
            self._say(f"{self._shown} is written, with {what}. Commit it.")
        elif not changes:
            self._say(f"{self._shown} is up to date.")
            if functions_differ:
                self._say(f"It does not list the functions that now read old data. To guard those, run with {_UPDATE}.")
        else:
            return self._refuse(f"{self._shown} lacks {_counted(len(changes))}. Run with {_UPDATE}, and commit it.")
        return True

    def _merged(self) -> dict[str, Sections] | None:
        """Tests may build several domains under one name, each with some of the parts. None if they disagree."""
        domains: dict[str, Sections] = {}
        for name, _, sections, _, error in self._found:
            if error:
                self._refuse(f"the domain {name} cannot be described. {error}")
                return None
            merged = domains.setdefault(name, {})
            for section, entries in sections.items():
                for key, entry in entries.items():
                    if text_of(merged.setdefault(section, {}).setdefault(key, entry)) != text_of(entry):
                        self._refuse(
                            f"the run used two domains named {name}, which differ in the {NOUNS[section]} {key}. "
                            "Give the one that only tests use another name."
                        )
                        return None
        return {name: tidy(sections) for name, sections in domains.items()}

    def _report(self, domain: str, change: Change) -> None:
        subject = f"{domain}, {NOUNS[change.section]} {change.name}" if change.section else domain
        self._say(f"{subject}: {change.what}", bool(change.losses))
        for loss in change.losses:
            self._say(f"  stored data does not survive: {loss}")
        if not change.losses and not change.what.startswith("it is new"):
            self._say("  stored data survives")
        if change.rollback and not change.losses:
            self._say(f"  the previous release could not read the new data: {change.rollback}")
        if change.remedy:
            self._say(f"  remedy: {change.remedy}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.write_sep("=", "schema lock")
        for text, bad in self._lines:
            terminalreporter.write_line(text, red=bad, bold=bad)


def _look_at(domain: Domain, locked: dict[str, Sections]) -> _Found:
    wiring = wiring_of(domain)
    try:
        sections = shapes_of(wiring)
        # A worker cannot know which of the locked domains the other workers have used.
        names = [domain.name] if domain.name in locked else earlier_names(sections, wiring.former, locked)
        probed = {name: [[*change] for change in probe(wiring, locked[name])] for name in names}
    except Exception as error:  # An annotation cannot be resolved, or a process manager's `initial` raised.
        return _Found(domain.name, [], {}, {}, error_text(error))
    return _Found(domain.name, sorted(wiring.former), sections, probed, "")


def _renamed(old: str, former: set[str]) -> Change:
    if old in former:
        return Change("", "", f"it was named {old}", [])
    remedy = (
        f"keep the name, or list the old one in Domain(former=[{old!r}]). "
        f"If this is another domain, write the file in a run that uses both"
    )
    what = f"it has an aggregate of {old}, which this run did not use, so it counts as that domain, renamed"
    return Change("", "", what, [f"a store of {old} refuses a domain of another name"], remedy)


def _counted(count: int) -> str:
    return "1 change" if count == 1 else f"{count} changes"
