# onnxfit for another system, with the libraries that it needs built from source. `./dev cross` sets SOURCES, where
# those are unpacked, and HOST_PREFIX, the environment whose header-only libraries serve every system.
cmake_minimum_required(VERSION 3.25)
project(onnxfit_cross LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Makes find_package(NAME) succeed with the targets of this file.
function(provide)
  foreach(name IN LISTS ARGN)
    file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${name}Config.cmake "")
  endforeach()
endfunction()

# The rest of HOST_PREFIX/include is for the host alone.
set(headers ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${headers})
foreach(name CLI eigen3 fmt mlpack nlohmann onnxruntime toml++ utf8 utf8.h)
  file(CREATE_LINK ${HOST_PREFIX}/include/${name} ${headers}/${name} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${headers})
set(CMAKE_INCLUDE_PATH ${headers})
foreach(name CLI11 nlohmann_json tomlplusplus)
  add_library(${name}::${name} INTERFACE IMPORTED)
  provide(${name})
endforeach()

add_library(fmt STATIC fmt.cpp)
add_library(fmt::fmt ALIAS fmt)

file(GLOB zlib_sources ${SOURCES}/zlib/*.c)
list(FILTER zlib_sources EXCLUDE REGEX "/gz[a-z]*.c$")
add_library(zlib STATIC ${zlib_sources})
target_include_directories(zlib SYSTEM PUBLIC ${SOURCES}/zlib)
add_library(ZLIB::ZLIB ALIAS zlib)

set(protobuf_BUILD_TESTS OFF CACHE BOOL "")
set(protobuf_BUILD_PROTOC_BINARIES OFF CACHE BOOL "")
set(protobuf_INSTALL OFF CACHE BOOL "")
set(protobuf_WITH_ZLIB OFF CACHE BOOL "")
add_subdirectory(${SOURCES}/protobuf protobuf EXCLUDE_FROM_ALL SYSTEM)
target_compile_options(libprotobuf-lite PRIVATE -w)

file(GLOB_RECURSE onnx_sources ${SOURCES}/onnx/onnx/*.cc)
list(FILTER onnx_sources EXCLUDE REGEX "/onnx/(test/|cpp2py_export)")
add_library(onnx STATIC ${onnx_sources})
target_include_directories(onnx SYSTEM PUBLIC ${SOURCES}/onnx)
target_compile_definitions(onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1)
target_compile_options(onnx PRIVATE -w)
target_precompile_headers(onnx PRIVATE <onnx/defs/function.h> <onnx/defs/schema.h>)
target_link_libraries(onnx PUBLIC libprotobuf-lite)
add_library(ONNX::onnx ALIAS onnx)
add_library(ONNX::onnx_proto ALIAS onnx)
set(ONNXFIT_PROTOBUF libprotobuf-lite CACHE STRING "")
provide(fmt ZLIB Protobuf ONNX)

# The only one to be found is the host's.
set(CMAKE_DISABLE_FIND_PACKAGE_mimalloc ON)
add_subdirectory(../.. onnxfit)
