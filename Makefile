PYTHON ?= python3
BIN := .venv/bin
TEXTATTACK_BIN := .venv-textattack/bin

.PHONY: run test perf gpu-check publish reference install constraints

# The first step of each environment, so that nothing is downloaded for a Python that cannot run it.
CHECK_PYTHON = @$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null || { \
	echo "Parrybench needs Python 3.11 or later, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)" >&2; \
	echo "Install one and name it, as in: make $(or $(MAKECMDGOALS),run) PYTHON=python3.11" >&2; \
	exit 1; }

# make run ARGS="cpu --samples 20"
run: install
	$(BIN)/parry run $(ARGS)

test: .venv/.tested .venv-textattack/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(TEXTATTACK_BIN)/pytest -q tests/attacks/test_textattack.py tests/victims/test_inference.py
	$(TEXTATTACK_BIN)/pytest -q tests/golden -k textattack
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -q -n 2 --dist loadfile --benchmark-disable

# make perf ARGS="-k ranmask"
perf: .venv/.tested .venv-textattack/.installed
	MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=536870912 $(BIN)/pytest -q tests/perf --benchmark-columns=median,min,max $(ARGS)

# The CUDA tests and benchmarks, into gpu-report/. ARGS=--rehearse tries them on the CPU.
gpu-check: .venv/.tested
	$(BIN)/python -m scripts.gpu.check $(ARGS)

# The page and the manual's tables, from the exports in leaderboard/results and docs/performance.json.
publish: install
	$(BIN)/python -m scripts.publish

# docs/api.md, from the docstrings.
reference: .venv/.tested
	$(BIN)/python -m scripts.reference

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt torch
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/.tested: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,openattack,ray]'
	touch $@

# TextAttack needs transformers 4, so it has an environment of its own.
.venv-textattack/.installed: pyproject.toml constraints-textattack.txt
	$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv-textattack
	$(TEXTATTACK_BIN)/pip install -q -c constraints-textattack.txt torch
	$(TEXTATTACK_BIN)/pip install -q -c constraints-textattack.txt -e '.[textattack]' pytest hypothesis psutil
	touch $@

# Pin what the two environments hold now.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//' > constraints.txt
	$(TEXTATTACK_BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//' > constraints-textattack.txt
