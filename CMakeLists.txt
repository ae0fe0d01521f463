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

# A source file that names HEADRACE_ISA is compiled once for each instruction set, and any other
# just once. See Note [Instruction sets] in native/kernels/simd.h.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS native/bindings/*.cpp)
list(REMOVE_ITEM sources ${bindings})
foreach(source IN LISTS sources)
  file(STRINGS ${source} namespaces REGEX "namespace headrace::HEADRACE_ISA")
  if(namespaces)
    list(APPEND vector_sources ${source})
  else()
    list(APPEND common_sources ${source})
  endif()
endforeach()

add_library(common OBJECT ${common_sources})
target_link_libraries(common PUBLIC options)
set(objects $<TARGET_OBJECTS:common>)

function(add_instruction_set name vector_bytes unused_huffman)
  list(FILTER vector_sources EXCLUDE REGEX "/native/codecs/jpeg/${unused_huffman}/")
  add_library(${name} OBJECT ${vector_sources})
  target_link_libraries(${name} PRIVATE options)
  target_compile_definitions(${name} PRIVATE
    HEADRACE_ISA=${name} HEADRACE_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${ARGN})
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

# The order matters: of an inline function that several of these share, the linker keeps the first
# copy, which must be the one that every processor can run.
add_instruction_set(portable 16 avx512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mbmi -mbmi2 -mlzcnt -mpopcnt -mmovbe -mf16c)
  add_instruction_set(avx2 32 avx512 ${avx2_flags})
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2)
  if(EMULATE_AVX512 AND NOT SKBUILD)
    set(avx512_flags -include ${PROJECT_SOURCE_DIR}/tests/native/emulated_avx512.h -Wno-psabi)
    target_compile_definitions(options INTERFACE HEADRACE_EMULATE_AVX512)
  endif()
  add_instruction_set(avx512 64 scalar ${avx2_flags} ${avx512_flags})
  # GCC 12 warns of the undefined operands in its own AVX-512 header.
  target_compile_options(avx512 PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
endif()

add_library(core INTERFACE)
target_link_libraries(core INTERFACE options ${objects})

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${bindings})
  target_link_libraries(_native PRIVATE core)
  install(TARGETS _native LIBRARY DESTINATION headrace)
  install(DIRECTORY native/backends/cuda/device/ DESTINATION headrace/_kernels)
else()
  add_subdirectory(tests/native)
endif()
