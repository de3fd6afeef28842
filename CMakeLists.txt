cmake_minimum_required(VERSION 3.25)
project(onnxfit VERSION 0.1.0 LANGUAGES CXX)

option(ONNXFIT_TESTS "Build the tests and examples" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

include(cmake/Dependencies.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(io/plugin/|runtime/(worker/main|standalone))")
add_library(onnxfit SHARED ${sources})
target_include_directories(onnxfit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(onnxfit SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
target_link_libraries(onnxfit PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Calls inside the library need no look-up at start.
  target_compile_options(onnxfit PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
  target_link_options(onnxfit PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed)
endif()

# Parsing these would take half of the build's time.
set(common_headers <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric>
  <optional> <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h>)
target_precompile_headers(onnxfit PRIVATE ${common_headers})

# For the command, the bindings and the tests, which may use the headers in src/.
add_library(onnxfit_internal INTERFACE)
target_include_directories(onnxfit_internal INTERFACE src)
target_link_libraries(onnxfit_internal INTERFACE onnxfit fmt::fmt)

include(cmake/Schemas.cmake)
include(cmake/Report.cmake)
include(cmake/Embed.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Plugin.cmake)
include(cmake/Runtime.cmake)
include(cmake/Worker.cmake)
include(cmake/Command.cmake)
include(cmake/Python.cmake)
include(cmake/Install.cmake)
if(ONNXFIT_TESTS)
  include(cmake/Tests.cmake)
  include(cmake/Examples.cmake)
endif()
include(cmake/Fuzzers.cmake)
