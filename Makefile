PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --quiet --disable-pip-version-check

.PHONY: run test lint format openapi pins install faults fuzz

run: $(VENV)/.service  ## Serve on http://127.0.0.1:8000; pass flags as ARGS="--port 9000"
	$(BIN)/pca-service serve $(ARGS)

test: $(VENV)/.tools  ## Run the tests; pass pytest's flags as ARGS
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: $(VENV)/.tools  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.tools
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

openapi: $(VENV)/.service  ## Write the OpenAPI document again
	$(BIN)/pca-service openapi > openapi/openapi.json

install: $(VENV)/.tools

faults: $(VENV)/.tools  ## Kill, overload and crowd a real server; ARGS names the parts
	$(BIN)/python -m benchmarks.faults $(ARGS)

fuzz: $(VENV)/.tools  ## Fuzz the table readers for ten minutes, under a memory cap
	$(PIP) install --upgrade --target build/atheris atheris==3.0.0
	PYTHONPATH=build/atheris $(BIN)/python -m tests.tables.fuzz build/corpus -artifact_prefix=build/ \
		-max_total_time=600 -max_len=2048 -rss_limit_mb=1500 -timeout=20 $(ARGS)

pins: $(VENV)/.tools  ## Move every pinned version to the newest that works
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --quiet --output-file constraints.txt

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install "pip>=25.1"
	touch $@

$(VENV)/.service: $(VENV)/.created pyproject.toml constraints.txt clients/python/pyproject.toml
	$(PIP) install --constraint constraints.txt --editable . --editable clients/python
	touch $@

$(VENV)/.tools: $(VENV)/.service
	$(PIP) install --constraint constraints.txt --editable ".[s3,cluster]" --group dev
	touch $@

include benchmarks/bench.mk
include openapi/sdk.mk
