# Every target sets up what it needs in .venv and build/.
PYTHON ?= python3
CLANG ?= clang++
FUZZ_SECONDS ?= 1200
JOBS ?= $(shell nproc)
# The public test files. Tests skip without them, and the benchmarks need them.
HEADRACE_TEST_DATA ?= $(realpath ../shared/data)

export HEADRACE_TEST_DATA
OWN_PATH := $(PATH)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

BIN := .venv/bin
CPP := $(shell find native tests/native -name '*.cpp' -o -name '*.h' -o -name '*.cu')
# Without micromamba, tests of object stores need SeaweedFS on the PATH, or else skip.
S3_SERVER := $(if $(shell command -v micromamba),build/s3)
# Many tests wait for a server or a process, so there is one more worker than there are cores. Each
# may start servers of its own, so there are at most four.
PARALLEL := --numprocesses $(shell expr $(JOBS) + 1) --maxprocesses 4 --dist loadfile
INSTALL := $(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/python --editable

.PHONY: demo test oldest-check bench bench-inflate bench-recipes bench-sources bench-large \
	bench-coco bench-one-import bench-streaming bench-requests bench-video bench-cassandra bench-scale gpu-check cassandra-fetch cassandra-up \
	cassandra-down lint format fuzz fuzzers fuzz-images fuzz-records threads-check digest-here \
	avx512-check arm-check dist dist-check reference clean

demo: .venv/has-core
	$(BIN)/headrace demo $(if $(DATA),"$$DATA")

test: .venv/has-test $(S3_SERVER)
	$(BIN)/pytest $(PARALLEL)

# The tests of the code that leans on NumPy, Pillow, PyArrow, obstore, tifffile and Typer, less slow
# ones that spend their time elsewhere.
oldest-check: .venv/has-test $(S3_SERVER)
	$(BIN)/python tools/oldest.py build/oldest
	build/oldest/bin/python -m pytest $(PARALLEL) tests/sources tests/cli tests/delivery/test_preview.py \
		tests/steps/test_decode.py tests/steps/test_pixel_values.py tests/steps/test_png*.py \
		tests/steps/test_jpeg_layouts.py tests/steps/test_deep_sources.py tests/sampling/test_reproducible.py \
		$(patsubst %,tests/io/test_%.py,changed_files object_stores store_exits store_failures web_servers) \
		tests/io/test_aws_profiles.py tests/io/test_ranges.py \
		-k "not (cassandra or test_examples or test_bench or test_the_demo or ctrl_c)"

bench: .venv/has-bench
	$(BIN)/python benchmarks/compare.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-inflate: .venv/has-bench
	$(BIN)/python benchmarks/inflate.py "$$HEADRACE_TEST_DATA"

bench-recipes: .venv/has-bench
	$(BIN)/python benchmarks/recipes.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-coco: .venv/has-bench
	$(BIN)/python benchmarks/coco_opening.py "$$HEADRACE_TEST_DATA"

bench-one-import: .venv/has-bench
	$(BIN)/python benchmarks/one_import.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-sources: .venv/has-bench
	$(BIN)/python benchmarks/sources.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-large: .venv/has-bench $(S3_SERVER)
	PYTHONPATH=tools $(BIN)/python benchmarks/large.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-streaming: .venv/has-bench $(S3_SERVER)
	PYTHONPATH=tools $(BIN)/python benchmarks/streaming.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-requests: .venv/has-bench $(S3_SERVER)
	PYTHONPATH=tools $(BIN)/python benchmarks/requests_cost.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-video: .venv/has-bench
	PYTHONPATH=tools $(BIN)/python benchmarks/video.py "$$HEADRACE_TEST_DATA" $(ARGS)

bench-cassandra: .venv/has-bench
	PYTHONPATH=tools $(BIN)/python benchmarks/database.py "$$HEADRACE_TEST_DATA" $(ARGS)

cassandra-fetch cassandra-up cassandra-down: cassandra-%:
	@$(PYTHON) tools/cassandra_server.py $*

bench-scale: .venv/has-core
	$(BIN)/python benchmarks/threads.py "$$HEADRACE_TEST_DATA"
	$(BIN)/python benchmarks/memory.py "$$HEADRACE_TEST_DATA"
	$(BIN)/python benchmarks/cpu_share.py "$$HEADRACE_TEST_DATA"

# With the machine's own Python, which needs torch, cuda-bindings, scikit-build-core and nanobind.
gpu-check:
	@PATH="$(OWN_PATH)" $(PYTHON) tools/gpu_check.py $(ARGS)

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(call configure,plain)
	printf '%s\n' $(filter native/%.cpp,$(CPP)) | xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy --quiet -p build/python
	$(BIN)/clang-tidy --quiet -p build/plain $(filter tests/%.cpp,$(CPP))

format: .venv/has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP)

