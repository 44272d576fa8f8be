"""What was stored reads back as it was, or is refused, and no refusal quotes a secret."""

import dataclasses
import enum
import traceback
from collections import defaultdict, deque
from collections.abc import Mapping
from decimal import Decimal
from ipaddress import IPv4Network
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, TypedDict

import attrs
import pydantic
import pytest
from attrs import field, frozen
from pydantic import AfterValidator, Base64Bytes, BaseModel, IPvAnyAddress, IPvAnyInterface, Json, SecretStr

from bounda_core import Aggregate, App, Command, Domain, Event, SQLiteStore, StoreError, policy, upcast
from tests.lab import raises


@frozen
class Keep(Command):
    pass


def kept(**fields):
    """An attrs event, from annotations or attrs fields."""
    fields = {name: it if hasattr(it, "_default") else field(type=it) for name, it in fields.items()}
    return attrs.make_class("Kept", fields, (Event,), frozen=True)


class Frozen(BaseModel, frozen=True):
    pass


def model(**fields):
    return pydantic.create_model("Kept", __base__=(Event, Frozen), **fields)


class Release:
    """A domain with one class of event. Its state is the events that `evolve` got."""

    def __init__(self, store, event, upcaster=None, **options):
        box = Aggregate("Box", initial=tuple)
        self.ref = box.ref("b")

        @box.decide
        def keep(state, command: Keep) -> event:
            return self.next

        @box.evolve
        def note(state, it: event):
            return (*state, it)

        upcasters = [upcast(event, version=1)(upcaster)] if upcaster else []
        self.store = store
        self.domain = Domain("Boxes", aggregates=[box], upcasters=upcasters, **options)

    def write(self, event):
        """The event as the live `evolve` got it."""
        self.next = event
        app = App(self.domain, store=self.store)
        app.send(self.ref, Keep())
        return app.state(self.ref)[-1]

    def read(self):
        return App(self.domain, store=self.store).state(self.ref)[-1]


@pytest.fixture
def file(tmp_path):
    store = SQLiteStore(tmp_path / "store.db")
    yield store
    store.close()


class Size(enum.StrEnum):
    SMALL = "s"


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(float, 2), (Decimal, 5), (int, True), (str, Size.SMALL), (dict[str, int], defaultdict(int))],
)
def test_evolve_gets_an_event_as_a_replay_will(store, annotation, value):
    event = kept(it=annotation)
    release = Release(store, event)
    assert repr(release.write(event(value))) == repr(release.read())


def test_a_model_keeps_which_fields_were_set_and_the_defaults_that_it_had(store):
    class Address(Frozen):
        town: str = ""
        street: str = ""

    event = model(name=(str | None, None), age=(int, 1), address=(Address | None, None))
    Release(store, event).write(event(name=None, address=Address(town="Oslo")))
    back = Release(store, event).read()
    assert back.model_dump(exclude_unset=True) == {"name": None, "address": {"town": "Oslo"}}


def test_an_unset_field_keeps_its_old_default_and_a_new_field_is_unset(file):
    Release(file, old := model(age=(int, 1), name=(str, ""))).write(old(name="Ada"))
    back = Release(file, model(age=(int, 2), name=(str, ""), town=(str, "Oslo"))).read()
    assert (back.model_dump(), back.model_fields_set) == ({"age": 1, "name": "Ada", "town": "Oslo"}, {"name"})


def test_an_upcaster_leaves_unset_what_it_keeps_or_renames(store):
    def rename(data):
        assert data == {"name": "Ada", "mail": None, "age": 1, "town": "Oslo"}
        return {"name": data["name"], "email": data["mail"], "age": data["age"], "town": "Bergen"}

    same = {"name": (str, ""), "age": (int, 1), "town": (str, "Oslo")}
    Release(store, old := model(mail=(str | None, None), **same)).write(old(name="Ada"))
    assert Release(store, model(email=(str | None, None), **same), rename).read().model_fields_set == {"name", "town"}


class Named(TypedDict):
    name: str


@pytest.mark.parametrize("later", [Named, attrs.make_class("Person", {"name": field(type=str)}, frozen=True)])
def test_a_model_with_unset_fields_may_become_another_kind_of_class(file, later):
    person = pydantic.create_model("Person", name=(str, "Ada"))
    Release(file, old := kept(it=person)).write(old(person()))
    assert Release(file, kept(it=later)).read().it == later(name="Ada")


