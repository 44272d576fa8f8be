"""Where a store is, and errors that say so without giving its password away."""

import hashlib
import math
import re
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from bounda_core._model.values.excerpts import brief, shorten
from bounda_core._stores.postgres.urls import FORM, SCHEME, SecretUrl
from bounda_core._stores.protocol import StoreError, unavailable

_UNREADABLE = "cannot be read, or has an unknown option"
_LONGEST_NAME = 63
_LONGEST_MILLISECONDS = 2**31 - 1
# How long a server may be silent before the system gives the connection up, in seconds.
_SILENCE = 30
# The seconds that a statement may run, besides its waits for locks.
_TIME_TO_ANSWER = 10
_DEFAULTS = {
    "fallback_application_name": "bounda",
    **{"keepalives_idle": _SILENCE // 2, "keepalives_interval": 5, "keepalives_count": 3},
    "tcp_user_timeout": _SILENCE * 1000,
}


class _Options(dict[str, Any]):
    def __repr__(self) -> str:
        return "<the options of a connection>"


class Address:
    def __init__(self, url: SecretUrl, schema: str, timeout: float) -> None:
        if not (isinstance(schema, str) and 0 < len(schema.encode(errors="replace")) <= _LONGEST_NAME):
            raise ValueError(f"schema is a name of 1 to {_LONGEST_NAME} bytes, not {brief(schema)}.")
        if not schema.isprintable() or schema == "$user":
            raise ValueError(f"PostgreSQL cannot have a schema called {brief(schema)}.")
        given = _parse(url)
        if isinstance(given, str):
            raise StoreError(f"The URL of a PostgresStore {given}. {FORM}")
        self.schema, self.timeout = schema, timeout
        self.quoted_schema = sql.Identifier(schema).as_string()
        self.milliseconds = max(1, int(min(timeout * 1000, _LONGEST_MILLISECONDS)))
        # How long an answer may take, in seconds. A write may wait for two locks in one round trip.
        self.patience = 2 * self.milliseconds / 1000 + _TIME_TO_ANSWER
        self._options = {**_DEFAULTS, "connect_timeout": max(2, math.ceil(self.milliseconds / 1000)), **given}
        self._options["client_encoding"] = "UTF8"
        self._secrets = [str(given[name]) for name in ("password", "sslpassword") if given.get(name)]
        user, port = given.get("user"), given.get("port")
        place = f"{f'{user}@' if user else ''}{given.get('host') or ''}{f':{port}' if port else ''}"
        self.label = f"postgresql://{place}/{given.get('dbname') or ''}"

    def options(self) -> dict[str, Any]:
        # Nothing is prepared, since that would tie a connection to one session behind a pooler.
        return {**self._options, "autocommit": True, "prepare_threshold": None}

    def key(self, *names: str) -> int:
        """For an advisory lock. Those are of the whole database, so the schema is part of it."""
        text = "\0".join((self.schema, *names)).encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1

    def error(self, cause: str) -> StoreError:
        return StoreError(f"The store in the schema {self.schema} of {self.label} {cause}")

    def unreachable(self, error: Exception) -> StoreError:
        return unavailable(self.error(f"cannot be reached: {self._words(error)}"))

    def lost(self, error: Exception | None, committing: bool) -> StoreError:
        why = f" ({self._words(error).rstrip('.')})" if error else ""
        if committing:
            cause = (
                f"lost its connection during a commit{why}, so the outcome is unknown: the write may have been kept. "
                "Repeating a command with the same command_id settles that."
            )
        else:
            cause = f"lost its connection{why}. Nothing of this call was kept, and the next one connects again."
        return unavailable(self.error(cause))

    def read_only(self) -> StoreError:
        cause = "is read-only on this server, as on a replica. Send commands and run handlers on the primary."
        return unavailable(self.error(cause))

    def locked(self) -> StoreError:
        return unavailable(self.error(f"is locked by another connection (no turn came within {self.timeout:g} s)."))

    def refused(self, error: Exception) -> StoreError:
        """The connection is sound, and the transaction is undone."""
        if isinstance(error, errors.LockNotAvailable):
            return self.locked()
        if isinstance(error, errors.ProgramLimitExceeded) and "index row" in str(error):
            return self.error(
                "cannot keep these ids, keys and names, since together they are too long for an entry of an index, "
                "which has about 2,700 bytes. Use a hash of the longest."
            )
        if isinstance(error, errors.InsufficientPrivilege):
            return self.error(f"needs more rights than this role has: {self._words(error)}")
        if isinstance(error, errors.ReadOnlySqlTransaction):
            return self.read_only()
        if isinstance(error, UnicodeEncodeError):
            return self.error(f"cannot keep text that is not valid: {error.reason}.")
        if isinstance(error, errors.UndefinedTable | errors.UndefinedFunction):
            return self.error(f"is gone, or damaged: {self._words(error)}")
        failed = self.error(f"failed: {self._words(error)}")
        # A deadlock, a server that is short of room or memory, or a statement that was cancelled.
        passes = (getattr(error, "sqlstate", None) or "").startswith(("40", "53", "57"))
        return unavailable(failed) if passes else failed

    def _words(self, error: Exception) -> str:
        text = (isinstance(error, psycopg.Error) and error.diag.message_primary) or str(error) or type(error).__name__
        # The rest is the same again for each address of the host.
        text = " ".join(text.partition("Multiple connection attempts")[0].removeprefix("connection failed:").split())
        for secret in self._secrets:
            # Whole words only, or a password of one letter would show by the gaps that it left.
            text = re.sub(rf"(?<!\w)({re.escape(secret)}|{re.escape(quote(secret, safe=''))})(?!\w)", "***", text)
        return shorten(text if text.endswith((".", "?")) else f"{text}.", 600)


def _parse(url: SecretUrl) -> _Options | str:
    """Its options, or else what is wrong with it. Raising that here would put these variables in a traceback.

    It quotes neither the URL nor libpq's complaint about it, since any part of a mistyped one may be the password.
    """
    text = url.strip()
    scheme = SCHEME.match(text)
    if not scheme:
        return "must start with postgresql://"
    rest = text[scheme.end() :]
    before, at, _ = rest.rpartition("@")
    # libpq would take the rest of such a password for the host or the database, which errors do name.
    if at and ("@" in before or "/" in before) and not re.search(r"[?&]\w+=", before):
        return "has an @ or a / where it is ambiguous"
    try:
        given = _Options(conninfo_to_dict(f"postgresql://{rest}"))
    except (psycopg.Error, UnicodeError):
        return _UNREADABLE
    if "\0" in text or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        return _UNREADABLE
    return given
