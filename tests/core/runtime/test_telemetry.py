"""Spans and metrics, as the SDK's in-memory exporter and reader get them."""

import asyncio
import subprocess
import sys

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags, TraceState

from bounda_core import App, AsyncApp, Lane, policy
from bounda_core._runtime.telemetry import gauges
from bounda_story import Attempt, Race, Story
from tests.lab import (
    JAMMED,
    ROOT,
    Empty,
    Fill,
    Filled,
    Intake,
    Overflow,
    Tank,
    a,
    empty_in_an_hour,
    lab,
)

from .support import NEVER, ONCE, Gauge, drip, wait_until
from .test_concurrent_lanes import PAIR, Gated, working


class Sdk:
    """The global providers can only be set once in a process, so this stands where the API keeps them."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.exporter = InMemorySpanExporter()
        self.reader = InMemoryMetricReader()

    def trace(self):
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self._monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)

    def measure(self):
        provider = MeterProvider([self.reader], shutdown_on_exit=False)
        self._monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", provider)

    def spans(self, name=""):
        return [span for span in self.exporter.get_finished_spans() if span.name.startswith(name)]

    def points(self, name):
        [resource] = self.reader.get_metrics_data().resource_metrics
        found = [metric for scope in resource.scope_metrics for metric in scope.metrics if metric.name == name]
        return [point for metric in found for point in metric.data.data_points]


@pytest.fixture
def unset(monkeypatch):
    gauges._create_gauges.cache_clear()
    gauges._watched.clear()
    return Sdk(monkeypatch)


@pytest.fixture
def sdk(unset):
    unset.trace()
    unset.measure()
    return unset


def linked(span):
    return [link.context.span_id for link in span.links]


def test_each_span_leads_to_its_cause_although_another_app_runs_it(sdk, boot, clock):
    with trace.get_tracer("web").start_as_current_span("POST"):
        boot(Intake, empty_in_an_hour).send(a, Fill(), metadata={"request": "r-1"})
    for _ in range(2):
        boot(Intake, empty_in_an_hour).process_until_idle()
        clock.advance("1 hour")
    send, post, projection, schedule, reaction, fire = sdk.spans()
    assert [(span.name, span.kind) for span in (send, projection, reaction, schedule, fire)] == [
        ("send Fill", SpanKind.PRODUCER),
        ("process Filled", SpanKind.CONSUMER),
        ("process Filled", SpanKind.CONSUMER),
        ("schedule Empty", SpanKind.PRODUCER),
        ("fire Empty", SpanKind.CONSUMER),
    ]
    for child, parent in [(send, post), (projection, send), (reaction, send), (schedule, reaction)]:
        assert (child.parent.span_id, child.context.trace_id) == (parent.context.span_id, post.context.trace_id)
    assert (fire.parent, linked(fire), linked(reaction)) == (None, [schedule.context.span_id], [send.context.span_id])
    assert dict(reaction.attributes) == {
        "messaging.system": "bounda",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "Filled",
        "messaging.consumer.group.name": "empty_in_an_hour",
        "messaging.message.id": "1",
        "bounda.domain": "Lab",
        "bounda.aggregate": "Tank",
        "bounda.attempt": 1,
    }
    assert [recorded.metadata for recorded in boot(Intake, empty_in_an_hour).read()] == [{"request": "r-1"}] * 2


@pytest.mark.parametrize("sampled", [TraceFlags.SAMPLED, TraceFlags.DEFAULT])
def test_the_callers_sampling_and_trace_state_hold_for_deliveries(sdk, sampled):
    app = App(lab(Intake))
    caller = SpanContext(7, 8, True, TraceFlags(sampled), TraceState([("vendor", "a b")]))
    with trace.use_span(NonRecordingSpan(caller)):
        app.send(a, Fill())
    app.process_until_idle()
    assert [span.context.trace_state["vendor"] for span in sdk.spans()] == (["a b"] * 2 if sampled else [])


def test_failures_are_named_and_no_value_id_or_message_is_exported(sdk):
    @policy(retry=ONCE)
    def leaky(event: Filled):
        raise LookupError("hush")

    ref = Tank.ref("hush")
    app = App(lab(leaky))
    for _ in range(2):
        app.send(ref, Fill(JAMMED), command_id="hush", metadata={"hush": "hush"})
    with pytest.raises(Overflow):
        app.send(ref, Fill(1000))
    with pytest.raises(OSError, match="jammed"):
        app.send(ref, Empty())
    app.schedule(ref, Empty(), after="0 seconds", command_id="hush")
    app.poll()
    errors = [(s.name, s.attributes["error.type"]) for s in sdk.spans() if s.status.status_code is StatusCode.ERROR]
    assert errors == [("send Empty", "OSError"), ("process Filled", "LookupError"), ("fire Empty", "OSError")]
    _, repeat, rejected = sdk.spans("send Fill")
    assert (repeat.attributes["bounda.repeated"], rejected.attributes["bounda.rejection"]) == (True, "Overflow")
    exported = "".join(span.to_json() for span in sdk.spans()) + sdk.reader.get_metrics_data().to_json()
    assert "hush" not in exported
    assert "jammed" not in exported


def test_a_delivery_that_waits_for_a_projection_has_not_failed(sdk):
    readings = Gauge(1).projection()

    @readings.query
    def size(rows):
        return len(rows)

    @policy
    def ask(event: Filled, ctx):
        ctx.query(size)

    app = App(lab(readings, ask))
    app.send(a, Fill())
    app.poll()
    span = sdk.spans()[-1]
    assert (span.attributes["bounda.waits_for"], span.status.status_code) == ("Readings", StatusCode.UNSET)


def test_metrics_need_no_tracing(unset, boot):
    unset.measure()
    with boot(Intake, Gauge(1).policy(retry=ONCE)) as app:
        app.send(a, Fill())
        app.poll()
        app.send(a, Fill())
        lag = {point.attributes["messaging.consumer.group.name"]: point.value for point in unset.points("bounda.lag")}
        failures = {point.attributes["bounda.status"]: point.value for point in unset.points("bounda.failures")}
    assert lag == {"Intake": 1, "gauge": 1}
    assert failures == {"blocking": 0, "retrying": 0, "parked": 1, "waiting": 0}
    assert unset.points("bounda.lag") == []
    assert [point.count for point in unset.points("messaging.client.operation.duration")] == [2]
    assert [point.value for point in unset.points("messaging.client.sent.messages")] == [2]
    for name in ("messaging.process.duration", "messaging.client.consumed.messages"):
        assert [point.attributes.get("error.type") for point in unset.points(name)] == [None, "ConnectionError"]


def test_the_lag_of_a_concurrent_lane_counts_what_it_has_only_queued(unset, boot):
    unset.measure()
    gauge = Gated(1)
    app = boot(gauge.policy(lane=PAIR))
    drip(app, a, 1, 2, 3)
    with working(app, gauge):
        wait_until(lambda: gauge.begun)
        assert [point.value for point in unset.points("bounda.lag")] == [3]


def test_a_running_worker_notices_an_sdk_that_is_set_up_later(unset, boot):
    gauge = Gauge()
    sender = boot(gauge.policy())
    with boot(gauge.policy()) as worker:
        worker.start("5 milliseconds")
        sender.send(a, Fill())
        wait_until(lambda: gauge.seen)
        assert worker._environment.telemetry is sender._environment.telemetry is None
        unset.trace()
        wait_until(lambda: worker._environment.telemetry)
        sender.send(a, Fill())
        wait_until(lambda: len(unset.spans()) == 2)
    assert sorted(span.name for span in unset.spans()) == ["process Filled", "send Fill"]


def test_a_rebuild_adds_nothing_to_old_traces(sdk):
    with App(lab(Intake)) as app:
        app.start(NEVER)
        app.wait_for(app.send(a, Fill()), timeout="1 minute")
        app.rebuild(Intake)
    assert len(sdk.spans()) == 2


def test_stories_and_searches_are_not_traced(sdk):
    with Story(lab(Intake)) as story:
        story.app.send(a, Fill())
        story.when(a, Fill()).then(a, Filled(), Filled())
    Race(lab(Intake), attempts=[Attempt(a, Fill()), Attempt(a, Empty())]).exhaust()
    assert sdk.spans() == []


def test_a_program_that_has_no_sdk_imports_nothing_of_it():
    script = """
