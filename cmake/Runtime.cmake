# onnxfit_runtime: `Pipeline` alone, for an application that only runs plans. The full library has the same objects.
list(TRANSFORM runtime_sources REPLACE "^.*/src/" "/src/" OUTPUT_VARIABLE objects)
list(JOIN objects | objects)
add_library(onnxfit_runtime SHARED src/runtime/standalone.cpp
  "$<FILTER:$<TARGET_OBJECTS:onnxfit>,INCLUDE,${objects}|/unity_runtime_|generated/schemas.cpp>")
add_dependencies(onnxfit_runtime onnxfit)
target_include_directories(onnxfit_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(onnxfit_runtime PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(onnxfit_runtime PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:--no-undefined)
endif()
