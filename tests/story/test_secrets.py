"""No failure, counterexample or report has a secret."""

import collections
from unittest.mock import ANY, call

import pytest
from attrs import field, frozen
from pydantic import SecretBytes, SecretStr

from bounda_story import Attempt, Race, RaceFailure, Stored, Story, StoryFailure
from bounda_story._race.telling.source import Source
from bounda_story._race.telling.stand_ins import StandIns
from tests import vault as domain
from tests.vault import MARK, Enrolled, Login, People, Refusing, Taken, Vaults, enrolment, vault

OTHER = f"{MARK}9"


def enrolled(story):
    story.stub(People).given(vault, enrolment())


def wrong_event(story):
    story.stub(People).when(vault, enrolment()).then(vault, enrolment(OTHER, Enrolled))


def wrong_state(story):
    enrolled(story)
    story.state(vault, password=OTHER, count=1)


def wrong_short_state(story):
    story.given(vault, enrolment("xy", Enrolled)).state(vault, password="xz")


def wrong_rejection(story):
    enrolled(story)
    story.when(vault, enrolment()).rejected(Taken(OTHER))


def wrong_call(story):
    story.stub(People).when(vault, enrolment()).called(People, call.add("bob", ANY))


def long_secret(story):
    story.stub(People).when(vault, enrolment(f"{MARK}-" * 200)).called(People)


def failing_handler(story):
    story.provide(People, Refusing()).when(vault, enrolment())


def unreadable(story):
    story.given(vault, Stored("Enrolled", {"logins": [{"user": "ada", "password": OTHER}], "token": OTHER}))
    story.state(vault, count=2)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (wrong_event, "Enrolled.logins[0].password: expected one secret, got another"),
        (wrong_state, "Kept.password: expected one secret, got another"),
        (wrong_short_state, "state  Vault/v  password=***"),
        (wrong_rejection, "Taken.password: expected one secret, got another"),
        (wrong_call, "in add(user='ada', password='***')"),
        (long_secret, "unexpected: add(user='ada', password='***..."),
        (failing_handler, "ConnectionError: no ada:***"),
        (unreadable, "'password': '***'}], 'token': '***'}"),
    ],
)
def test_a_failure_masks_secrets_and_their_copies(steps, words):
    with pytest.raises(StoryFailure) as failure, Story(Vaults) as story:
        steps(story)
    assert words in str(failure.value)
    assert MARK not in str(failure.value)


def stubbed(story):
    story.stub(People)


def nobody_enrols(app):
    assert app.state(vault).password == ""


def test_a_counterexample_has_stand_ins_and_still_fails():
    with pytest.raises(RaceFailure) as failure:
        Race(Vaults, given=stubbed, attempts=[Attempt(vault, enrolment())], at_end=[nobody_enrols]).exhaust()
    source = failure.value.story
    assert MARK not in str(failure.value)
    assert source.partition("\n")[0].endswith("fill in: Login.password, each SecretStr.")
    with pytest.raises(AssertionError, match="<secret 1>"):
        exec(source, dict(globals()))


@frozen
class Cached:
    cache: tuple = field(default=(), repr=False)


class Opaque:
    def __init__(self, inside):
        self.inside = inside


@pytest.mark.parametrize(
    ("value", "source"),
    [
        ([Login("a", "x"), SecretStr("y")], "[Login(user='a', password='<secret 1>'), SecretStr('<secret 2>')]"),
        (SecretBytes(b"x"), "SecretBytes(b'<secret 1>')"),
        (Login("hunter7", "hunter7"), "Login(user='<secret 1>', password='<secret 1>')"),
        (Login("a", domain.PASSWORD), "Login(user='a', password=PASSWORD)"),
        ((Cached(), Cached((1,))), "(Cached(), Cached(cache=...))"),
        (Opaque(Login("a", "x")), "..."),
        (collections.deque([SecretStr("x")]), "..."),
    ],
)  # fmt: skip
def test_source_opens_no_secret(value, source):
    assert Source({"PASSWORD": domain.PASSWORD}, {}, stand_ins=StandIns()).of(value) == source


SUITE = """
import pytest
from unittest.mock import ANY, call
from bounda_story import *
from tests.vault import Enrolled, People, Vaults, enrolment, vault

@pytest.fixture
def bounda_domain():
    return Vaults

def test_passes(story):
    story.stub(People).when(vault, enrolment()).then(vault, Enrolled(ANY, ANY)).called(People, call.add("ada", ANY))
"""
FAILING = """
def test_fails(story):
    story.stub(People).when(vault, enrolment()).called(People)

def test_race():
    Race(Vaults, given=lambda s: s.stub(People), attempts=[Attempt(vault, enrolment())], at_end=[lambda app: False]).exhaust()
"""  # noqa: E501
FEATURE = f"""
Feature: Vaults
  Scenario: Enrolling
    Given Vault "v" has recorded Enrolled
      | logins | [{{"user": "ada", "password": "{MARK}7"}}] |
      | token  | {MARK}8 |
"""


@pytest.mark.parametrize(
    ("source", "option", "words"),
    [(SUITE + FAILING, "-v", "<secret 1>"), (SUITE, "--bounda-mutate", "with another logins[].password")],
    ids=["failures", "mutants"],
)
def test_no_report_has_a_secret(pytester, source, option, words):
    pytester.makepyfile(source)
    paths = [f"--bounda-{kind}=report.{kind}" for kind in ("html", "json", "markdown")]
    result = pytester.runpytest("--bounda-report", *paths, option)
    texts = [result.stdout.str(), *(path.read_text() for path in pytester.path.glob("report.*"))]
    assert words in texts[0]
    assert [MARK in text for text in texts] == [False] * 4


def test_a_scenario_is_told_without_its_secrets(pytester):
    pytester.makeini("[pytest]\nbounda_domain = tests.vault:Vaults")
    pytester.makefile(".feature", FEATURE)
    pytester.runpytest("--bounda-json=report.json").assert_outcomes(passed=1)
    assert MARK not in (pytester.path / "report.json").read_text()
