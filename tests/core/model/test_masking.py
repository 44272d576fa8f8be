"""What counts as a secret, and how values, errors and differences read without theirs."""

import dataclasses
from collections import OrderedDict, deque
from typing import Any, NamedTuple

import pydantic
import pytest
from attrs import field, frozen
from pydantic import SecretBytes, SecretStr

from bounda_core import Command, Rejection
from bounda_core._model.values.differences import differences
from bounda_core._model.values.excerpts import brief, error_text, shorten
from bounda_core._model.values.masking import masked_data
from bounda_core._model.values.secret_texts import SecretTexts

SECRET = "hunter2"


@frozen
class WithAttrs(Command):
    user: Any
    password: Any = field(repr=False)


@dataclasses.dataclass(frozen=True)
class WithDataclasses:
    user: str
    password: str = dataclasses.field(repr=False)


class WithPydantic(pydantic.BaseModel):
    user: str
    password: str = pydantic.Field(repr=False)


@frozen(repr=False)
class Talkative:
    password: str = field(repr=False)

    def __repr__(self):
        return f"<{self.password}>"


class Pair(NamedTuple):
    left: Any
    right: Any


class Plain:
    def __init__(self, inside):
        self.inside = inside

    def __eq__(self, other):
        return self.inside == other.inside

    def __repr__(self):
        return self.inside.get_secret_value()


@frozen
class Card:
    number: str = field(repr=lambda number: f"*{number[-2:]}")
    code: int = field(repr=False)


@frozen
class Refused(Rejection):
    password: str = field(repr=False)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (WithAttrs("ada", SECRET), "WithAttrs(user='ada', password=***)"),
        (WithDataclasses("ada", SECRET), "WithDataclasses(user='ada', password=***)"),
        (WithPydantic(user="ada", password=SECRET), "WithPydantic(user='ada', password=***)"),
        (SecretStr(SECRET), "SecretStr(***)"),
        ([SecretBytes(SECRET.encode()), 1], "[SecretBytes(***), 1]"),
        ({"a": (Talkative(SECRET),)}, "{'a': (Talkative(password=***),)}"),
        (Pair(1, deque([Talkative(SECRET)])), "Pair(left=1, right=deque([Talkative(password=***)]))"),
        (OrderedDict(a={SecretStr(SECRET)}), "OrderedDict({'a': {SecretStr(***)}})"),
        (Plain(SecretStr(SECRET)), "Plain(SecretStr(***))"),
        (Refused(SECRET), "Refused(password=***)"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_secret_is_masked_at_any_depth_unless_it_is_revealed(value, text):
    assert brief(value) == text
    assert SECRET in brief(value, reveal=True)


def test_a_field_with_a_repr_of_its_own_keeps_it():
    assert brief(Card("4242", 123)) == "Card(number=*42, code=***)"


def test_a_value_may_hold_itself():
    items = [SecretStr(SECRET)]
    items.append(items)
    assert brief(items) == "[SecretStr(***), ...]"


def test_stored_data_keeps_only_what_is_known_to_be_no_secret():
    value = WithAttrs([WithDataclasses("ada", SECRET), {"a": SecretStr(SECRET)}, 1], SECRET)
    data = {"user": [{"user": "ada", "password": SECRET}, {"a": SECRET}, 1], "password": SECRET, "former": SECRET}
    masked = {"user": [{"user": "ada", "password": "***"}, "***", 1], "password": "***", "former": "***"}
    assert masked_data(data, value) == masked


def raised_by(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error_text(error)


@pytest.mark.parametrize("secret", [SECRET, 'it\'s\n"long" and blå', SECRET.encode(), 1234, ["a", {"b": SECRET}]])
def test_an_error_does_not_quote_a_secret_that_its_code_had_at_hand(secret):
    def complain(command):
        text = command.password[1]["b"] if isinstance(command.password, list) else command.password
        raise ValueError(f"{command.user}: {text} {text!r}")

    words = raised_by(complain, WithAttrs("ada", secret)).replace("b'", "").replace("'", "")
    assert words == "ValueError: ada: *** ***"


def test_an_error_that_wraps_another_does_not_quote_the_secrets_of_that():
    def wrap():
        try:
            (lambda token: int(token.get_secret_value()))(SecretStr(SECRET))
        except ValueError as error:
            raise OSError(str(error)) from None

    assert raised_by(wrap) == "OSError: invalid literal for int() with base 10: '***'"


def test_a_rejection_does_not_quote_its_secret_field():
    assert SECRET not in error_text(Refused(SECRET))


def test_a_short_secret_does_not_spoil_other_words():
    secrets = SecretTexts([WithAttrs("ada", ["a", "time", True, None])])
    assert secrets.mask("a timeout, True, None, time") == "a timeout, True, None, ***"


def test_what_is_left_of_a_secret_in_shortened_text_is_masked():
    key = "".join(map(str, range(500)))
    secrets = SecretTexts([SecretStr(key)])
    assert secrets.mask(shorten(f"<{key}>", 100)) == "<***...(1292 more characters)...***>"
    assert secrets.mask(f"got ...{key[100:180]}...") == "got ...***..."


def test_differences_name_the_innermost_fields():
    first = WithAttrs({"a": [1, "x"], "b": SecretStr("one")}, {"key": SECRET})
    second = WithAttrs({"a": [1, "y\n"], "b": SecretStr("two")}, {"key": "other"})
    assert differences(first, second) == [
        "WithAttrs.user['a'][1]: first 'x', then 'y\\n'",
        "WithAttrs.user['b']: differs, and is secret",
        "WithAttrs.password: differs, and is secret",
    ]
    assert differences(first, first) == []


def test_differences_of_two_classes_show_both():
    assert differences(WithAttrs(1, SECRET), Talkative(SECRET)) == [
        "the class: first WithAttrs(user=1, password=***), then Talkative(password=***)"
    ]


def test_differences_are_few():
    lines = differences(WithAttrs([0] * 100, ""), WithAttrs([1] * 100, ""))
    assert (len(lines), lines[-1]) == (21, "... and 80 more")
