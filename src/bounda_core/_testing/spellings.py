"""How values are stored, for the schema lock, which must say of them just what a store would do."""

import json
from typing import Any

from bounda_core._codec.spellings import to_text
from bounda_core._codec.tags import tag_of, tags_meant
from bounda_core._codec.text import texts_for
from bounda_core._codec.unions import stored_members
from bounda_core._codec.unset import without_unset
from bounda_core._model.values.registered import Types

__all__ = ["as_json", "stored_members", "tag_of", "tags_meant"]


def as_json(value: Any, annotation: Any, types: Types) -> Any:
    """Without the names of a model's unset fields, which are no part of a default."""
    return json.loads(to_text(texts_for(types).spelling(annotation).write(value)), object_hook=without_unset)
