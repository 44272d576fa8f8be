"""The page's addresses: of each entry, and of each set of stories that a click leads to."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from bounda_story._report.facts import Entry


def _anchor(prefix: str, name: str, identity: object) -> str:
    """Readable, and the same in the next run, so that a link to a CI job's latest page keeps working."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
    return "-".join(filter(None, [prefix, slug, digest]))


class Links:
    def __init__(self, kinds: dict[str, Iterable[Entry]]) -> None:
        self._anchors: dict[int, str] = {}
        # The page's script knows a test by an index into `anchors`, which keeps the page small.
        self.tests: dict[str, int] = {}
        self.anchors: list[str] = []
        self.selections: dict[str, tuple[str, list[int]]] = {}
        for kind, entries in kinds.items():
            earlier: Counter[str] = Counter()
            for entry in entries:
                test = entry["id"]
                self._anchors[id(entry)] = anchor = _anchor(kind, entry["title"], (test, earlier[test]))
                earlier[test] += 1
                if self.tests.setdefault(test, len(self.anchors)) == len(self.anchors):
                    self.anchors.append(anchor)

    def of(self, entry: Entry) -> str:
        return self._anchors[id(entry)]

    def of_test(self, test: str, story: int) -> str:
        """`story` is the number of one of its stories, or 0. The page's script reads it after the dot."""
        anchor = self.anchors[self.tests[test]]
        return f"{anchor}.{story}" if story else anchor

    def select(self, caption: str, tests: Iterable[str], *identity: object) -> str:
        """The address at which the page shows only these tests. `identity` tells equal captions apart."""
        anchor = _anchor("only", caption, (caption, identity))
        self.selections[anchor] = caption, [self.tests[test] for test in dict.fromkeys(tests)]
        return anchor
