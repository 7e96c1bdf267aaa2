# Needs only Python 3.11 or newer. To choose one: make install PYTHON=/path/to/python
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command 'make pins'
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-slow lint pins

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/driftline demo $(ARGS)

test: .venv/.installed-dev
	$(PYTEST) -m 'not slow' $(ARGS)

# The other tests: long simulations, and those against real servers, programs and a browser.
test-slow: .venv/.installed-dev
	$(PYTEST) -m slow $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After a change to the dependencies. ARGS=--upgrade moves every pin to the newest release within its bounds.
pins: | .venv/.created
	$(PIP) uv
	$(COMPILE) --output-file requirements.txt $(ARGS)
	$(COMPILE) --extra apprise --extra clickhouse --extra postgresql --constraint requirements.txt \
		--output-file requirements-image.txt $(ARGS)
	$(COMPILE) --extra dev --constraint requirements-image.txt --output-file requirements-dev.txt $(ARGS)

.venv/.created:
	@test -n "$(PYTHON)" || { echo "Driftline needs Python 3.11 or newer" >&2; exit 1; }
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv
	@touch $@

.venv/.installed: pyproject.toml requirements.txt | .venv/.created
	@echo "Installing Driftline and its libraries into .venv"
	$(PIP) --requirement requirements.txt --editable .
	@touch $@

.venv/.installed-dev: requirements-dev.txt .venv/.installed
	$(PIP) --requirement requirements-dev.txt
	@touch $@
