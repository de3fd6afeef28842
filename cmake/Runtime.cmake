# onnxfit_runtime: `Pipeline` alone, for an application that only runs plans. The full library has the same objects.
set(runtime_parts
  "src/(base|platform|ir|io|ops|runtime)/"
  "src/partition/(plan|plan_json|layout|default_inputs).cpp"
  "src/(numerics/compare|target/device_runtime).cpp"
  generated/schemas.cpp)
list(JOIN runtime_parts | runtime_parts)
set(objects "$<FILTER:$<TARGET_OBJECTS:onnxfit>,INCLUDE,onnxfit.dir[./]+(${runtime_parts})>")
add_library(onnxfit_runtime SHARED src/runtime/standalone.cpp
  "$<FILTER:${objects},EXCLUDE,/src/(base/embedded|io/(images|test_data)|ops/patterns/|runtime/(worker/|isolated_session|ranges))>")
add_dependencies(onnxfit_runtime onnxfit)
target_include_directories(onnxfit_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(onnxfit_runtime PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(onnxfit_runtime PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:--no-undefined)
endif()
