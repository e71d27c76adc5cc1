PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark test-install kept-store

demo: $(VENV)/bin/targets
	$(BIN)/targets demo

test: $(VENV)/installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes --package typescript@5.9.3 tsc --project src/explorer
	npx --yes prettier@3.6.2 --print-width 120 --check src/explorer/static src/explorer/types.d.ts

benchmark: $(VENV)/peers
	$(PYTHON) -m venv benchmarks/work/vaex
	benchmarks/work/vaex/bin/pip install --quiet vaex-core==4.19.0
	$(BIN)/python -m benchmarks $(ARGS)

benchmark-%: $(VENV)/peers
	PYTHONPATH=tests $(BIN)/python -m benchmarks.$(subst -,_,$*) $(ARGS)

# Installs the last commit into clean environments, for each of PYTHONS
test-install: $(VENV)/installed
	TARGETS_TEST_PYTHONS='$(or $(PYTHONS),$(PYTHON))' $(BIN)/pytest -v tests/packaging/installed.py $(ARGS)

# Writes the test store of this format, with the working tree's code or with that of COMMIT
kept-store: $(VENV)/installed
	code=$$(mktemp -d) && trap 'rm -r "$$code"' EXIT && \
	$(if $(COMMIT),git archive $(COMMIT) src | tar -xf - -C "$$code" &&) \
	PYTHONPATH="$$code/src" $(BIN)/python tests/kept_stores.py tests/packaging/stores

# A plain install, as a user's: the pins may have no wheels for the newest Python
$(VENV)/bin/targets: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .

$(VENV)/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@

$(VENV)/peers: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[benchmarks]'
	touch $@
