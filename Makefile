BIN := .venv/bin

.PHONY: setup demo test lint bench

setup:
	@scripts/setup-python.sh
	@scripts/setup-engine.sh

demo: setup
	@scripts/demo.sh

test: setup
	$(BIN)/pytest -n 3 --dist worksteal

bench: setup
	$(BIN)/python benchmarks/runtime.py

lint:
	@scripts/setup-python.sh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
