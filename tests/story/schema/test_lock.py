"""The options, and the file."""

import json

import pytest

from tests.lab import ROOT

DOMAIN = """
import enum
from attrs import field, frozen

@frozen
class Tagged(Event):
    tags: frozenset[str] = frozenset("abcdefgh")
    {field}

Label = Aggregate("Label", initial=int)

@Label.evolve
def tagged(state, event: Tagged):
    return state

Labels = Domain("Labels", aggregates=[Label])

def test_it():
    with Story(Labels):
        pass
"""
UPDATE = "--bounda-schema-update"


class Lock:
    def __init__(self, project):
        self.project, self.path = project, project.path / "locks/schema.json"
        self.declare("")

    def declare(self, field):
        self.project.write(DOMAIN.format(field=field))

    def run(self, *options, status, says=(), how="runpytest"):
        result = getattr(self.project, how)("--bounda-schema=locks/schema.json", *options)
        result.stdout.fnmatch_lines(list(says))
        assert result.ret == status
        return self.path.read_text() if self.path.exists() else None


@pytest.fixture
def lock(project, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return Lock(project)


def test_the_file_is_only_written_when_asked_for_and_has_a_line_for_each_field(lock):
    assert lock.run(status=1, says=["*locks/schema.json does not exist. Write it with --bounda-schema-update*"]) is None
    written = lock.run(UPDATE, status=0, says=["Labels: it is new to the file", "*is written*"])
    assert '\n            "tags": {"type": {"frozenset": "str"}, "default": ["a", "b", "c", "d",' in written
    assert lock.run(status=0, says=["locks/schema.json is up to date."]) == written
    lock.declare("note: str = ''")
    says = ['Labels, event Tagged: the field note is new, as str = ""', "  stored data survives"]
    says += ["  the previous release could not read the new data: it has no field note, *", "*lacks 1 change*"]
    assert lock.run(status=1, says=says) == written
    assert '"note"' in lock.run(UPDATE, status=0)
    lock.run(status=0)


def test_a_breaking_change_is_refused_until_its_entry_is_deleted_by_hand(lock):
    lock.declare("note: str = ''")
    written = lock.run(UPDATE, status=0)
    lock.declare("")
    says = ["  stored data does not survive: note is stored*", "  remedy: add @upcast(Tagged, version=1)*", "*by hand."]
    assert lock.run(UPDATE, status=1, says=[*says, "*schema.json is left as it was."]) == written
    document = json.loads(written)
    del document["domains"]["Labels"]["events"]["Tagged"]
    lock.path.write_text(json.dumps(document))
    lock.run(status=1)
    assert '"note"' not in lock.run(UPDATE, status=0)


def test_the_reports_say_why_the_run_failed(lock):
    lock.run(UPDATE, status=0)
    lock.declare("note: str = ''")
    lock.run("--bounda-markdown=r.md", status=1)
    assert "lacks 1 change" in (lock.project.path / "r.md").read_text()


@pytest.mark.long
def test_the_file_is_the_same_from_any_process_and_under_xdist(lock, monkeypatch):
    texts = set()
    for seed, options in enumerate([(), ("-n2",)]):
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{ROOT / 'src'}")
        lock.path.unlink(missing_ok=True)
        texts.add(lock.run(UPDATE, *options, status=0, how="runpytest_subprocess"))
    assert len(texts) == 1
    lock.declare("note: int = 0")
    lock.run("-n2", status=1, says=["*the field note is new*"], how="runpytest_subprocess")


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_may_be_saved_by_any_editor(lock, encoding):
    text = json.dumps(json.loads(lock.run(UPDATE, status=0)), indent="\t", sort_keys=True)
    lock.path.write_text(text, encoding=encoding, newline="\r\n")
    assert lock.project.runpytest("--bounda-schema=locks/schema.json").ret == 0


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda text: f"<<<<<<< HEAD\n{text}", "*is not JSON: *line 1 *merge conflict."),
        (lambda text: text.replace('"Tagged": {', '"Tagged": {}, "Tagged": {'), "*has the key 'Tagged' twice*merge*"),
        (lambda text: '{"name": "my-package"}', "*is not a schema lock, and is left alone*"),
        (lambda text: text.replace('schema": 1', 'schema": 2'), "*has format 2*Upgrade bounda-story."),
        (lambda text: text.replace('"frozenset"', '"bag"'), "*is damaged at the event Tagged of Labels*"),
        (lambda text: text.replace('"events"', '"evens"'), "*is damaged at 'evens' of Labels*"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_overwritten(lock, damage, says):
    lock.path.write_text(text := damage(lock.run(UPDATE, status=0)))
    assert lock.run(UPDATE, status=1, says=[says]) == text


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(story): pass",
        "def test_it(bounda_domain): pass",
        "def test_it(): Race(Lab, given=lambda story: None, attempts=[Attempt(a, Fill())], within='2h').exhaust()",
        "@pytest.fixture(scope='module')\ndef told(): return Story(Lab)\ndef test_it(told): pass",
    ],
)
def test_a_run_adds_the_domains_that_it_used_and_leaves_the_others(lock, test):
    lock.run(UPDATE, status=0)
    lock.project.write(test)
    written = lock.run(UPDATE, status=0, says=["Not compared, since this run did not use them: Labels"])
    assert list(json.loads(written)["domains"]) == ["Lab", "Labels"]


