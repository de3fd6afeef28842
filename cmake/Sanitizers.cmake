# See tools/sanitize.sh. The plug-in stays as it is, because sanitizers change the layout of protobuf's classes.
option(ONNXFIT_SANITIZE "Build with ASan and UBSan" OFF)

# Instruments a library and all that links to it.
function(instrument library sanitizers)
  target_compile_options(${library} PUBLIC -fsanitize=${sanitizers} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(${library} PUBLIC -fsanitize=${sanitizers})
endfunction()

if(ONNXFIT_SANITIZE)
  target_compile_options(onnxfit PUBLIC -O0)
  instrument(onnxfit address,undefined)
endif()

if(ONNXFIT_TESTS)
  # Only the code that the pipeline's threads run is compiled again.
  set(threaded "src/((base|ir|runtime)/|partition/layout)")
  file(GLOB threaded_sources CONFIGURE_DEPENDS tests/runtime/*.cpp tests/support/models.cpp)
  foreach(source IN LISTS sources)
    if(source MATCHES ${threaded})
      list(APPEND threaded_sources ${source})
    endif()
  endforeach()
  add_executable(pipeline_tsan_test EXCLUDE_FROM_ALL ${threaded_sources})
  target_include_directories(pipeline_tsan_test PRIVATE tests $<TARGET_PROPERTY:onnxfit,INCLUDE_DIRECTORIES>)
  # The other objects come last, so that the linker takes the instrumented copy of an inline function.
  get_target_property(dependencies onnxfit LINK_LIBRARIES)
  target_link_libraries(pipeline_tsan_test PRIVATE
    "$<FILTER:$<TARGET_OBJECTS:onnxfit>,EXCLUDE,${threaded}>" ${dependencies} GTest::gtest_main)
  target_compile_options(pipeline_tsan_test PRIVATE -O0)
  add_dependencies(pipeline_tsan_test onnxfit)
  instrument(pipeline_tsan_test thread)
  # Keeps clang-tidy from reading these sources twice.
  set_target_properties(pipeline_tsan_test PROPERTIES
    EXPORT_COMPILE_COMMANDS OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
