PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-lowest lint

# The tests keep both cores busy, and an idle BLAS thread would spin in each process that they start.
test test-quick test-lowest: export OPENBLAS_NUM_THREADS = 1

demo: .venv/.demo
	$(BIN)/hullwatch demo

test: .venv/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: .venv/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not (broker or browser or daemon or slow)'

test-lowest: build/lowest/.test
	build/lowest/bin/pytest --numprocesses 2 --dist loadfile $(TESTS)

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

# Each "name>=version" in pyproject.toml becomes the constraint "name==version".
build/lowest/.test: pyproject.toml
	$(PYTHON) -m venv build/lowest
	grep -oE '[a-z0-9-]+(\[[a-z0-9,]+\])?>=[0-9.]+' $< | sed -E 's/(\[.*\])?>=/==/' > build/lowest/constraints.txt
	build/lowest/bin/python -m pip install --quiet --constraint build/lowest/constraints.txt --editable '.[test]'
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
