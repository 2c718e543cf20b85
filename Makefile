.DEFAULT_GOAL := help
.PHONY: help install demo test test-slow test-r test-containers lint bench chaos lock sbom
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

help:
	@echo "make install          create .venv with the coxveil command"
	@echo "make demo             fit the lymphoma example under encryption"
	@echo "make test             run the tests, with a real RabbitMQ"
	@echo "make test-slow        run the long simulations, and install as an analyst on Python 3.13"
	@echo "make test-r           check the R package, installing R if need be"
	@echo "make test-containers  test Compose and Helm on a throwaway engine and node (as root)"
	@echo "make lint             run ruff, mypy and import-linter"
	@echo "make bench            measure speed and memory against the peers"
	@echo "make chaos            run 200 jobs while parties and the broker fail"
	@echo "make up, down         start or stop the Docker Compose stack"
	@echo "make fit, plan        run a private fit, or the example's plan, on that stack"
	@echo "make sbom             write CycloneDX bills of materials for the wheel and the images to dist/"
	@echo "make lock             lock the requirements again (needs uv)"

$(BIN)/python:
	python="$(or $(PYTHON),$$(scripts/find-python))" && "$$python" -m venv --clear .venv

# Building without isolation keeps every download, build tools included, under a hash.
.venv/installed: pyproject.toml requirements/build.txt requirements/runtime.txt | $(BIN)/python
	@echo "Installing the locked requirements into .venv"
	@$(PIP) --require-hashes -r requirements/build.txt
	@$(PIP) --require-hashes --no-build-isolation -r requirements/runtime.txt
	@$(PIP) --no-deps --no-build-isolation --editable .
	@$(BIN)/python -m compileall -q src services
	@touch $@

.venv/installed-dev: .venv/installed requirements/dev.txt
	@echo "Installing the test tools into .venv"
	@$(PIP) --require-hashes --no-build-isolation -r requirements/dev.txt
	@touch $@

install: .venv/installed

demo: install
	@$(BIN)/coxveil demo

test: .venv/installed-dev
	scripts/ensure-rabbitmq
	$(BIN)/pytest -m "not containers and not slow" --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: .venv/installed-dev
	scripts/ensure-rabbitmq
	$(BIN)/pytest -m "slow and not containers" --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-r: .venv/installed
	scripts/check-r

test-containers: .venv/installed-dev
	tests/containers/install-tools
	$(BIN)/pytest -m containers

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	scripts/ensure-rabbitmq
	$(BIN)/python -m benchmarks.speed $(ARGS)

chaos: .venv/installed-dev
	scripts/ensure-rabbitmq
	$(BIN)/python -m benchmarks.chaos $(ARGS)

sbom: images | $(BIN)/python
	$(BIN)/python -m venv .venv/sbom
	.venv/sbom/bin/pip install --quiet --disable-pip-version-check --require-hashes -r requirements/sbom.txt
	.venv/sbom/bin/python scripts/sbom.py dist

LOCK := uv pip compile --quiet --universal --python-version 3.10 --generate-hashes --no-header --no-annotate
lock:
	$(LOCK) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(LOCK) pyproject.toml --all-extras -c requirements/dev.txt -o requirements/runtime.txt
	$(LOCK) --group build -c requirements/dev.txt -o requirements/build.txt
	$(LOCK) --group sbom -o requirements/sbom.txt

include docker/stack.mk
