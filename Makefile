# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
EXTRAS := acp,antigravity,codex,discord,feishu,otel
export TEXT ?= Hello, replyq

.PHONY: ask run install test lint bench pins

ask: install
	@$(BIN)/replyq ask "$$TEXT" $(ARGS)

run: install
	@$(BIN)/replyq run $(ARGS)

install: .venv/installed

# Most tests wait for processes, so more of them run at once than there are cores.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(PIP) --group rivals
	$(BIN)/python -m bench $(ARGS)

pins:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing replyq into .venv" >&2
	@$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) "pip>=25.1"
	$(PIP) --editable ".[$(EXTRAS)]" --group dev
	@touch $@ .venv/installed
