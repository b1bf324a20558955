# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PEERS := .venv-peers/bin
SUITES ?= bench
PERFORMANCE := timesnet moderntcn targets models ops memory start sweep
CSRC := $(shell find csrc -name '*.cpp' -o -name '*.h')
ARM_CXX ?= aarch64-linux-gnu-g++
ARM_CHECK := tests/arm/kernels.cpp
BINDINGS := $(wildcard csrc/bindings/*.cpp)
CHECKED := $(ARM_CHECK) $(filter-out $(BINDINGS) %.h,$(CSRC))
KERNEL_FLAGS := $(shell cat csrc/flags.txt) -DTSFAST_OPENMP -Icsrc
# Where there is a compiler, a failed build is an error and not a quiet move to Numba.
export TSFAST_REQUIRE_EXTENSION := $(shell command -v $(firstword $(CXX)))

.PHONY: demo test test-all test-peers test-install test-arm lint format sanitize performance sweep bench clean

demo: .venv/built
	$(BIN)/python -m bench.demo

# Threads that spin while another process needs their core are far slower than ones that sleep.
test: .venv/built
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n auto --dist worksteal $(OPTIONS)

test-all:
	$(MAKE) test OPTIONS=--every-model

test-peers: .venv/built .venv-peers/installed
	$(PEERS)/python -m pytest -m peers tests/peers

test-install: .venv/built
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -m install tests/install

# Needs Debian's g++-aarch64-linux-gnu and qemu-user. The bindings are compiled, but cannot be run.
test-arm: build/host/kernels build/arm/kernels $(BINDINGS:%.cpp=build/arm/%.o)
	build/host/kernels > build/host/results
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/kernels build/host/results

build/host/kernels: $(CHECKED:%.cpp=build/host/%.o)
	$(CXX) $^ -lgomp -o $@

build/arm/kernels: $(CHECKED:%.cpp=build/arm/%.o)
	$(ARM_CXX) $^ -lgomp -o $@

build/host/%.o: %.cpp $(CSRC) .venv/installed
	@mkdir -p $(@D)
	$(CXX) $(KERNEL_FLAGS) -c $< -o $@

build/arm/%.o: %.cpp $(CSRC) .venv/installed
	@mkdir -p $(@D)
	$(ARM_CXX) $(KERNEL_FLAGS) -DTSFAST_MODULE=_neon $$($(BIN)/pybind11-config --includes) -c $< -o $@

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(CSRC) $(ARM_CHECK)

format: .venv/installed
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(CSRC) $(ARM_CHECK)

# Python itself is not instrumented, so the runtimes are preloaded and its own leaks are ignored.
sanitize: .venv/built
	TSFAST_SANITIZE=1 $(BIN)/python setup.py -q build --build-base build/sanitize \
		--build-lib build/sanitize/lib
	ASAN_OPTIONS=detect_leaks=0 TSFAST_SANITIZE=1 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/python -m pytest -o "pythonpath=build/sanitize/lib ." --capture=sys -m sanitize

# OpenVINO sends no usage statistics when CI is set.
define measure
	mkdir -p out
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE CI=true \
		$(PEERS)/python -m pytest $(1) --benchmark-quiet --benchmark-json out/$@.json
	$(PEERS)/python -m bench.report out/$@.json $(2)
endef

performance: .venv/built .venv-peers/installed
	$(call measure,$(PERFORMANCE:%=bench/bench_%.py),docs/performance.md)

sweep: .venv/built .venv-peers/installed
	$(call measure,bench/bench_sweep.py)

bench: .venv/built .venv-peers/installed .venv-gluonts/installed
	$(call measure,$(SUITES),docs/*.md)

clean:
	rm -rf build out tsfast/native/*.so .venv/built

.venv/installed: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

.venv/built: .venv/installed setup.py pyproject.toml csrc/flags.txt $(CSRC)
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@

# In two steps, since PyPOTS caps transformers for models that are not timed here.
.venv-peers/installed: requirements-dev.txt bench/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install -q -r bench/requirements.txt
	$(PEERS)/pip install -q --no-warn-conflicts -r requirements-dev.txt
	touch $@

.venv-gluonts/installed: bench/requirements-gluonts.txt
	$(PYTHON) -m venv .venv-gluonts
	.venv-gluonts/bin/pip install -q -r $<
	touch $@
