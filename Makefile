# The pins and the tests are for Python 3.11, which Ubuntu 24.04 and Debian 13 lack, so micromamba can stand in.
OWN_PYTHON := .venv/python/bin/python3.11
PYTHON ?= $(shell command -v python3.11 || { command -v micromamba >/dev/null && echo $(OWN_PYTHON); } || command -v python3)
BIN := .venv/bin
INSTALLED := .venv/.installed

# The tests start hexrig hundreds of times.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest --numprocesses=logical --maxprocesses=4

.PHONY: install demo test quick lint benchmark chaos agreement phone-agreement virtual-phone constraints

install: $(INSTALLED)

# uv, because pip takes many minutes over torch. Without bytecode, each start takes twice as long.
$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python -o '$(PYTHON)' != $(OWN_PYTHON) || micromamba create --yes --quiet --prefix '$(CURDIR)/.venv/python' --channel conda-forge python=3.11
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[worker,models,production,dev]'
	touch $@

# Some of the demo's cases are real faults of the backend, so the status 1 is what it expects.
demo: $(INSTALLED)
	$(BIN)/hexrig run suite:demo --name demo --sdk 2.47.0 --sdk 2.51.0 --soc SM8550 --soc SM8650 || test $$? = 1
	@printf '\nFrom SDK 2.47.0 to 2.51.0:\n\n'
	@$(BIN)/hexrig compare sdk:2.47.0 sdk:2.51.0 || test $$? = 1
	@printf '\nFor the dashboard, run `$(BIN)/hexrig up` and open the link that it prints.\n'

test: lint
	$(PYTEST) --dist=loadgroup

quick: $(INSTALLED)
	$(PYTEST) --dist=worksteal -m 'not real'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos

agreement: $(INSTALLED)
	$(BIN)/python -m tests.agreement --seed $(or $(SEED),1)

phone-agreement: $(INSTALLED)
	$(BIN)/python -m tests.agreement.through_adb --precision $(or $(PRECISION),8a8w)

virtual-phone: $(INSTALLED)
	exec $(BIN)/python -m tests.adb_lab

# Pins what pyproject.toml needs, keeping the versions that are pinned already.
constraints: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate pyproject.toml -o constraints.txt
