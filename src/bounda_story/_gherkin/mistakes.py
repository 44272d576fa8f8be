"""What can be wrong in a feature file."""


class Mistake(Exception):
    """`line` is 0 for the line of the step that was being read."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class DataMistake(Mistake):
    """The sentence itself is known; its table or doc string is at fault."""
