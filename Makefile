BIN := .venv/bin

.PHONY: setup demo test lint

setup:
	@scripts/setup-python.sh
	@scripts/setup-engine.sh

demo: setup
	@scripts/demo.sh

test: setup
	$(BIN)/pytest -n 3 --dist worksteal

lint:
	@scripts/setup-python.sh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
