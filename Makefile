BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist worksteal
APART := clis or engines or examples or kubernetes or real_model or runners

# Without bytecode, each process compiles the tests and every changed module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo docs test test-fast test-clis test-engines test-examples test-kubernetes test-real-model test-runners test-install lint bench

setup:
	@scripts/setup-python.sh
	@scripts/setup-engine.sh

demo: setup
	@scripts/demo.sh

test: setup
	@scripts/setup-browser.sh
	$(PYTEST)

# No engine answers here, so a test that needs one and lacks the marker `container` fails.
test-fast:
	@scripts/setup-python.sh
	DOCKER_HOST=unix:///no-engine $(PYTEST) -n 2 -q -m 'not (container or $(APART))'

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

test-runners: setup
	@$(BIN)/python scripts/test-runners.py

test-install: setup
	@scripts/check-install.sh

bench: setup
	$(BIN)/python benchmarks/runtime.py
	$(BIN)/python benchmarks/rollouts.py
	$(BIN)/python benchmarks/commands.py

docs:
	@scripts/setup-python.sh
	$(BIN)/python scripts/command_reference.py

lint:
	@scripts/setup-python.sh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
