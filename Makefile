PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test trials lint bench detection

demo: .venv/installed
	$(BIN)/pytest features --bounda-report --bounda-html=build/stories.html --bounda-fail-under=100 --bounda-mutate-fail-under=100 \
		--bounda-schema=features/schema.json

test: .venv/installed
	$(BIN)/pytest -n auto -rfEs -m "not long" --ignore-glob='features/*/test_simulation.py'

trials: .venv/installed
	$(BIN)/pytest -n auto -rfEs -m long

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BIN)/python -m tests.benchmarks $(ONLY)

detection: .venv/installed
	$(BIN)/python -m tests.benchmarks.detection $(ONLY)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
