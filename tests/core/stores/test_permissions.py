"""Who may read a store's files."""

import os
import stat

import pytest

from bounda_core import App, SQLiteStore
from tests.lab import Drip, Intake, Lab, a


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def files_in_use(folder):
    with App(Lab, store=SQLiteStore(folder / "s.db")) as app:
        app.send(a, Drip())
        app.rebuild(Intake)
        files = {path.name: path.stat() for path in folder.iterdir()}
    assert {"s.db", "s.db-wal", "s.db-shm", "s.db-dispatch"} < files.keys()
    return files.values()


def test_only_the_owner_may_read_the_files_of_a_new_store(tmp_path):
    assert {stat.S_IMODE(file.st_mode) for file in files_in_use(tmp_path)} == {0o600}


def test_a_store_that_was_shared_on_purpose_stays_so_and_the_files_beside_it_follow(tmp_path):
    SQLiteStore(tmp_path / "s.db").close()
    (tmp_path / "s.db").chmod(0o660)
    assert {stat.S_IMODE(file.st_mode) for file in files_in_use(tmp_path)} == {0o660}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_no_file_that_the_stores_owner_cannot_open(tmp_path):
    SQLiteStore(tmp_path / "s.db").close()
    os.chown(tmp_path / "s.db", 65534, 65534)
    assert {file.st_uid for file in files_in_use(tmp_path)} == {65534}
