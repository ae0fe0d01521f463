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
  native/cuda/parcel.cpp
  native/engine/batch.cpp
  native/engine/buffer_pool.cpp
  native/engine/engine.cpp
  native/engine/ring_reader.cpp
  native/formats/catalog.cpp
  native/formats/clip_catalog.cpp
  native/formats/crc32c.cpp
  native/formats/example.cpp
  native/formats/paged_record.cpp
  native/formats/record_catalog.cpp
  native/formats/record_survey.cpp
  native/formats/records.cpp
  native/formats/tar.cpp
  native/formats/tar_catalog.cpp
  native/formats/value_catalog.cpp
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
  native/jpeg/codebook.cpp
  native/jpeg/cover.cpp
  native/jpeg/header.cpp
  native/jpeg/orientation.cpp
  native/plan/axis.cpp
  native/plan/planner.cpp
  native/plan/stretches.cpp
  native/render/levels.cpp
  native/render/scene.cpp
  native/render/workspace.cpp
  native/steps/colour.cpp
  native/steps/cropping.cpp
  native/steps/policies.cpp
  native/steps/steps.cpp
  native/steps/warping.cpp)
target_link_libraries(common PUBLIC options)
set(objects $<TARGET_OBJECTS:common>)

# See Note [Levels] in native/kernels/simd.h.
function(add_level name vector_bytes block_queue)
  add_library(${name} OBJECT
    native/jpeg/bitstream.cpp
    native/jpeg/${block_queue}/ac_tables.cpp
    native/jpeg/${block_queue}/blocks.cpp
    native/jpeg/colour.cpp
    native/jpeg/decoder.cpp
    native/jpeg/idct.cpp
    native/jpeg/scan.cpp
    native/jpeg/skip_tables.cpp
    native/jpeg/walk.cpp
    native/kernels/blur.cpp
    native/kernels/channels.cpp
    native/kernels/erase.cpp
    native/kernels/filter_across.cpp
    native/kernels/interleave.cpp
    native/kernels/output.cpp
    native/kernels/pick.cpp
    native/kernels/planes.cpp
    native/kernels/reduce.cpp
    native/kernels/resample.cpp
    native/kernels/sums_across.cpp
    native/kernels/sums_down.cpp
    native/kernels/tone.cpp
    native/kernels/warp.cpp
    native/render/jpeg_packer.cpp
    native/render/packer.cpp
    native/render/renderer.cpp)
  target_link_libraries(${name} PRIVATE options)
  target_compile_definitions(${name} PRIVATE
    HEADRACE_LEVEL=${name} HEADRACE_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${ARGN})
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

# The order matters: of an inline function that several levels share, the linker keeps the first
# copy, which must be the one that every processor can run.
add_level(portable 16 turns)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mbmi -mbmi2 -mlzcnt -mpopcnt -mmovbe -mf16c)
  add_level(avx2 32 turns ${avx2_flags})
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2)
  if(EMULATE_AVX512 AND NOT SKBUILD)
    set(avx512_flags -include ${PROJECT_SOURCE_DIR}/tests/native/emulated_avx512.h -Wno-psabi)
    target_compile_definitions(options INTERFACE HEADRACE_EMULATE_AVX512)
  endif()
  add_level(avx512 64 lanes ${avx2_flags} ${avx512_flags})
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
    native/bindings/catalogs.cpp
    native/bindings/engine.cpp
    native/bindings/files.cpp
    native/bindings/module.cpp
    native/bindings/programs.cpp
    native/bindings/records.cpp
    native/bindings/tars.cpp)
  target_link_libraries(_native PRIVATE core)
  install(TARGETS _native LIBRARY DESTINATION headrace)
  install(DIRECTORY native/cuda/device/ DESTINATION headrace/_kernels)
else()
  add_subdirectory(tests/native)
endif()
