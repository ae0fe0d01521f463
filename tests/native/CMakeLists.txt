# Programs that run the core without Python: under sanitizers, and on other processors.
add_executable(digest digest.cpp)
add_executable(stress stress.cpp)
target_link_libraries(digest PRIVATE core)
target_link_libraries(stress PRIVATE core)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  foreach(target fuzz_images fuzz_records)
    add_executable(${target} ${target}.cpp)
    target_link_libraries(${target} PRIVATE core)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