def with_attrs(check):
    return kept(n=field(type=int, converter=check))


def with_post_init(check):
    def __post_init__(self):
        object.__setattr__(self, "n", check(self.n))

    namespace = {"__post_init__": __post_init__}
    return dataclasses.make_dataclass("Kept", [("n", int)], bases=(Event,), frozen=True, namespace=namespace)


def with_pydantic(check):
    return model(n=Annotated[int, AfterValidator(check)])


def refuse(n):
    raise ValueError(f"{n} is too small")


each_kind = pytest.mark.parametrize("kind", [with_attrs, with_post_init, with_pydantic])


@each_kind
def test_history_is_neither_converted_again_nor_refused_by_a_stricter_release(file, kind):
    event = kind(lambda n: n * 100)
    assert Release(file, event).write(event(n=2)).n == Release(file, event).read().n == 200
    assert Release(file, kind(refuse)).read().n == 200


@each_kind
def test_the_result_of_an_upcaster_is_converted_and_validated(file, kind):
    Release(file, old := kept(n=int)).write(old(2))
    assert Release(file, kind(lambda n: n * 100), lambda data: data).read().n == 200
    with raises(StoreError, "2 is too small"):
        Release(file, kind(refuse), lambda data: data).read()


def test_a_field_that_history_lacks_gets_a_converted_default_of_its_own(file):
    Release(file, old := kept(n=int)).write(old(2))
    fields = {
        "n": field(type=int, validator=attrs.validators.gt(5)),
        "tags": field(type=tuple[str, ...], default=["new"], converter=tuple),
        "twice": field(type=int, default=attrs.Factory(lambda self: 2 * self.n, takes_self=True)),
        "notes": field(type=list[str], default=[]),
    }
    later = Release(file, kept(**fields))
    App(later.domain, store=file).events()[0].notes.append("shown")
    assert attrs.astuple(later.read()) == (2, ("new",), 4, [])
    checked = model(n=int, size=(Size, pydantic.Field("s", validate_default=True)))
    assert Release(file, checked).read().size is Size.SMALL


@frozen(slots=False, cache_hash=True)
class Word:
    text: str

    def __attrs_post_init__(self):
        object.__setattr__(self, "upper", self.text.upper())


class Phrase(Frozen):
    text: str
    _upper: str

    @pydantic.model_validator(mode="after")
    def shout(self):
        self._upper = self.text.upper()
        return self


class Spot(NamedTuple):
    x: int
    y: int = 0


def test_what_a_class_derives_from_its_fields_is_made_again(file):
    event = kept(words=frozenset[Word], phrase=Phrase, spot=Spot)
    back = Release(file, event).write(event(frozenset({Word("a")}), Phrase(text="b"), Spot(1)))
    assert ([word.upper for word in back.words], back.phrase._upper, back.spot) == (["A"], "B", Spot(1, 0))


@pytest.mark.parametrize(
    ("annotation", "converter", "value"),
    [
        (Mapping[str, int], MappingProxyType, {"a": 1}),
        (list[str], lambda it: tuple(it), ["a"]),
        (Any, Decimal, "1.50"),
        (Any, frozenset, [1, 2]),
        (str, Size, "s"),
        (object, str, 5),
    ],
)
def test_a_converter_still_gives_a_field_the_class_that_its_annotation_does_not(file, annotation, converter, value):
    event = kept(it=field(type=annotation, converter=converter))
    assert repr(Release(file, event).write(event(value))) == repr(event(value))


def test_a_field_that_only_its_converter_can_read_is_refused_if_that_changes_it(file):
    Release(file, old := kept(it=int)).write(old(2))
    with raises(StoreError, "its converter does not give back what was stored @ $.it"):
        Release(file, kept(it=field(type=object, converter=str))).read()


@pytest.mark.parametrize(
    ("annotation", "given"),
    [
        (Base64Bytes, "aGVsbG8="),
        (list[Base64Bytes] | None, ["YUdrPQ=="]),
        (Json, '{"a": [1, null]}'),
        (Json, '"7"'),
        (Json[list[int]], "[1]"),
        (IPvAnyAddress, "10.0.0.1"),
        (list[IPvAnyAddress | None], ["::1", None]),
        (IPvAnyInterface, "10.0.0.1/8"),
        (IPv4Network, "10.0.0.0/8"),
    ],
)
def test_pydantics_own_types_come_back_and_pass_an_upcaster(store, annotation, given):
    event = model(it=annotation)
    assert Release(store, event).write(event(it=given)) == Release(store, event).read() == event(it=given)
    assert Release(store, later := model(it=annotation), lambda data: data).read() == later(it=given)


