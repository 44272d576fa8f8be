"""No question of the dispatcher's costs more in a full store, whatever the server's statistics say."""

import pytest

from bounda_core import PostgresStore
from bounda_core._stores.key_ranges import KeyRange
from bounda_core._stores.postgres.batch import Batch
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.protocol import open_store
from bounda_core._stores.sql.database import stamp
from tests.lab import START

SIZE = 6000
# Two long queues, one after the other, and then many of one. Only timers after the first few are pending.
FILL = f"""
INSERT INTO setbacks SELECT n, 'policy', CASE WHEN n < 2000 THEN 'old' WHEN n < 4000 THEN 'new' ELSE n::text END, 'p',
    1, n, null, '', 'waiting', null, 0, 0, null, '', '' FROM numbers;
INSERT INTO deadlines SELECT n, 'Tank/' || n, 'id', CASE WHEN n > 5 THEN 'pending' ELSE 'executed' END,
    '{stamp(START)}', 'Empty', '', '' FROM numbers;
INSERT INTO rows SELECT 'table', 'key' || n, '' FROM numbers
"""
QUESTIONS = {
    "overview": lambda storage: storage.overview(),
    "first of a queue": lambda storage: storage.backlog.first("policy", "new"),
    "last of a queue": lambda storage: storage.backlog.last("policy", "old"),
    "waiting": lambda storage: storage.backlog.waiting_behind(storage.backlog.get(5000)),
    "due": lambda storage: storage.backlog.next_due("policy", ["p"]),
    "deferred": lambda storage: storage.backlog.next_deferred("policy", ["p"], {"Intake": 1, "Other": 1}),
    "timers of an instance": lambda storage: storage.timers.pending("Tank/70"),
    "next timer": lambda storage: storage.timers.following(None, 1),
    "page of rows": lambda storage: next(storage.rows.scan("table", "key2")),
    "page from the end": lambda storage: next(storage.rows.scan("table", None, KeyRange(reverse=True))),
    "page of a range": lambda storage: next(storage.rows.scan("table", "key4", KeyRange("key2", "key5", True))),
}


def rows_read(plan):
    own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return max([own, *map(rows_read, plan.get("Plans", ()))])


@pytest.mark.parametrize("statistics", ["none", "stale", "fresh"])
def test_questions_read_few_rows(postgres_url, schema, sql, monkeypatch, statistics):
    def fill(first, last):
        sql(FILL.replace("numbers", f"generate_series({first}, {last}) n"))

    def explain(link, batch):
        [[*settings, question]] = batch.parts
        explaining = Batch()
        explaining.parts = [[*settings, question._replace(sql=b"EXPLAIN (ANALYZE, FORMAT JSON) " + question.sql)]]
        [[(plans,)]] = send(link, explaining)
        assert "JIT" not in plans[0], f"the server compiles the question {name!r}"
        costs[name] = rows_read(plans[0]["Plan"])
        return send(link, batch)

    storage, send, costs = open_store(store := PostgresStore(postgres_url, schema=schema)), Link.send, {}
    fill(1, 5)
    if statistics == "stale":
        sql("VACUUM ANALYZE setbacks, deadlines, rows")
    fill(6, SIZE)
    if statistics == "fresh":
        sql("ANALYZE setbacks, deadlines, rows")
    monkeypatch.setattr(Link, "send", explain)
    for name in QUESTIONS:
        QUESTIONS[name](storage)
    store.close()
    assert {name: costs[name] for name in QUESTIONS if costs[name] > 100} == {}
