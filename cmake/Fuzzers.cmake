# One libFuzzer program per tests/fuzz/<name>_fuzzer.cpp: see tools/fuzz.sh.
option(ONNXFIT_FUZZ "Build the fuzzers, which needs Clang" OFF)
file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*_fuzzer.cpp)

if(NOT ONNXFIT_FUZZ)
  if(ONNXFIT_TESTS)
    # Tells clang-tidy how to read them.
    add_library(fuzzer_objects OBJECT EXCLUDE_FROM_ALL ${fuzzer_sources})
    target_link_libraries(fuzzer_objects PRIVATE onnxfit_internal)
  endif()
  return()
endif()

set(reader_sources ${sources})
list(FILTER reader_sources INCLUDE REGEX "/src/((base|platform|ir|io|ops|target)/|partition/(plan|layout))")
add_library(readers STATIC ${reader_sources} ${schema_table} ${embedded_source})
add_dependencies(readers schemas)
target_include_directories(readers PUBLIC include src)
target_link_libraries(readers PUBLIC
  fmt::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_compile_options(readers PUBLIC -O1 -ffunction-sections)
# Drops the functions that need other sources, with their coverage tables.
target_link_options(readers PUBLIC LINKER:--gc-sections,-z,start-stop-gc)
instrument(readers fuzzer-no-link,address,undefined)
set_source_files_properties(${schema_table} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

foreach(source IN LISTS fuzzer_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE readers)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(${name} onnxfit_onnx)
endforeach()
