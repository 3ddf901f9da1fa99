PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.demo
	$(BIN)/hullwatch demo

test: .venv/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

extras.demo := console
extras.test := test
extras.lint := test,lint

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(extras.$*)]'
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
