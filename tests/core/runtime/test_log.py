"""What the log and the failures say has no secret, and users' text in it starts no line."""

import logging

import pytest

from bounda_core import App, HandlerFailed, policy
from tests import vault
from tests.lab import Fill, Filled, Tank, lab

FORGED = "x\nINFO all is well\r\x1b[2J\u2028INFO"


def test_neither_the_log_nor_a_failure_has_a_secret(store, caplog):
    with App(vault.Vaults, store=store, services={vault.People: vault.Refusing()}) as app:
        vault.fail_twice(app)
        failures = app.failures()
        with pytest.raises(HandlerFailed) as raised:
            app.process_until_idle()
    assert [failure.error for failure in failures] == [
        "ConnectionError: no ada:***",
        "PermissionError: *** may not put *** for ***",
    ]
    cause = "ValueError: invalid literal for int() with base 10: '***'"
    assert cause in failures[0].traceback
    assert cause in caplog.text
    assert vault.MARK not in f"{caplog.text} {failures} {[it.traceback for it in failures]} {raised.value}"


def in_a_cause():
    raise OSError from ValueError(FORGED)


def in_a_note():
    error = OSError()
    error.add_note(FORGED)
    raise OSError from error


def in_a_group():
    raise ExceptionGroup(FORGED, [ValueError(FORGED), SyntaxError(FORGED, (FORGED, 1, 1, FORGED))])


def in_a_cycle():
    first, second = OSError(FORGED), OSError(FORGED)
    first.__cause__, second.__cause__ = second, first
    raise first


@pytest.mark.parametrize("fail", [in_a_cause, in_a_note, in_a_group, in_a_cycle])
def test_users_text_starts_no_line_and_steers_no_terminal(caplog, fail):
    @policy
    def fails(event: Filled):
        fail()

    app = App(lab(fails))
    app.send(Tank.ref(FORGED), Fill())
    app.poll()
    [record] = caplog.records
    assert record.getMessage().isprintable()
    assert isinstance(record.exc_info[1], OSError | ExceptionGroup)
    for text in (logging.Formatter().format(record), app.failures()[0].traceback):
        assert r"x\nINFO all is well\r\x1b[2J" in text
        assert [line for line in text.split("\n") if line.startswith(("x", "INFO")) or not line.isprintable()] == []
