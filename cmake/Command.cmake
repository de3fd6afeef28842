file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(onnxfit_command ${command_sources})
set_target_properties(onnxfit_command PROPERTIES OUTPUT_NAME onnxfit)
target_link_libraries(onnxfit_command PRIVATE onnxfit_internal CLI11::CLI11)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(onnxfit_command PRIVATE LINKER:--as-needed)
endif()

set_property(SOURCE src/flow/api.cpp APPEND PROPERTY COMPILE_DEFINITIONS ONNXFIT_VERSION="${PROJECT_VERSION}")
