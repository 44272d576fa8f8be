"""Telling a transaction pooler, which would hand the locks and the settings of a session to its other clients."""

from contextlib import closing

import psycopg

from bounda_core._stores.postgres.address import Address
from bounda_core._stores.postgres.link import Link

# Among other clients' traffic, one look could find two sessions that only happen to stay apart.
_LOOKS_AT_A_POOLER = 10
# In seconds. A session pooler with no session to spare never answers a second client.
_PATIENCE_WITH_A_POOLER = 2


def shares_sessions(link: Link, address: Address) -> bool:
    """Whether two clients ever get the same server process, or one client gets two."""
    own = link.server_process()
    if own == link.connection.info.backend_pid:  # A pooler makes up the number that it announces.
        return False
    with closing(Link(address)) as other:
        for _ in range(_LOOKS_AT_A_POOLER):
            # Twice, or a pooler that hands out two sessions in turn would give each client the same one every time.
            if link.server_process() != own or link.server_process() != own:
                return True
            try:
                if other.server_process(_PATIENCE_WITH_A_POOLER) == own:
                    return True
            except psycopg.OperationalError:
                return False
    return False
