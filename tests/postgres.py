"""A throwaway PostgreSQL server, on a Unix socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

NO_SERVER = "no PostgreSQL: install its server, or set BOUNDA_TEST_POSTGRES to the URL of a server of your own"


def programs():
    """The folder that has the server's programs, or None."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


def unprivileged():
    """Arguments for `subprocess`. The server refuses to run as root."""
    return {"user": "nobody", "group": 65534, "extra_groups": [], "cwd": "/"} if os.geteuid() == 0 else {}


class Server:
    def __init__(self, durable=False):
        # Not in pytest's folder, where the path of a socket would be too long, and which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="bounda-pg-"))
        if unprivileged():
            shutil.chown(self.folder, "nobody")
        self.url = self.url_for("postgres")
        self._data = self.folder / "data"
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        settings = {"listen_addresses": "''", "unix_socket_directories": f"'{self.folder}'", "max_connections": 200}
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in {**settings, "fsync": int(durable)}.items())
        rules = "local all guarded scram-sha-256\nlocal all all trust\nlocal replication all trust\n"
        (self._data / "pg_hba.conf").write_text(rules)
        self.start()

    def url_for(self, user, database="postgres"):
        """Only the role `guarded` needs a password, written as `guarded:password`."""
        return f"postgresql://{user}@{quote(str(self.folder), safe='')}/{database}"

    def _run(self, program, *arguments, check=True):
        command = [programs() / program, "-D", self._data, *arguments]
        ended = subprocess.run(command, capture_output=True, text=True, **unprivileged())
        assert not (check and ended.returncode), ended.stdout + ended.stderr

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode="fast"):
        """In the mode "immediate" it ends as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode, check=False)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop("immediate")
        shutil.rmtree(self.folder)
