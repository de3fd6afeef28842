# The process behind src/runtime/isolated_session.hpp. The library starts it from its own folder.
add_executable(onnxfit_worker src/runtime/worker/main.cpp)
target_link_libraries(onnxfit_worker PRIVATE onnxfit_internal)
set_target_properties(onnxfit_worker PROPERTIES
  OUTPUT_NAME onnxfit-worker RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(onnxfit_worker PRIVATE LINKER:--as-needed)
endif()
