# `cmake --install`: the command, the library and its headers, for find_package(onnxfit).
include(CMakePackageConfigHelpers)

install(TARGETS onnxfit_command RUNTIME DESTINATION bin)
install(TARGETS onnxfit_onnx onnxfit_worker DESTINATION ${library_folder})
install(FILES ${ort_files} DESTINATION ${library_folder})
install(FILES LICENSE DESTINATION share/licenses/onnxfit)
install(DIRECTORY ${licences}/ DESTINATION share/licenses/onnxfit)
if(WIN32)
  return()
endif()

# An installed file finds its own libraries beside it, and the others where they were found here.
if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()
if(NOT CMAKE_CROSSCOMPILING)
  get_target_property(fmt_library fmt::fmt LOCATION)
  cmake_path(GET fmt_library PARENT_PATH dependencies)
endif()
set_target_properties(onnxfit onnxfit_runtime onnxfit_onnx onnxfit_worker PROPERTIES INSTALL_RPATH "${origin};${dependencies}")
set_target_properties(onnxfit_command PROPERTIES INSTALL_RPATH "${origin}/../lib;${dependencies}")
if(TARGET onnxfit_python)
  set_target_properties(onnxfit_python PROPERTIES INSTALL_RPATH "${origin}/lib;${dependencies}")
endif()

foreach(library onnxfit onnxfit_runtime)
  target_compile_features(${library} PUBLIC cxx_std_20)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    # The user's compiler may be older than ours, and their program must load the newer libstdc++.
    target_link_options(${library} INTERFACE
      $<INSTALL_INTERFACE:LINKER:-rpath,${dependencies}> $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)
  endif()
endforeach()

install(TARGETS onnxfit onnxfit_runtime EXPORT onnxfit LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/ DESTINATION include)

install(EXPORT onnxfit NAMESPACE onnxfit:: FILE onnxfit-config.cmake DESTINATION lib/cmake/onnxfit)
write_basic_package_version_file(onnxfit-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/onnxfit-config-version.cmake DESTINATION lib/cmake/onnxfit)
