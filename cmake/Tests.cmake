# tests/ mirrors src/. The C++ tests of each folder are one program: build/tests/<folder>_test.
find_package(GTest CONFIG REQUIRED)
enable_testing()

file(GLOB support CONFIGURE_DEPENDS tests/support/*.cpp)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support})
target_include_directories(test_support PUBLIC tests)
target_link_libraries(test_support PUBLIC onnxfit_internal GTest::gtest_main GTest::gmock)
add_dependencies(test_support onnxfit_worker)
# The work happens in the library, so optimising the tests would only slow the build.
target_compile_options(test_support PUBLIC -O0)
# The programs share this header, so they must agree with the library on how code is addressed.
target_compile_options(test_support INTERFACE -fPIC)
target_precompile_headers(test_support PRIVATE ${common_headers} <gmock/gmock.h>)

add_custom_target(cpp_tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*/*_test.cpp)
list(TRANSFORM folders REPLACE /.* "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/${folder}/*.cpp)
  add_executable(${folder}_test EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(${folder}_test PRIVATE test_support)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${folder}_test REUSE_FROM test_support)
  endif()
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(cpp_tests ${folder}_test)
endforeach()

find_package(Python REQUIRED COMPONENTS Interpreter)
set_property(SOURCE tests/ops/node_tests_test.cpp
  PROPERTY COMPILE_DEFINITIONS ONNX_NODE_TESTS="${Python_SITEARCH}/onnx/backend/test/data/node")
