# Programs that run the core without Python: under sanitizers, and on other processors.
add_executable(digest digest.cpp)
add_executable(stress stress.cpp)
target_link_libraries(digest PRIVATE core)
target_link_libraries(stress PRIVATE core)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz fuzz.cpp)
  target_link_libraries(fuzz PRIVATE core)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
