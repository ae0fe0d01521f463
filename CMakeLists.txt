cmake_minimum_required(VERSION 3.20)
project(headrace LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

add_library(options INTERFACE)
target_include_directories(options INTERFACE native)
# Fused multiply-adds would make floats differ between instruction sets.
target_compile_options(options INTERFACE -ffp-contract=off -fno-math-errno -Wall -Wextra)
target_link_libraries(options INTERFACE Threads::Threads)

add_library(common OBJECT
  native/core/memory.cpp
  native/backends/cuda/packed_batch.cpp
  native/engine/batch.cpp
  native/engine/buffer_pool.cpp
  native/engine/engine.cpp
  native/engine/ring_reader.cpp
  native/containers/sample_index.cpp
  native/containers/clip_index.cpp
  native/containers/crc32c.cpp
  native/containers/example.cpp
  native/containers/paged_record.cpp
  native/containers/record_index.cpp
  native/containers/record_survey.cpp
  native/containers/records.cpp
  native/containers/tar.cpp
  native/containers/tar_index.cpp
  native/containers/value_index.cpp
  native/io/file.cpp
  native/io/file_list.cpp
  native/io/identity.cpp
  native/io/listing.cpp
  native/io/mapping.cpp
  native/io/mappings.cpp
  native/io/open_files.cpp
  native/io/page_map.cpp
  native/io/reading.cpp
  native/io/ring.cpp
  native/codecs/jpeg/codebook.cpp
  native/codecs/jpeg/cover.cpp
  native/codecs/jpeg/header.cpp
  native/codecs/jpeg/orientation.cpp
  native/plan/axis.cpp
  native/plan/planner.cpp
  native/plan/stretches.cpp
  native/backends/instruction_sets.cpp
  native/backends/scene.cpp
  native/backends/workspace.cpp
  native/steps/colour.cpp
  native/steps/cropping.cpp
  native/steps/policies.cpp
  native/steps/steps.cpp
  native/steps/warping.cpp)
target_link_libraries(common PUBLIC options)
set(objects $<TARGET_OBJECTS:common>)

# See Note [Instruction sets] in native/kernels/simd.h.
function(add_instruction_set name vector_bytes block_queue)
  add_library(${name} OBJECT
    native/codecs/jpeg/bitstream.cpp
    native/codecs/jpeg/${block_queue}/ac_tables.cpp
    native/codecs/jpeg/${block_queue}/blocks.cpp
    native/codecs/jpeg/colour.cpp
    native/codecs/jpeg/decoder.cpp
    native/codecs/jpeg/idct.cpp
    native/codecs/jpeg/scan.cpp
    native/codecs/jpeg/skip_tables.cpp
    native/codecs/jpeg/walk.cpp
    native/kernels/blur.cpp
    native/kernels/channels.cpp
    native/kernels/erase.cpp
    native/kernels/horizontal_filter.cpp
    native/kernels/interleave.cpp
    native/kernels/output.cpp
    native/kernels/pick.cpp
    native/kernels/planes.cpp
    native/kernels/reduce.cpp
    native/kernels/resample.cpp
    native/kernels/horizontal_sums.cpp
    native/kernels/vertical_sums.cpp
    native/kernels/tone.cpp
    native/kernels/warp.cpp
    native/backends/cuda/jpeg_packer.cpp
    native/backends/cuda/packer.cpp
    native/backends/cpu/renderer.cpp)
  target_link_libraries(${name} PRIVATE options)
  target_compile_definitions(${name} PRIVATE
    HEADRACE_ISA=${name} HEADRACE_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${ARGN})
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

# The order matters: of an inline function that several levels share, the linker keeps the first
# copy, which must be the one that every processor can run.
add_instruction_set(portable 16 scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mbmi -mbmi2 -mlzcnt -mpopcnt -mmovbe -mf16c)
  add_instruction_set(avx2 32 scalar ${avx2_flags})
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2)
  if(EMULATE_AVX512 AND NOT SKBUILD)
    set(avx512_flags -include ${PROJECT_SOURCE_DIR}/tests/native/emulated_avx512.h -Wno-psabi)
    target_compile_definitions(options INTERFACE HEADRACE_EMULATE_AVX512)
  endif()
  add_instruction_set(avx512 64 avx512 ${avx2_flags} ${avx512_flags})
  # GCC 12 warns of the undefined operands in its own AVX-512 header.
  target_compile_options(avx512 PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
endif()

add_library(core INTERFACE)
target_link_libraries(core INTERFACE options ${objects})

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS
    native/bindings/batches.cpp
    native/bindings/sample_indexes.cpp
    native/bindings/engine.cpp
    native/bindings/files.cpp
    native/bindings/module.cpp
    native/bindings/programs.cpp
    native/bindings/records.cpp
    native/bindings/tars.cpp)
  target_link_libraries(_native PRIVATE core)
  install(TARGETS _native LIBRARY DESTINATION headrace)
  install(DIRECTORY native/backends/cuda/device/ DESTINATION headrace/_kernels)
else()
  add_subdirectory(tests/native)
endif()
