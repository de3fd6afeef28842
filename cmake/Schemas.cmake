# The operator table behind src/graph/schema.hpp.
add_executable(generate_schemas tools/generate_schemas.cpp)
target_link_libraries(generate_schemas PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf fmt::fmt)
target_compile_options(generate_schemas PRIVATE -O0)
set_target_properties(generate_schemas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

set(schema_table ${PROJECT_BINARY_DIR}/generated/schemas.cpp)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${schema_table} COMMAND generate_schemas ${schema_table} DEPENDS generate_schemas)
target_sources(onnxfit PRIVATE ${schema_table})
