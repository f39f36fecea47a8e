BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist worksteal

.PHONY: setup demo test test-clis test-engines test-examples test-kubernetes test-real-model test-install lint bench

setup:
	@scripts/setup-python.sh
	@scripts/setup-engine.sh

demo: setup
	@scripts/demo.sh

test: setup
	@scripts/setup-browser.sh
	$(PYTEST)

test-clis: setup
	$(PYTEST) -m clis

test-examples: setup
	$(BIN)/pytest -m examples

test-engines: setup
	@scripts/test-engines.sh

test-kubernetes: setup
	@scripts/test-kubernetes.sh

test-real-model: setup
	@scripts/test-real-model.sh

test-install: setup
	@scripts/check-install.sh

bench: setup
	$(BIN)/python benchmarks/runtime.py

lint:
	@scripts/setup-python.sh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