def test_a_deque_keeps_its_greatest_length(file):
    Release(file, event := kept(it=deque[int])).write(event(deque([1], maxlen=3)))
    assert Release(file, event).read().it.maxlen == 3
    assert Release(file, kept(it=list[int])).read().it == [1]


def test_a_defaultdict_that_would_have_another_default_is_refused(file):
    event = kept(it=defaultdict[str, int])
    with raises(StoreError, "a missing key of this defaultdict would give 0 @ $.it). Use a dict"):
        Release(file, event).write(event(defaultdict(lambda: 5)))


@pytest.mark.parametrize(
    ("before", "value", "after", "message"),
    [
        (int, 2**53 + 1, float, "9007199254740993 would read as 9007199254740992.0"),
        (Decimal, Decimal("0.10000000000000000001"), float, "would read as 0.1"),
        (str, "007", int, "'007' would read as 7"),
        (list[int], [1, 1], set[int], "it has equal items, which a set would lose"),
        (dict[str, int], {"1.0": 1, "1.00": 2}, dict[Decimal, int], "two of its keys read as the same one"),
        (tuple[int, int, int], (1, 2, 3), Spot, "extra fields found (2)"),
    ],
)
def test_what_would_be_read_inexactly_is_refused(file, before, value, after, message):
    Release(file, old := kept(it=before)).write(old(value))
    with raises(StoreError, message):
        Release(file, kept(it=after)).read()


SECRET = "hunter" + "2"
SECRETS = {"types": {SecretStr: (SecretStr.get_secret_value, SecretStr)}}


def hidden(annotation, **options):
    return field(type=annotation, repr=False, **options)


def everything_said(action):
    with pytest.raises(StoreError) as raised:
        action()
    return "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("later", "upcaster", "named"),
    [
        (kept(), None, "a Kept that the domain cannot read: extra fields found (word)"),
        (kept(word=hidden(str), more=int), None, "required field missing @ $.more"),
        (kept(word=hidden(int)), None, "the secret value of Kept.word does not fit its type @ $.word"),
        (model(word=(Size, pydantic.Field(repr=False))), None, "the secret value of Kept.word"),
        (kept(word=list[SecretStr]), None, "the secret value of Kept.word"),
        (kept(n=int), lambda data: {"n": int(data["word"])}, "raised ValueError, whose message may quote a secret"),
        (kept(n=int), lambda data: data["word"], "returned a str"),
        (kept(n=int), lambda data: data, "gave the field word"),
        (kept(n=str), lambda data: {"n": data}, "an object is not a str @ $.n"),
        (kept(word=hidden(str, converter=refuse)), lambda data: data, "ValueError, whose message may quote a secret"),
        (model(word=Annotated[SecretStr, pydantic.Field(min_length=9)]), lambda data: data, "Kept of version 1"),
    ],
)
def test_an_error_in_reading_names_the_field_and_quotes_no_secret(file, later, upcaster, named):
    Release(file, old := kept(word=hidden(str))).write(old(SECRET))
    said = everything_said(Release(file, later, upcaster, **SECRETS).read)
    assert named in said
    assert SECRET not in said


@frozen
class Login:
    word: str = field(repr=False)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (hidden(int), SECRET),
        (hidden(tuple[str, ...]), [SECRET]),
        (hidden(dict[str, int]), {SECRET: "x"}),
        (Any, Login(SECRET)),
        (list[Any], [Login(SECRET)]),
    ],
)
def test_an_error_in_writing_quotes_no_secret(file, annotation, value):
    event = kept(word=annotation)
    said = everything_said(lambda: Release(file, event).write(event(value)))
    assert "word" in said
    assert SECRET not in said


def test_a_failure_on_an_unreadable_event_shows_only_the_names_of_its_fields(file, caplog):
    Release(file, new := kept(word=hidden(str), more=int)).write(new(SECRET, 1))
    old = kept(word=hidden(str))

    @policy
    def greet(event: old):
        pass

    app = App(Release(file, old, policies=[greet]).domain, store=file)
    Release(file, new).write(new(SECRET, 2))
    app.poll()
    [failure] = app.failures()
    assert repr(failure.event) == "<Kept, stored with the fields word, more>"
    assert SECRET not in f"{failure} {failure.traceback} {caplog.text}"