@pytest.mark.parametrize(
    ("test", "says"),
    [
        ("def test_it(): pass", "*no story or race ran*"),
        (
            "@pytest.mark.parametrize('row', [int, str])\ndef test_it(row): Story(lab(Projection('P', row=row)))",
            "*two domains named Lab, which differ in the projection P*",
        ),
        (DOMAIN.format(field="note: 'Missing' = None"), "*Labels cannot be described*Tagged.note cannot be resolved*"),
    ],
)
def test_a_run_that_gives_nothing_to_compare_fails(lock, test, says):
    lock.project.write(test)
    assert lock.run(UPDATE, status=1, says=[says]) is None


@pytest.mark.parametrize(
    ("options", "says"),
    [([UPDATE], "*Add --bounda-schema=PATH."), (["--bounda-schema", "test_it.py"], "*takes a JSON file, not *")],
)
def test_a_mistake_in_the_options_is_a_usage_error(lock, options, says):
    result = lock.project.runpytest(*options)
    result.stderr.fnmatch_lines([says])
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_a_domain_that_has_an_unused_ones_aggregate_is_that_one_renamed(lock):
    def renamed(field, more=""):
        lock.project.write(DOMAIN.format(field=field).replace('"Labels",', f'"Stickers", {more}'))

    written = lock.run(UPDATE, status=0)
    renamed("")
    says = ["Stickers: it has an aggregate of Labels, *", "*remedy: *Domain(former=?'Labels'?)*"]
    assert lock.run(UPDATE, status=1, says=says) == written
    renamed("size: int = field(kw_only=True)", "former=['Labels'],")
    assert lock.run(UPDATE, status=1, says=["*size is missing from old data*"]) == written
    renamed("", "former=['Labels'],")
    assert list(json.loads(lock.run(UPDATE, status=0, says=["Stickers: it was named Labels"]))["domains"]) == [
        "Stickers"
    ]


def test_a_file_that_lacks_a_function_passes_and_guards_it_once_written(lock):
    def reading(code):
        types = f"types={{Fraction: (lambda f: int(f), lambda n: {code})}},"
        source = DOMAIN.format(field="share: Fraction | None = None").replace('"Labels",', f'"Labels", {types}')
        lock.project.write(f"from fractions import Fraction\n{source}")

    reading("Fraction(n)")
    document = json.loads(written := lock.run(UPDATE, status=0))
    del document["domains"]["Labels"]["functions"]
    lock.path.write_text(json.dumps(document))
    lock.run(status=0, says=["*is up to date.", "It does not list the functions that now read old data*"])
    assert lock.run(UPDATE, status=0, says=["*is written, with the functions*"]) == written
    reading("Fraction(n, 100)")
    assert lock.run(UPDATE, status=1, says=["Labels, function that reads Fraction: its code has changed"]) == written
