PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # or every job would compile what it imports anew
PEER := .venv-peer/bin
READY := .venv/installed

.PHONY: run test lint format bench bench-engine bench-find bench-examine bench-scaling ioi faults slurm staleness gpu decisions curves study evidence

# The default study. Pass more to Snakemake as ARGS="--configfile resources/paper.yaml".
run: $(READY)
	@$(BIN)/misrank run --cores $(CORES) $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint
	$(BIN)/snakefmt --check Snakefile rules workflow

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile rules workflow

# One piece of the replication, and its archive: make study NAME=gpt2
study: $(READY)
	$(BIN)/python docs/evidence/studies.py $(NAME) --cores $(CORES) $(ARGS)

# The published tables, figures and numbers, from those archives. ARGS=--check changes nothing.
# Its matrix products are small, and on a busy machine more threads make it twice as slow.
evidence: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python docs/evidence/rebuild.py $(ARGS)

bench: $(READY) .venv-peer/installed
	$(BIN)/python benchmarks/compare.py $(PEER)/python $(ARGS)
	$(BIN)/python benchmarks/precision.py
	$(BIN)/python benchmarks/restoration.py
	$(BIN)/python benchmarks/curves.py

# Needs no download and no installation of misrank: make bench-engine BIN=/usr/bin READY=
bench-engine: $(READY)
	PYTHONPATH=scripts:tests $(BIN)/python3 benchmarks/offline.py $(ARGS)

# What `find` reaches: make bench-find ARGS="sizes ioi.csv". Without ARGS, it lists its parts.
bench-find: $(READY)
	$(BIN)/python benchmarks/finding.py $(ARGS)

# The time and memory of `examine`: make bench-examine ARGS=tutorial
bench-examine: $(READY)
	$(BIN)/python benchmarks/examining.py $(ARGS)

bench-scaling: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/large.py

faults: $(READY)
	PYTHONPATH=tests unshare --map-root-user --mount $(BIN)/python checks/faults.py $(ARGS)

staleness: $(READY)
	PYTHONPATH=tests $(BIN)/python checks/staleness.py $(ARGS)

decisions: $(READY)
	PYTHONPATH=tests $(BIN)/python checks/decisions.py $(ARGS)

curves: $(READY)
	PYTHONPATH=tests $(BIN)/python checks/curves.py $(ARGS)

# Whether `examine` shows what is known of IOI. ARGS=DIR keeps the report.
ioi: $(READY)
	$(BIN)/python checks/ioi.py $(ARGS)

gpu: $(READY)
	PYTHONPATH=scripts:tests $(BIN)/python3 checks/gpu.py $(ARGS)

# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
slurm: $(READY)
	PYTHONPATH=tests $(BIN)/python checks/slurm.py

$(READY): envs/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("misrank needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@# Most modules are never imported, so compiling them all would only double the wait.
	$(BIN)/pip install --quiet --no-compile --requirement envs/requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

.venv-peer/installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peer
	$(PEER)/pip install --quiet --requirement benchmarks/peer-requirements.txt
	$(PEER)/pip install --quiet --no-deps auto-circuit==1.0.1
	@touch $@
