# The Python package. build/python holds it ready to import; the "python" component installs it.
option(ONNXFIT_PYTHON "Build the Python package" ${ONNXFIT_TESTS})
if(NOT ONNXFIT_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
# nanobind uses the stable ABI from Python 3.12 on.
nanobind_add_module(onnxfit_python STABLE_ABI NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(onnxfit_python PRIVATE onnxfit_internal)
add_dependencies(onnxfit_python onnxfit_worker)
set(package ${PROJECT_BINARY_DIR}/python/onnxfit)
set_target_properties(onnxfit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT SKBUILD)
  # The command does not need it; `./dev test` and `./dev package` ask for it.
  set_target_properties(onnxfit_python PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/onnxfit ${package}/bin/onnxfit SYMBOLIC)
file(GLOB python_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python
  python/*.py python/onnxfit/*.py python/onnxfit/*.pyi python/onnxfit/py.typed)
foreach(file IN LISTS python_files)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${file} ${PROJECT_BINARY_DIR}/python/${file} SYMBOLIC)
endforeach()

install(DIRECTORY python/ DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
  PATTERN bindings EXCLUDE PATTERN __pycache__ EXCLUDE)
install(TARGETS onnxfit_python LIBRARY DESTINATION onnxfit COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS onnxfit onnxfit_onnx LIBRARY DESTINATION onnxfit/lib COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${ort_files} DESTINATION onnxfit/lib COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS onnxfit_worker RUNTIME DESTINATION onnxfit/lib COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS onnxfit_command RUNTIME DESTINATION onnxfit/bin COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(DIRECTORY ${licences} DESTINATION ${SKBUILD_METADATA_DIR} COMPONENT python EXCLUDE_FROM_ALL)
endif()
