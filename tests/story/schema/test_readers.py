"""The lock follows a `types` reader into the objects that it uses."""

import importlib.util

import pytest

from bounda_core import Domain
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._schema.functions import functions_of

READERS = [
    "class Settings:\n    scale = SCALE\nSETTINGS = Settings()\ndef read(n): return n / SETTINGS.scale",
    "class Codec:\n    def load(self, n): return n / SCALE\nCODEC = Codec()\ndef read(n): return CODEC.load(n)",
    "class Cents(int):\n    def amount(self): return self / SCALE\ndef read(n): return Cents(n).amount()",
]


class Amount:
    pass


@pytest.mark.parametrize("source", READERS)
def test_a_change_behind_an_instance_is_a_change_of_the_reader(tmp_path, source):
    def locked(number, scale):
        path = tmp_path / f"reader_{number}.py"
        path.write_text(source.replace("SCALE", str(scale)))
        spec = importlib.util.spec_from_file_location("reader", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return functions_of(wiring_of(Domain("Money", types={Amount: (str, module.read)})), {})

    assert locked(1, 100) == locked(2, 100) != locked(3, 1000)
