"""A team's own sentences."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cucumber_expressions.expression import CucumberExpression
from cucumber_expressions.parameter_type_registry import ParameterTypeRegistry

from bounda_core._model.declarations.signatures import check_plain_function, name_of

F = TypeVar("F", bound=Callable[..., object])


class Definition(NamedTuple):
    expression: Any
    function: Callable[..., object]


class Steps:
    """Sentences beyond those that the domain gives. Return it from a `bounda_steps` fixture."""

    def __init__(self) -> None:
        self._registry = ParameterTypeRegistry()
        self._definitions: list[Definition] = []

    def __call__(self, expression: str, /) -> Callable[[F], F]:
        """Define a Cucumber Expression by a function of `(story, *values)`.

        A table comes last, as a list of rows that are lists of text; so does a doc string, as text.
        """
        if not isinstance(expression, str):
            raise TypeError(f'Give the sentence first: @steps("...") above {name_of(expression)}.')
        compiled = CucumberExpression(expression, self._registry)
        _ignore_case(compiled)

        def define(function: F) -> F:
            check_plain_function(function, f"The step {name_of(function)}")
            self._definitions.append(Definition(compiled, function))
            return function

        return define


def definitions_of(steps: Steps) -> list[Definition]:
    return steps._definitions


def _ignore_case(expression: Any) -> None:
    """The library has no option for this. A version that keeps its pattern elsewhere matches only as written."""
    if (tree := getattr(expression, "tree_regexp", None)) is not None:
        tree.regexp = re.compile(expression.regexp, re.IGNORECASE)
