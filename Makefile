PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

FIRST ?= 0
SEEDS ?= 100
MINUTES ?= 2
PEERS ?= .peers
# Not `?=`: some shells and compilers have a HOST of their own in the environment.
HOST =

# Empty without Node 20 or later, and then all that is TypeScript is left out.
NODE_MODULES := $(shell node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null && \
  echo node_modules/.package-lock.json)
typescript = $(if $(NODE_MODULES),$(1),@echo 'There is no Node 20 or later, so TypeScript is left out of `make $@`.')

.PHONY: demo test test-slow conformance lint proto public-names format-sample simulate chaos bench

demo: $(VENV)/.installed
	$(VENV)/bin/tasuki run examples/flights.py --input examples/flights.csv

test: $(VENV)/.dev $(NODE_MODULES)
	$(VENV)/bin/pytest -q -n 4 --dist worksteal -m 'not slow'

test-slow: $(VENV)/.dev $(NODE_MODULES)
	$(VENV)/bin/pytest -q -n 3 --dist worksteal -m slow
	$(call typescript,npm run --silent build && npm test --silent)

conformance: $(VENV)/.dev $(NODE_MODULES)
	$(VENV)/bin/pytest -q tests/conformance --host="$$HOST"

lint: $(VENV)/.dev $(NODE_MODULES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/buf lint
	fresh=$$(mktemp -d) && proto/generate $$fresh && \
	  diff -r -x __pycache__ $$fresh/tasuki_proto/v1 proto/python/tasuki_proto/v1 && rm -r $$fresh
	$(call typescript,npm run --silent lint && fresh=$$(mktemp -d) && proto/generate-typescript $$fresh && \
	  diff -r $$fresh/v1 proto/typescript/v1 && rm -r $$fresh)

proto: $(VENV)/.dev $(NODE_MODULES)
	proto/generate proto/python
	$(call typescript,proto/generate-typescript proto/typescript)

public-names: $(VENV)/.dev
	PYTHONPATH=tests $(VENV)/bin/python -m public.surface

format-sample: $(VENV)/.dev
	PYTHONPATH=tests $(VENV)/bin/python -m formats.make

simulate: $(VENV)/.installed
	$(VENV)/bin/python -m tasuki_testkit.simulator --first $(FIRST) --seeds $(SEEDS)

chaos: $(VENV)/.dev
	PYTHONPATH=tests $(VENV)/bin/python -m chaos --minutes $(MINUTES) $(if $(SEED),--seed $(SEED)) \
	  $(if $(SHARDS),--shards $(SHARDS))

bench: $(VENV)/.dev $(PEERS)/bin/restate-server
	$(VENV)/bin/python benchmarks/compare.py --home $(PEERS)

$(PEERS)/bin/restate-server:
	benchmarks/setup $(PEERS)

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

$(VENV)/.installed: pyproject.toml
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(VENV)/bin/pip install -q 'pip>=25.1'
	$(VENV)/bin/pip install -q --group dev
	touch $@
