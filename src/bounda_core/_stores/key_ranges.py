"""Which rows of a table a reader wants, by their keys, and in which order."""

from bisect import bisect_left
from typing import Final, NamedTuple


class KeyRange(NamedTuple):
    """The keys from `start` and before `stop`, compared as Python compares text."""

    # The empty text is a key too, and comes first.
    start: str = ""
    stop: str | None = None
    reverse: bool = False
    # How many rows the reader expects to need, if it knows. A store reads no more than that until it is asked to.
    expected: int | None = None

    def has(self, key: str) -> bool:
        return self.start <= key and (self.stop is None or key < self.stop)

    def within(self, start: str | None, stop: str | None) -> "KeyRange":
        stops = [key for key in (self.stop, stop) if key is not None]
        return KeyRange(max(self.start, start or ""), min(stops, default=None), self.reverse, self.expected)

    def after(self, key: str | None) -> "KeyRange":
        """What is left for a reader who has come to this key."""
        if key is None:
            return self
        # No text lies between a key and that key with NUL added.
        return self.within(None, key) if self.reverse else self.within(key + "\0", None)

    def places_in(self, keys: list[str]) -> range:
        """The indexes of its keys in a sorted list, in its order."""
        end = len(keys) if self.stop is None else bisect_left(keys, self.stop)
        places = range(bisect_left(keys, self.start), end)
        return places[::-1] if self.reverse else places


ALL_KEYS: Final = KeyRange()
