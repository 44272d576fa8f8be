"""Values of random types come back from a file exactly as they went in."""

from random import Random

import pytest

from .random_types import Kinds, spelled_out
from .test_values import Box


@pytest.mark.parametrize("seed", range(20))
def test_values_of_random_types_come_back_the_same(tmp_path, seed):
    kinds = Kinds(Random(seed))
    fields = {f"field_{number}": kinds.any(depth=1 + number % 3) for number in range(25)}
    box = Box(tmp_path / "store.db", **{name: kind.annotation for name, kind in fields.items()})
    written = [{name: kind.make() for name, kind in fields.items()} for _ in range(3)]
    for values in written:
        box.write(**values)
    for values, event in zip(written, box.read(), strict=True):
        for name, value in values.items():
            assert spelled_out(getattr(event, name)) == spelled_out(value), fields[name].annotation
