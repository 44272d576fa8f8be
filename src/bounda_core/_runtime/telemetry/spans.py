"""Spans for commands, deliveries and timers, with the metrics of their number and duration.

The names follow OpenTelemetry's conventions for messaging, with a message's class as its destination. Only names from
the domain's code and the runtime's own numbers are exported. Ids and the texts of exceptions are not, since both often
repeat a field.

An event or a timer is stored with the `trace` of the span that made it, which is how its own span, in whichever
process, finds that one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from bounda_core._model.declarations.upcasters import name_and_version
from bounda_core._model.values.times import steady_seconds
from bounda_core._model.wiring.handlers import Decider, Handler
from bounda_core._runtime.commands.deciding import Write
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import ActiveReaction, Delivery, Raised
from bounda_core._runtime.projections.queries import ProjectionBehind
from bounda_core._runtime.telemetry import gauges
from bounda_core._stores.records import TimerRecord

T = TypeVar("T")

# In seconds. The conventions' own begin at 5 ms, which most commands and deliveries stay under.
_BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10
# What is stored must read the same in every process, whichever propagators those have chosen.
_W3C = TraceContextTextMapPropagator()
_NO_PARENT = Context()
# The variables in which the API keeps its providers.
_TRACE_API = trace.get_tracer_provider.__globals__
_METRICS_API = metrics.get_meter_provider.__globals__


def start_if_set_up(environment: Environment) -> None:
    # The API's getters search the environment while nothing is set, which would slow a command in memory by a tenth.
    # Should it rename these variables, we go on with its stand-ins, which is slower and still right.
    if not (_TRACE_API.get("_TRACER_PROVIDER", True) or _METRICS_API.get("_METER_PROVIDER", True)):
        return
    telemetry = Telemetry(environment)
    # In this order, so that of two threads which get here at once, neither wraps the other's `invoke`.
    if environment.telemetry is None:
        environment.telemetry = telemetry
        environment.invoke = telemetry.invoke
        gauges.watch(environment)


class _Side(NamedTuple):
    """Sending messages, or processing them."""

    kind: SpanKind
    operation_type: str
    messages: metrics.Counter
    duration: metrics.Histogram


class _Operation:
    """One span under way. Its `labels` have few values, so they go on its metrics too."""

    def __init__(self, span: trace.Span, labels: dict[str, str]) -> None:
        self.span = span
        self.labels = labels

    def label(self, name: str, value: str) -> None:
        self.labels[name] = value
        self.span.set_attribute(name, value)

    def ended_by(self, error: BaseException) -> None:
        if isinstance(error, ProjectionBehind):  # It has not failed, and runs again once the projection has caught up.
            self.label("bounda.waits_for", error.projection)
            return
        cls = type(error)
        module = "" if cls.__module__ == "builtins" else f"{cls.__module__}."
        self.label("error.type", f"{module}{cls.__qualname__}")
        self.span.set_status(StatusCode.ERROR)


class Telemetry:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._proceed = environment.invoke
        self._tracer = trace.get_tracer(gauges.SCOPE)
        meter = metrics.get_meter(gauges.SCOPE)

        def seconds(name: str, description: str) -> metrics.Histogram:
            try:
                return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=_BUCKETS)
            except TypeError:  # A program may have an SDK from before 1.30 without our extra, and must keep working.
                return meter.create_histogram(name, "s", description)

        self._sending = _Side(
            SpanKind.PRODUCER,
            "send",
            meter.create_counter("messaging.client.sent.messages", "{message}", "Commands sent or scheduled"),
            seconds("messaging.client.operation.duration", "How long a command took to send or schedule"),
        )
        self._processing = _Side(
            SpanKind.CONSUMER,
            "process",
            meter.create_counter("messaging.client.consumed.messages", "{message}", "Tries of deliveries and timers"),
            seconds("messaging.process.duration", "How long a delivery or a timer ran"),
        )

    def close(self) -> None:
        gauges.forget(self._environment)

    def current_trace(self) -> str | None:
        """The span that is under way, as a store keeps it."""
        headers: dict[str, str] = {}
        _W3C.inject(headers)
        return " ".join(filter(None, [headers.get("traceparent"), headers.get("tracestate")])) or None

    def send(self, decider: Decider, work: Callable[..., Write], /, *arguments: Any) -> Write:
        with self._operation(self._sending, "send", decider.command.__name__, decider.aggregate.name) as operation:
            write = work(*arguments)
            if write.rejection is not None:
                operation.label("bounda.rejection", type(write.rejection).__name__)
            if write.repeated:
                operation.span.set_attribute("bounda.repeated", True)
            return write

    def schedule(self, decider: Decider, work: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
        with self._operation(self._sending, "schedule", decider.command.__name__, decider.aggregate.name):
            return work(*arguments, **options)

    def fire(self, timer: TimerRecord, work: Callable[..., None], /, *arguments: Any) -> None:
        # It begins a trace of its own. As a child, it would keep one open for days, and for ever if it is armed again.
        command = name_and_version(timer.name)[0]
        aggregate = timer.ref.partition("/")[0]
        links = _links_to(_context_of(timer.trace))
        with self._operation(self._processing, "fire", command, aggregate, parent=_NO_PARENT, links=links):
            work(*arguments)

    def invoke(self, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]) -> Any:
        if reaction is None:
            return self._proceed(handler, reaction, arguments)
        return self.deliver(reaction.delivery, self._proceed, handler, reaction, arguments)

    def deliver(self, delivery: Delivery, work: Callable[..., Any], /, *arguments: Any) -> Any:
        """`work` gives what `invoke` does."""
        recorded = delivery.recorded
        cause = _context_of(recorded._trace)
        with self._operation(
            self._processing,
            "process",
            type(recorded.event).__name__,
            recorded.source.aggregate.name,
            subscriber=delivery.handler.name,
            parent=cause,
            links=_links_to(cause),
        ) as operation:
            operation.span.set_attribute("messaging.message.id", str(recorded.position))
            operation.span.set_attribute("bounda.attempt", delivery.attempt)
            result = work(*arguments)
            if type(result) is Raised:
                operation.ended_by(result.error)
            return result

    @contextmanager
    def _operation(
        self,
        side: _Side,
        name: str,
        message: str,
        aggregate: str,
        *,
        subscriber: str | None = None,
        parent: Context | None = None,
        links: list[Link] | None = None,
    ) -> Iterator[_Operation]:
        """With no `parent`, that is the caller's span."""
        labels = {
            "messaging.system": "bounda",
            "messaging.operation.name": name,
            "messaging.operation.type": side.operation_type,
            "messaging.destination.name": message,
            "bounda.domain": self._environment.wiring.name,
            "bounda.aggregate": aggregate,
        }
        if subscriber is not None:
            labels["messaging.consumer.group.name"] = subscriber
        started = steady_seconds()
        span = self._tracer.start_span(f"{name} {message}", parent, side.kind, labels, links)
        operation = _Operation(span, labels)
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield operation
            except BaseException as error:
                operation.ended_by(error)
                raise
            finally:
                side.messages.add(1, labels)
                side.duration.record(steady_seconds() - started, labels)


def _context_of(stored: str | None) -> Context:
    if stored is None:
        return _NO_PARENT
    parent, _, state = stored.partition(" ")
    return _W3C.extract({"traceparent": parent, "tracestate": state}, _NO_PARENT)


def _links_to(cause: Context) -> list[Link]:
    span = trace.get_current_span(cause).get_span_context()
    return [Link(span)] if span.is_valid else []
