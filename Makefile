PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

FIRST ?= 0
SEEDS ?= 100
MINUTES ?= 2
PEERS ?= .peers

.PHONY: demo test lint proto format-sample simulate chaos bench

demo: $(VENV)/.installed
	$(VENV)/bin/tasuki run examples/flights.py --input examples/flights.csv

test: $(VENV)/.dev
	$(VENV)/bin/pytest -q -n 4 --dist worksteal

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/buf lint
	fresh=$$(mktemp -d) && proto/generate $$fresh && \
	  diff -r -x __pycache__ $$fresh/tasuki_proto/v1 proto/python/tasuki_proto/v1 && rm -r $$fresh

proto: $(VENV)/.dev
	proto/generate proto/python

format-sample: $(VENV)/.dev
	PYTHONPATH=tests $(VENV)/bin/python -m formats.make

simulate: $(VENV)/.installed
	$(VENV)/bin/python -m tasuki_testkit.simulator --first $(FIRST) --seeds $(SEEDS)

chaos: $(VENV)/.dev
	PYTHONPATH=tests $(VENV)/bin/python -m chaos --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))

bench: $(VENV)/.dev $(PEERS)/bin/restate-server
	$(VENV)/bin/python benchmarks/compare.py --home $(PEERS)

$(PEERS)/bin/restate-server:
	benchmarks/setup $(PEERS)

$(VENV)/.installed: pyproject.toml
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(VENV)/bin/pip install -q 'pip>=25.1'
	$(VENV)/bin/pip install -q --group dev
	touch $@
