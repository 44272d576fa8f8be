"""The URL of a database, which may hold a password. This file does not need psycopg."""

import re

FORM = "Write postgresql://user:password@host:5432/database, with any @ : / ? # or % in a part percent-encoded."
# SQLAlchemy's URLs name a driver, as in postgresql+psycopg://, and projects keep one URL for both.
SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)


class SecretUrl(str):
    """pytest and error trackers print the variables of each frame in a traceback, so none may hold the plain text."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<the URL of a database>"
