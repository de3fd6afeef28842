# The only code that links libonnx and protobuf. src/io/onnx_library.cpp loads it on first use.
file(GLOB plugin_sources CONFIGURE_DEPENDS src/io/plugin/*.cpp)
add_library(onnxfit_onnx MODULE ${plugin_sources})
target_include_directories(onnxfit_onnx PRIVATE src)
target_link_libraries(onnxfit_onnx PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# The work happens in libonnx, so optimising the glue would only slow the build.
target_compile_options(onnxfit_onnx PRIVATE -O0 -fvisibility-inlines-hidden)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(onnxfit_onnx PRIVATE LINKER:--as-needed LINKER:--no-undefined)
endif()
add_dependencies(onnxfit onnxfit_onnx)
