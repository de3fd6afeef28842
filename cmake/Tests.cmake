# One program per folder of tests/cpp: build/tests/<folder>_test.
find_package(GTest CONFIG REQUIRED)
enable_testing()

file(GLOB support CONFIGURE_DEPENDS tests/cpp/support/*.cpp)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support})
target_include_directories(test_support PUBLIC tests/cpp)
target_link_libraries(test_support PUBLIC onnxfit_internal GTest::gtest_main GTest::gmock)
add_dependencies(test_support onnxfit_worker)
# The work happens in the library, so optimising the tests would only slow the build.
target_compile_options(test_support PUBLIC -O0)

add_custom_target(cpp_tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests/cpp tests/cpp/*)
list(REMOVE_ITEM folders support)
foreach(folder IN LISTS folders)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/${folder}/*.cpp)
  add_executable(${folder}_test EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(${folder}_test PRIVATE test_support)
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(cpp_tests ${folder}_test)
endforeach()
