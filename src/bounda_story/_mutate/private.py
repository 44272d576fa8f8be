"""All that mutation needs of pytest and Hypothesis beyond their public APIs."""

from typing import Any

import pytest


class Unsupported(Exception):
    """This release of pytest lacks something that reruns need."""


def run_phases(item: pytest.Item) -> list[pytest.TestReport]:
    """Setup, call and teardown, which leaves only the session's fixtures standing. Nothing is logged."""
    try:
        from _pytest.runner import runtestprotocol
    except ImportError as error:
        raise Unsupported(error) from None
    # A test in a class would otherwise get the `self` of its last run.
    if vars(item).pop("_instance", None) is not None:
        vars(item)["_obj"] = None
    try:
        return runtestprotocol(item, log=False, nextitem=item.session)  # type: ignore[arg-type]
    finally:
        # Its captured output, which would pile up.
        vars(item).get("_report_sections", []).clear()


def end_session_fixtures(session: pytest.Session) -> None:
    try:
        tear_down = session._setupstate.teardown_exact
    except AttributeError as error:
        raise Unsupported(error) from None
    tear_down(None)


def steady_hypothesis(item: pytest.Item, patch: pytest.MonkeyPatch) -> None:
    """The same examples in every rerun, no shrinking, and no mutant's failure saved for a later run."""
    function: Any = getattr(item, "function", None)
    if not getattr(function, "is_hypothesis_test", False):
        return
    from hypothesis import HealthCheck, Phase, settings

    # The second is a state machine's.
    for owner, name in ((function, "_hypothesis_internal_use_settings"), (getattr(item, "cls", None), "settings")):
        if isinstance(own := getattr(owner, name, None), settings):
            steady = settings(
                own,
                derandomize=True,
                database=None,
                deadline=None,
                phases=[phase for phase in own.phases if phase in (Phase.explicit, Phase.generate)],
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
            )
            patch.setattr(owner, name, steady)
