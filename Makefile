PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: env demo test lint lock

env: $(READY)

# The lock file is installed as it is: resolving would add opencv-python, which needs libGL, and OpenVINO's telemetry.
$(READY): .python-version requirements.txt setup.py
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) was not found. Install it, or give PYTHON=/path/to/it." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.txt --editable .
	touch $@

# SOURCE reaches the shell as a variable, so spaces and quotes in it stay text.
demo: export DEMO_SOURCE := $(value SOURCE)
demo: $(READY)
ifdef SOURCE
	$(BIN)/aerial detect --out out/demo -- "$$DEMO_SOURCE"
else
	$(BIN)/aerial demo --out out/demo
endif

# A process for each core is faster than threads on inputs this small, and huge pages spare page faults.
test: $(READY)
	OMP_NUM_THREADS=1 GLIBC_TUNABLES=glibc.malloc.hugetlb=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Moves each library to its latest release that resolves. It needs uv.
lock: SHELL := bash
lock:
	uv pip compile setup.py --all-extras --upgrade --python $(PYTHON) --no-header --no-annotate --quiet \
		--overrides <(echo 'opencv-python-headless>=5.1') --excludes <(printf '%s\n' opencv-python openvino-telemetry) \
		--output-file requirements.txt
