"""The rows in which every writer tells a story: its steps, or a scenario's sentences."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, cast

from bounda_story._report.facts import Entry, PartFacts, StepFacts
from bounda_story._report.scenarios import ScenarioFacts, SentenceFacts
from bounda_story._story.failure import capped

MOST_ROWS = 200
_ROWS_AROUND_A_FAILURE = 2
_MOST_DETAILS = 40


class Row(NamedTuple):
    # A step's kind, or a sentence's keyword.
    word: str
    text: str
    outcome: str = "passed"
    blamed: bool = False
    # Of the step, or of the first that the sentence made. 0 if there is none.
    number: int = 0
    at: str = ""
    effects: Sequence[str] = ()
    sentence: SentenceFacts | None = None
    # What a sentence came to, in Python.
    steps: Sequence[str] = ()


def timeline(entry: Entry, most: int = MOST_ROWS) -> list[Row]:
    """A very long story keeps its start, its end and what is around its failure. The rest is left to the JSON."""
    end: StepFacts | None = entry.get("end")  # type: ignore[assignment]
    scenario: ScenarioFacts | None = entry.get("scenario")  # type: ignore[assignment]
    rows = _told(scenario["sentences"] if scenario else [], entry["steps"])
    rows += [_of_step(end)] if end else []
    if len(rows) <= most:
        return rows
    marked = [index for index, row in enumerate(rows) if row.outcome == "failed"][-1:]
    marked += [index for index, row in enumerate(rows) if row.blamed]
    around = min(most, _ROWS_AROUND_A_FAILURE)
    kept = {index + offset for index in marked for offset in range(-around, around + 1)}
    kept.update(range(most // 2), range(len(rows) - most // 2, len(rows)))
    shown: list[Row] = []
    for is_kept, run in groupby(range(len(rows)), kept.__contains__):
        part = [rows[index] for index in run]
        shown += part if is_kept or len(part) == 1 else [Row("...", f"{len(part):,} more steps")]
    return shown


def timelines(entry: Entry) -> list[tuple[int, list[Row]]]:
    """The rows of each of a test's stories, with its number. That is 0 if the test tells only one."""
    parts: list[PartFacts] = entry.get("parts", [])  # type: ignore[assignment]
    told = []
    for part in parts:
        # A scenario's sentences go with the story that stands for the test.
        alone = {**entry, "steps": part["steps"], "end": part["end"], "scenario": None}
        told.append((part["number"], timeline(entry if part["steps"] == entry["steps"] else cast(Entry, alone))))
    return told or [(0, timeline(entry))]


def _of_step(step: StepFacts) -> Row:
    return Row(step["kind"], step["text"], step["outcome"], step["blamed"], step["number"], step["at"], step["effects"])


def _told(sentences: list[SentenceFacts], steps: list[StepFacts]) -> list[Row]:
    """The sentences, between the steps that fixtures made before and after them."""
    # Of the sentences that make one step together, it goes with the one that failed, or else with the last.
    in_order = sorted(sentences, key=lambda sentence: sentence["outcome"] == "failed")
    owners = {number: sentence["line"] for sentence in in_order for number in sentence["steps"]}
    owned: dict[int | None, list[StepFacts]] = {}
    for step in steps:
        owned.setdefault(owners.get(step["number"]), []).append(step)
    first = min(owners, default=len(steps) + 1)
    return [
        *(_of_step(step) for step in owned.get(None, ()) if step["number"] < first),
        *(_of_sentence(sentence, owned.get(sentence["line"], [])) for sentence in sentences),
        *(_of_step(step) for step in owned.get(None, ()) if step["number"] > first),
    ]


def _of_sentence(sentence: SentenceFacts, steps: list[StepFacts]) -> Row:
    # A sentence that was not understood, or whose own assertion failed, has no step that failed.
    at_fault = sentence["outcome"] == "failed" and all(step["outcome"] == "passed" for step in steps)
    labels = [f"step {step['number']}: " * (len(steps) > 1) + f"{step['kind']} {step['text']}" for step in steps]
    return Row(
        sentence["keyword"],
        sentence["text"],
        sentence["outcome"],
        at_fault or any(step["blamed"] for step in steps),
        sentence["steps"][0] if sentence["steps"] else 0,
        steps[-1]["at"] if steps else "",
        capped([effect for step in steps for effect in step["effects"]], _MOST_DETAILS),
        sentence,
        capped(labels, _MOST_DETAILS),
    )


def timeline_lines(entry: Entry, with_effects: bool, most: int = MOST_ROWS) -> Iterator[tuple[str, bool]]:
    """Each line of text, and whether it is part of the failure. Only a failure's steps are numbered."""
    rows = timeline(entry, most)
    failed = entry["outcome"] == "failed"
    width = max([6, *(len(row.word) for row in rows)])
    digits = len(str(max((row.number for row in rows), default=0))) if failed else 0
    indent = " " * (width + 5 + digits + failed)
    for row in rows:
        mark = "✗" if row.outcome == "failed" else "-" if failed and row.outcome == "skipped" else " "
        number = f"{row.number or '':>{digits}} " if failed else ""
        # The cross says enough where the step that failed is the one to blame.
        blame = "  <- to blame" if failed and row.blamed and row.outcome != "failed" else ""
        yield f"{mark} {number}{row.word:<{width}} {row.text}".rstrip() + blame, mark == "✗" or bool(blame)
        details = _data(row.sentence) if row.sentence else []
        details += [f"→ {effect}" for effect in row.effects if with_effects]
        yield from ((f"{indent}{text}".rstrip(), False) for text in details)


def _data(sentence: SentenceFacts) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*sentence["table"], strict=True)]
    table = [f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in sentence["table"]]
    return capped([*table, *sentence["doc_string"]], _MOST_DETAILS)
