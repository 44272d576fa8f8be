"""Mistakes in a declaration or in its use."""


class DefinitionError(Exception):
    """The domain is declared, or used, in a way that cannot work."""

    __module__ = "bounda_core"


class NotProvided(LookupError):
    """A handler asked for a context key or a service that nobody provided."""

    __module__ = "bounda_core"
