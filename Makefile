# Each target sets up what it needs. PYTHON names the interpreter that makes the environments.
PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
BIN := .venv/bin
OLD_BIN := .venv-old/bin
# Most installed modules are never imported, so compiling them all would only slow the set-up.
INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile
# Without this, where it is set, every process would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: report lab quick test lint test-current test-old test-versions bench reference

OUT = $(or $(CASEFLIP_OUT),reports)

# The old reports go first, so that a failed install or a kernel that cannot start leaves none.
# The old page comes back if only its date differs, so that git sees no change.
report:
	@rm -f "$(OUT)"/eval_report.json "$(OUT)"/eval_report.md "$(OUT)"/.earlier
	@if [ -f "$(OUT)"/eval_report.html ]; then mv "$(OUT)"/eval_report.html "$(OUT)"/.earlier; fi
	@$(MAKE) --no-print-directory --silent .venv/.report
	$(BIN)/jupyter nbconvert --execute --to notebook --inplace \
		--ExecutePreprocessor.record_timing=False --KernelManager.transport_encryption=auto \
		notebooks/01_same_score.ipynb
	@cd "$(OUT)" && if diff -I '<time>' .earlier eval_report.html >/dev/null 2>&1; then mv .earlier eval_report.html; else rm -f .earlier; fi
	@echo "Open $(OUT)/eval_report.html"

lab: .venv/.report
	$(BIN)/jupyter lab notebooks/01_same_score.ipynb --notebook-dir=.

quick: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow"

test: lint test-current test-old

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# Three workers keep two cores busy, since many tests wait for a process or a kernel.
test-current: .venv/.dev
	$(BIN)/python -m pytest -n 3 --dist worksteal

# Only files that use the marker are collected: the others import what this environment lacks.
test-old: .venv-old/.test
	$(OLD_BIN)/python -m pytest -n 3 --dist worksteal -m both_versions \
		$$(grep -rl --include='test_*.py' mark.both_versions tests)

# Not part of `make test`, for the time that its environments take. `make test-on-langgraph-0.5` runs one.
test-versions: $(addprefix test-on-,langgraph-0.4 langgraph-0.5 langgraph-0.6 langgraph-1.0 lowest newest-python)

VERSIONS := .venv-versions
# Unlike pip, uv can install the lowest versions that a project allows.
UV := $(VERSIONS)/bin/uv --quiet
UV_INSTALL = $(UV) pip install --python $(@D)/bin/python
VERSION_TESTS = tests/graph
test-on-newest-python: VERSION_TESTS += tests/replay
# The other tests import what these environments lack.
test-on-lowest: VERSION_TESTS = -m both_versions $$(grep -rl --include='test_*.py' mark.both_versions tests)
# Its model class is pinned with the stored files, and the lowest pydantic cannot make it.
test-on-lowest: VERSION_TESTS += --deselect tests/release/test_baseline.py

# Both 0.4 and 1.0 allow releases of langgraph-prebuilt that they cannot import.
OLD_CORE := 'langchain-core<0.4' 'langchain-openai<0.4'
BESIDE_0.4 := $(OLD_CORE) 'langgraph-prebuilt<0.3'
BESIDE_0.5 := $(OLD_CORE)
BESIDE_0.6 := $(OLD_CORE)
BESIDE_1.0 := 'langchain==1.0.*' 'langgraph-prebuilt<1.0.9'

test-on-%: $(VERSIONS)/%/.installed
	$(VERSIONS)/$*/bin/python -m pytest $(VERSION_TESTS)

bench: .venv/.bench
	$(BIN)/python tests/bench/run.py

reference: .venv/.dev
	$(BIN)/python tests/helpers/reference.py

.PRECIOUS: %/.made $(VERSIONS)/langgraph-%/.installed
%/.made:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $*
	@touch $@

.venv/.report: requirements.txt pyproject.toml | .venv/.made
	$(INSTALL) -r requirements.txt
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | .venv/.made
	$(INSTALL) -e '.[$*]'
	@touch $@

.venv-old/.test: pyproject.toml | .venv-old/.made
	$(INSTALL) -e '.[test]' langgraph==0.2.60 'langchain-core<0.4' 'langchain-openai<0.4'
	@touch $@

$(VERSIONS)/.uv: | $(VERSIONS)/.made
	$(INSTALL) uv
	@touch $@

$(VERSIONS)/langgraph-%/.installed: pyproject.toml | $(VERSIONS)/.uv
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV_INSTALL) -e '.[test]' google-genai langchain-anthropic 'langgraph==$*.*' $(BESIDE_$*)
	@touch $@

$(VERSIONS)/lowest/.installed: pyproject.toml | $(VERSIONS)/.uv
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV_INSTALL) --resolution lowest-direct -e .
	$(UV_INSTALL) -e '.[test]' 'langchain-openai<0.4'
	@touch $@

$(VERSIONS)/newest-python/.installed: pyproject.toml | $(VERSIONS)/.uv
	$(UV) venv --clear --no-python-downloads --python $(NEWEST_PYTHON) $(@D)
	$(UV_INSTALL) -e '.[dev]'
	@touch $@