import sys
from bounda_core import App
from tests.benchmarks.ours import Add, Meter, Meters
app = App(Meters)
app.send(Meter.ref("a"), Add(1))
app.process_until_idle()
print([name for name in sys.modules if "telemetry" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "[]\n"


def test_async_handlers_that_run_together_each_keep_their_own_trace_and_metadata(sdk, boot):
    tracer = trace.get_tracer("web")
    together = asyncio.Barrier(3)

    @policy(lane=Lane("slow", concurrency=3))
    async def drain(event: Filled, ctx):
        with tracer.start_as_current_span("gateway"):
            await together.wait()
        await ctx.send(ctx.source, Empty(), metadata={"by": ctx.recorded.metadata["request"]})
        await ctx.schedule(ctx.source, Empty(), after="1 hour", metadata={"by": "timer"})

    async def post(app, id):
        with tracer.start_as_current_span("POST"):
            await app.wait_for(await app.send(Tank.ref(id), Fill(), metadata={"request": id}))

    async def serve():
        async with AsyncApp(boot(Intake, drain)) as app:
            await app.start(NEVER)
            await asyncio.gather(*(post(app, id) for id in "xyz"))
            await asyncio.to_thread(wait_until, lambda: len(sdk.spans("process Filled")) == 6)
            return await app.read(after=3), await app.timers()

    emptied, timers = asyncio.run(serve())
    assert {each.source.id: each.metadata for each in emptied} == {id: {"request": id, "by": id} for id in "xyz"}
    assert {each.ref.id: each.metadata for each in timers} == {id: {"request": id, "by": "timer"} for id in "xyz"}
    names = {span.context.span_id: span.name for span in sdk.spans()}
    for request in sdk.spans("POST"):
        own = [span for span in sdk.spans() if span.parent and span.context.trace_id == request.context.trace_id]
        assert sorted((names[span.parent.span_id], span.name) for span in own) == [
            ("POST", "send Fill"),
            ("process Filled", "gateway"),
            ("process Filled", "schedule Empty"),
            ("process Filled", "send Empty"),
            ("send Fill", "process Filled"),
            ("send Fill", "process Filled"),
        ]
