"""A team's own sentences."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cucumber_expressions.expression import CucumberExpression
from cucumber_expressions.parameter_type_registry import ParameterTypeRegistry

from bounda_core._model.signatures import check_plain_function, name_of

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
        compiled.tree_regexp.regexp = re.compile(compiled.regexp, re.IGNORECASE)

        def define(function: F) -> F:
            check_plain_function(function, f"The step {name_of(function)}")
            self._definitions.append(Definition(compiled, function))
            return function

        return define
