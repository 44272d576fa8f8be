"""Running one scenario on a story, and pointing at the line that failed."""

import ast
from pathlib import Path
from typing import NamedTuple, NoReturn

from bounda_core._model.values.excerpts import printable
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._gherkin.document import Scenario
from bounda_story._gherkin.interpreter import Interpreter
from bounda_story._gherkin.mistakes import Mistake
from bounda_story._gherkin.patterns import Action, Exact, Meaning
from bounda_story._gherkin.registered import reading_cells_of
from bounda_story._gherkin.steps import Steps
from bounda_story._scope import Reading, scopes
from bounda_story._story.failure import StoryFailure
from bounda_story._story.story import Story, runner_of, then_each_at

__tracebackhide__ = True


class Place(NamedTuple):
    path: Path
    label: str


class _Group(NamedTuple):
    """One action, or the parts of one exact check. `lines` has an entry for each of the step's arguments."""

    lines: list[int]
    action: Action | None
    parts: list[Exact]
    # The line of each sentence in it.
    sentences: list[int]

    def run(self, story: Story) -> None:
        if self.action:
            self.action(story)
            return
        step = self.parts[0].step
        subject = self.parts[0].subject
        pairs = [(message, part.at) for part in self.parts for message in part.messages]
        if step == "then":
            then_each_at(story, subject, *zip(*pairs, strict=True))
        elif step == "called":
            story.called(subject, *[call for call, _ in pairs])
        else:
            story.scheduled(subject, *[(command, at) for command, at in pairs if at])


def run_scenario(story: Story, steps: Steps, scenario: Scenario, keywords: list[str], place: Place) -> None:
    with reading_cells_of(wiring_of(runner_of(story).domain).types):
        _run(story, steps, scenario, keywords, place)


def _run(story: Story, steps: Steps, scenario: Scenario, keywords: list[str], place: Place) -> None:
    if not isinstance(steps, Steps):
        raise TypeError(f"The bounda_steps fixture must return a Steps object, not {steps!r}.")
    # The line that is being read or run, for each argument of its step; and the line of each step made so far.
    lines = [scenario.line]
    step_lines: list[int] = []
    ending = False
    runner = runner_of(story)
    scopes[-1].reading = reading = Reading()
    try:
        interpreter = Interpreter(wiring_of(runner.domain), steps)
        for prose in scenario.prose:
            interpreter.check_prose(prose, keywords)
        if scenario.mistake:
            raise scenario.mistake
        groups: list[_Group] = []
        for sentence in scenario.sentences:
            lines = [sentence.line]
            _add(groups, sentence.line, interpreter.meaning(sentence))
        for group in groups:
            lines = group.lines
            made = len(runner.stage.steps)
            try:
                group.run(story)
            finally:
                reading.steps.update(dict.fromkeys(group.sentences, runner.stage.steps[made:]))
            step_lines += lines[:1] * (len(runner.stage.steps) - len(step_lines))
        lines = lines[-1:]
        ending = True
        runner.end(None)
        return
    except Mistake as mistake:
        line = mistake.line or lines[0]
        reading.failed = lines[0]
        step = f" (in the step on line {lines[0]})" if scenario.line < lines[0] < line else ""
        error: Exception = StoryFailure(
            f"{place.label}:{line}: " + "\n".join(map(printable, f"{mistake}{step}".split("\n")))
        )
    except Exception as raised:
        problem = runner.problem if isinstance(raised, StoryFailure) else None
        error = raised
        line = lines[min(problem.index if problem else 0, len(lines) - 1)]
        reading.failed = 0 if ending else line
        if isinstance(raised, StoryFailure):
            if blamed := problem and problem.blame and step_lines[problem.blame.number - 1 :][:1]:
                line = blamed[0]
            raised.args = (f"{place.label}:{line}: {raised}",)
    _raise_at(place.path, scenario, line, error)


def _add(groups: list[_Group], line: int, meaning: Meaning) -> None:
    if not isinstance(meaning, Exact):
        groups.append(_Group([line], meaning, [], [line]))
        return
    if not (groups and groups[-1].parts and groups[-1].parts[0][:2] == meaning[:2]):
        groups.append(_Group([], None, [], []))
    groups[-1].parts.append(meaning)
    groups[-1].sentences.append(line)
    groups[-1].lines.extend([line] * len(meaning.messages))


def _raise_at(path: Path, scenario: Scenario, line: int, error: Exception) -> NoReturn:
    """Raise from a frame that stands at this line of the feature file, so that pytest shows it as it shows code."""
    first = scenario.line if scenario.line <= line else line
    tree = ast.parse("\n" * (line - first) + "raise error")
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr):
            node.col_offset = node.end_col_offset = -1  # With no columns, nothing is underlined.
    code = compile(tree, str(path), "exec")
    exec(code.replace(co_firstlineno=first, co_name="scenario"), {"error": error})
    raise error
