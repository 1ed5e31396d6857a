PYTHON ?= python3
# `make install FAISS=gpu` is remembered by later commands.
FAISS ?= $(if $(wildcard .venv/installed-gpu),gpu,cpu)
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export DO_NOT_TRACK := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
export PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY := false

.PHONY: demo install test test-demo acceptance lint ui spacy-model seaweedfs chromium

demo: install
	@test -e .git || git init --quiet
	.venv/bin/cutline check
	.venv/bin/dvc repro
	@.venv/bin/cutline results

ui: install
	.venv/bin/python -m pipeline --ui

install: .venv/installed-$(FAISS)

.venv/installed-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("cutline needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	test -e $@ || .venv/bin/python -m pip uninstall --quiet --quiet --yes faiss-cpu faiss-gpu
	@rm -f $(filter-out $@,$(wildcard .venv/installed*))
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,$*]'
	@.venv/bin/python -c 'import en_core_web_sm' 2>/dev/null || $(MAKE) --no-print-directory spacy-model
	@touch $@

# spaCy's English model is not on the package index.
spacy-model:
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --no-deps --prefix $(VENV)/spacy-model --channel conda-forge 'spacy-model-en_core_web_sm=3.8'
	find $(VENV)/spacy-model -type d -name 'en_core_web_sm*' -prune -exec mv {} $(VENV)/lib/python3*/site-packages \;
	rm -r $(VENV)/spacy-model
else
	.venv/bin/python -m spacy download en_core_web_sm
endif

test: install
	.venv/bin/pytest --numprocesses 2 --dist loadfile

# The S3 server that the tests of the shared cache start.
seaweedfs: install
	test -x .venv/seaweedfs/bin/weed || micromamba create --quiet --yes --prefix $(VENV)/seaweedfs --channel conda-forge seaweedfs

# The browser that the tests drive.
chromium:
	command -v chromium || (apt-get update --quiet && apt-get install --quiet --yes chromium)

test-demo: install
	.venv/bin/pytest -m demo

acceptance: install
	.venv/bin/pytest -m acceptance

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
