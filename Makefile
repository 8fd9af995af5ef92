PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -p pytest_tfcompat -n 2
NEWEST = $(shell $(PYTHON) -c "from pytest_tfcompat.isolation import matrix; print(*matrix.entry('2.22').requirements)")
KERAS_2 = $(shell $(BIN)/python -c "from pytest_tfcompat.isolation import interpreter; print(interpreter.find('2.15').python)")

# pyenv's shims hide the Pythons that are not selected, and tox would skip them.
PYENV_ROOT ?= $(HOME)/.pyenv
export PATH := $(PATH)$(shell printf ':%s' "$(PYENV_ROOT)"/versions/*/bin)

.PHONY: cases test unit lint examples matrix verdicts sweep census census-backends mutants causes benchmark docs site

cases: .venv/ready
	$(PYTEST) cases

test: .venv/ready
	$(PYTEST) tests $(ARGS)

unit: .venv/ready
	$(BIN)/pytest tests/unit

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

examples: .venv/ready
	$(BIN)/tox -c examples/reviews
	cd examples/opencv && ../../$(BIN)/pytest -p pytest_tfcompat
	"$(KERAS_2)" examples/migration/train.py
	cd examples/migration && ../../$(BIN)/pytest -p pytest_tfcompat

matrix: .venv/ready
	$(BIN)/tox $(TOX)

verdicts: .venv/ready
	$(BIN)/tox -e tf2.15,tf2.22 -- cases tests/studies/test_mutants.py
	$(BIN)/python -m studies.verdicts $(RECORD:%=--record) build/reports/tf2.15.json build/reports/tf2.22.json

sweep: .venv/ready
	$(BIN)/tox -e tf2.15-sweep,tf2.22-sweep,tf2.15-libraries,tf2.22-libraries
	$(BIN)/python -m studies.sweep.page

census: .venv/ready
	$(BIN)/python -m studies.census
	$(BIN)/python -m studies.census.page

census-backends: .venv/ready
	$(BIN)/tox -e tf2.22-jax,tf2.22-torch --notest
	$(BIN)/python -m studies.census jax=.tox/tf2.22-jax torch=.tox/tf2.22-torch
	$(BIN)/python -m studies.census.backends

mutants: .venv/ready
	$(PYTEST) studies/mutants
	$(BIN)/python -m studies.mutants.page

causes: .venv/ready
	$(BIN)/python -m studies.causes

benchmark: .venv/ready
	$(BIN)/python -m studies.benchmarks
	$(BIN)/python -m studies.benchmarks.watching
	$(BIN)/python -m studies.benchmarks.explaining

# Needs the reports of a whole `make matrix`.
docs: .venv/ready
	$(BIN)/python -m studies.failures
	$(BIN)/python -m studies.compatibility.page
	$(BIN)/python -m studies.hand_written

site: .venv-docs/ready
	.venv-docs/bin/mkdocs build --strict

# The site needs no TensorFlow, so it has an environment of its own.
.venv-docs/ready: pyproject.toml
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/python -m pip install --quiet uv
	.venv-docs/bin/uv pip install --quiet --python .venv-docs --group docs
	touch $@

.venv/ready: pyproject.toml pytest_tfcompat/isolation/matrix.ini
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv $(NEWEST) --group dev -e ".[litert,onnx,uv]"
	$(BIN)/python -m compileall -q pytest_tfcompat
	touch $@
