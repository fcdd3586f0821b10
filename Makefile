# Each target sets up what it needs in .venv. ARGS goes to the command: make run ARGS="--port 4200"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
BUILT_FROM := pyproject.toml setup.py constraints.txt $(wildcard gateway/dialects/*.c policies/injection/native/*)

# A failed compilation fails no install, so it must not leave an older module in use.
define build
rm -f gateway/dialects/*.so policies/injection/*.so
$(INSTALL) --editable $(1)
@$(BIN)/python -c 'from gateway.compiled import is_compiled; exit(not is_compiled())' \
	|| echo 'The C modules were not built, so Python stands in. To see why: $(BIN)/pip install -v -e .' >&2
endef

.PHONY: run demo test clients lint bench soak fuzz docs constraints

run: .venv/installed
	$(BIN)/tidegate serve $(ARGS)

demo: .venv/installed
	$(BIN)/tidegate demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -rs --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# Needs Linux and npm. The clients run in a network namespace that has only loopback.
clients: .venv/installed-dev tests/clients/node_modules
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/pytest -q tests/clients $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.peers $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

fuzz: .venv/installed-dev
	$(INSTALL) --editable '.[fuzz]'
	nice $(BIN)/python -m fuzz $(ARGS)

docs: .venv/installed-dev
	$(BIN)/python -m scripts.config_reference
	$(BIN)/python -m dashboards

# Needs uv.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

tests/clients/node_modules: tests/clients/package.json
	npm install --prefix tests/clients --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILT_FROM) | $(BIN)/python
	$(call build,.)
	touch $@

.venv/installed-dev: $(BUILT_FROM) | $(BIN)/python
	$(call build,'.[dev]')
	touch $@ .venv/installed
