# The operator table behind src/ir/schema.hpp.
set(ONNXFIT_SCHEMA_GENERATOR generate_schemas CACHE STRING "For a cross build: tools/generate_schemas of a native one")
if(ONNXFIT_SCHEMA_GENERATOR STREQUAL generate_schemas)
  add_executable(generate_schemas tools/generate_schemas.cpp)
  target_link_libraries(generate_schemas PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf fmt::fmt)
  target_compile_options(generate_schemas PRIVATE -O0)
  set_target_properties(generate_schemas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
endif()

set(schema_table ${PROJECT_BINARY_DIR}/generated/schemas.cpp)
set(op_names ${PROJECT_BINARY_DIR}/generated/standard_op_names.hpp)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${schema_table} ${op_names}
  COMMAND ${ONNXFIT_SCHEMA_GENERATOR} ${schema_table} ${op_names} DEPENDS ${ONNXFIT_SCHEMA_GENERATOR})
add_custom_target(schemas DEPENDS ${schema_table} ${op_names})
add_dependencies(onnxfit schemas)
include_directories(${PROJECT_BINARY_DIR}/generated)
target_sources(onnxfit PRIVATE ${schema_table})

# ONNX Runtime's own operators get their names from their records, so that a new one is written down once.
set(contrib_records ${PROJECT_SOURCE_DIR}/src/ops/families/contrib.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${contrib_records})
file(READ ${contrib_records} records)
string(REGEX MATCHALL "\\.ops = \"[^\"]+" entries "${records}")
string(REPLACE ".ops = \"" "" entries "${entries}")
string(REPLACE " " ";" contrib_names "${entries}")
list(SORT contrib_names)
list(JOIN contrib_names "\",\n\"" contrib_names)
file(CONFIGURE OUTPUT generated/contrib_op_names.inc CONTENT "\"@contrib_names@\",\n" @ONLY)