reference: .venv/has-core
	$(BIN)/python tools/reference.py > docs/reference.md

# The wheel is built from the sdist, so both are complete.
dist: .venv/has-dist
	rm -rf dist build/dist
	$(BIN)/python -m build --quiet --outdir build/dist
	$(BIN)/auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist

dist-check: dist
	tools/try_install.sh $(PYTHON) dist/*.whl

.venv/has-dist: .venv/has-tools
	$(BIN)/pip install --quiet auditwheel build patchelf
	touch $@

.venv/has-tools:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade scikit-build-core nanobind cmake ninja setuptools
	touch $@

.venv/has-core: .venv/has-tools pyproject.toml CMakeLists.txt $(filter native/%,$(CPP))
	@echo "Building Headrace. The first time, this takes a few minutes."
	$(INSTALL) .
	$(BIN)/python -m nanobind.stubgen --quiet -m headrace._native -o src/headrace/_native.pyi
	touch $@

.venv/has-%: pyproject.toml | .venv/has-core
	$(INSTALL) '.[$*]'
	touch $@

build/s3:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge seaweedfs=4.18

# The native checks. The first two need Clang and its sanitizer runtimes. The last two need SIMDe, and so
# does fuzz where the processor lacks AVX-512.
configure = $(BIN)/cmake -S . -B build/$(1) -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING $(2)
FUZZ_EMULATED ?= $(if $(shell grep -m 1 -o avx512_vbmi2 /proc/cpuinfo),OFF,ON)
build = $(call configure,$(1),$(3)) && $(BIN)/cmake --build build/$(1) --target $(2) -- --quiet
sanitized = -DCMAKE_CXX_COMPILER=$(CLANG) -DCMAKE_CXX_FLAGS_RELEASE="-O2 -g -D_GLIBCXX_ASSERTIONS" \
	-DCMAKE_CXX_FLAGS="-fsanitize=$(1) -fno-sanitize-recover=all"
FUZZ_SANITIZERS := fuzzer-no-link,address,undefined

build/seeds: tests/native/seeds.py tests/crafted.py tests/support.py $(wildcard tests/*_writer.py) | .venv/has-core
	rm -rf $@ && PYTHONPATH=tests $(BIN)/python $< $@

build/record-seeds: tests/native/record_seeds.py tests/writers.py tests/cql_writer.py | .venv/has-test
	rm -rf $@ && PYTHONPATH=tests $(BIN)/python $< $@

fuzz: fuzz-images fuzz-records
fuzz-images: build/seeds
fuzz-records: build/record-seeds

fuzzers: .venv/has-tools
	$(call build,fuzz,fuzz_images fuzz_records,$(call sanitized,$(FUZZ_SANITIZERS)) \
		-DEMULATE_AVX512=$(FUZZ_EMULATED))

fuzz-images fuzz-records: fuzz-%: | fuzzers
	mkdir -p build/corpus/$*
	build/fuzz/tests/native/fuzz_$* -seed=1 -max_total_time=$(FUZZ_SECONDS) -max_len=20000 -timeout=10 \
		-verbosity=0 -print_final_stats=1 -artifact_prefix=build/ build/corpus/$* $^

threads-check: build/seeds
	$(call build,tsan,stress,$(call sanitized,thread))
	TSAN_OPTIONS=halt_on_error=1 setarch -R build/tsan/tests/native/stress build/seeds/

DIGESTED = build/seeds/*/* $(if $(HEADRACE_TEST_DATA),"$$HEADRACE_TEST_DATA"/jpeg/* "$$HEADRACE_TEST_DATA"/png/* \
	"$$HEADRACE_TEST_DATA"/coco/*/*.jpg)
# AVX-512 is emulated on every processor, so that an instruction that the emulation lacks shows at once.
digest-here: build/seeds
	$(call build,plain,digest,-DEMULATE_AVX512=ON)
	build/plain/tests/native/digest portable $(DIGESTED) > build/digest.here

avx512-check: digest-here
	build/plain/tests/native/digest avx512 $(DIGESTED) > build/digest.avx512
	cmp build/digest.here build/digest.avx512
	@echo "avx512 gives the same bytes for $$(wc -l < build/digest.avx512) files"

# Needs aarch64-linux-gnu-g++ and qemu-user.
arm-check: digest-here
	$(call build,arm,digest,-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_EXE_LINKER_FLAGS=-static)
	qemu-aarch64 build/arm/tests/native/digest portable $(DIGESTED) > build/digest.arm
	cmp build/digest.here build/digest.arm
	@echo "AArch64 gives the same bytes for $$(wc -l < build/digest.arm) files"

clean:
	rm -rf .venv build dist
