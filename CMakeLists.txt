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
if(WIN32)
  # Each program holds the library, which then needs no list of exports, and all files lie in one folder.
  set(linkage STATIC)
  set(library_folder bin)
  set(other_platform posix)
else()
  set(linkage SHARED)
  set(library_folder lib)
  set(other_platform windows)
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${library_folder})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Compilers would fuse a * b + c there, and folded constants would differ between systems.
  add_compile_options(-ffp-contract=off)
endif()
if(APPLE)
  # std::from_chars for floats. The libc++ in use is conda-forge's or zig's, which is newer than the system's.
  add_compile_definitions(_LIBCPP_DISABLE_AVAILABILITY)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Fetch.cmake)
include(cmake/Unity.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(io/plugin/|platform/${other_platform}/|runtime/(worker/main|standalone))")
add_library(onnxfit ${linkage} ${sources})
target_include_directories(onnxfit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(onnxfit SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
set_source_files_properties(src/calibration/weights.cpp PROPERTIES COMPILE_OPTIONS "-isystem${EIGEN_INCLUDE_DIR}")
set_source_files_properties(src/io/images.cpp PROPERTIES COMPILE_OPTIONS "-isystem${STB_INCLUDE_DIR}")
target_link_libraries(onnxfit PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Calls inside the library need no look-up at start.
  target_compile_options(onnxfit PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
  target_link_options(onnxfit PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed)
endif()

# What `Pipeline` needs. See cmake/Runtime.cmake.
set(runtime_sources ${sources})
list(FILTER runtime_sources INCLUDE REGEX
  "/src/((base|platform|ir|io|ops|runtime)/|(partition/(plan|plan_json|layout|default_inputs)|numerics/compare|target/device_runtime).cpp)")
list(FILTER runtime_sources EXCLUDE REGEX
  "/src/(base/embedded|io/(images|test_data)|ops/patterns/|runtime/(worker/|isolated_session|ranges))")
set(other_sources ${sources})
list(REMOVE_ITEM other_sources ${runtime_sources})
# These bring short names, or a namespace of their own, into their folder's.
list(FILTER other_sources EXCLUDE REGEX "/src/(ops/patterns/|report/json|rules/layers/recurrent)")
compile_in_batches(onnxfit runtime ${runtime_sources})
compile_in_batches(onnxfit other ${other_sources})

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
if(NOT WIN32)
  include(cmake/Runtime.cmake)
endif()
include(cmake/Worker.cmake)
include(cmake/Command.cmake)
include(cmake/Python.cmake)
include(cmake/Install.cmake)
if(ONNXFIT_TESTS)
  include(cmake/Tests.cmake)
  include(cmake/Examples.cmake)
endif()
include(cmake/Fuzzers.cmake)
