"""The secrets that a story has met, so that its words can leave out their copies too, as in a call to a service."""

from collections.abc import Iterator, Sequence

from bounda_core import Service
from bounda_core._model.timer import Timer
from bounda_core._model.values.masking import secrets_in
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._testing.facts import Armed, Decided


class Secrets:
    """They are only looked for when somebody reads a text, which in a passing story is nobody."""

    __slots__ = ("_facts_read", "_texts", "_unread")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._texts = SecretTexts()
        # The arguments and the facts of steps. The steps themselves hold this object, so they would make a cycle.
        self._unread: list[tuple[Sequence[object], Sequence[object]]] = []
        self._facts_read = 0

    def watch(self, arguments: Sequence[object], facts: Sequence[object]) -> None:
        self._unread.append((arguments, facts))

    def add(self, *secrets: object) -> None:
        """For values that are known to be secrets, though nothing about them says so."""
        self._texts.add(secrets)

    def texts(self) -> SecretTexts:
        for arguments, facts in self._unread:
            # A fake often keeps what it was given in a field with `repr=False`, which makes no secret of that.
            is_of_a_service = any(type(argument) is Service for argument in arguments)
            values = [] if is_of_a_service else [*arguments]
            values += (value for fact in facts[self._facts_read :] for value in _values_of(fact))
            self._texts.add(secrets_in(values))
            self._facts_read = 0
        # The latest step also gets the facts of what the test does through `story.app`.
        if self._unread:
            _, facts = self._unread[-1]
            self._unread = [((), facts)]
            self._facts_read = len(facts)
        return self._texts

    def mask(self, text: str) -> str:
        return self.texts().mask(text)


def _values_of(fact: object) -> Iterator[object]:
    if isinstance(fact, Decided):
        yield from (fact.command, fact.rejection, *fact.records)
        if isinstance(fact.by, Timer):
            yield fact.by
    elif isinstance(fact, Armed):
        yield fact.command
