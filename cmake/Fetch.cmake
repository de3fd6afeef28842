# Two things come from npm and PyPI, and only when asked. `./dev` and `pip install` ask.
option(ONNXFIT_FETCH "Let npm fetch dagre, and pip a current ONNX Runtime" OFF)

# Lays out the graphs of report.html.
set(dagre_version 3.1.5)
set(dagre_sha256 dc352ee4e09d57d057d1770426dde7a3e5a736cbf6b82dda228e8abf5929df89)
set(report_bundle ${PROJECT_BINARY_DIR}/generated/report)
set(ONNXFIT_DAGRE ${report_bundle}/dagrejs-dagre-${dagre_version}.tgz CACHE FILEPATH "npm's archive of dagre")
set(dagre_licence ${report_bundle}/package/LICENSE)
set(licences ${PROJECT_BINARY_DIR}/licenses)

file(MAKE_DIRECTORY ${report_bundle})
if(ONNXFIT_FETCH AND NOT EXISTS ${ONNXFIT_DAGRE})
  find_program(NPM_PROGRAM npm REQUIRED)
  # npm finds node on the PATH, and the environment may not be activated.
  cmake_path(GET NPM_PROGRAM PARENT_PATH node_folder)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${node_folder}
            ${NPM_PROGRAM} pack @dagrejs/dagre@${dagre_version} --prefer-offline --ignore-scripts --loglevel=error
    WORKING_DIRECTORY ${report_bundle} OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endif()
if(NOT EXISTS ${ONNXFIT_DAGRE})
  message(FATAL_ERROR "onnxfit needs the archive that `npm pack @dagrejs/dagre@${dagre_version}` writes. "
    "Name it with -DONNXFIT_DAGRE=FILE, or let CMake run npm with -DONNXFIT_FETCH=ON.")
endif()
file(SHA256 ${ONNXFIT_DAGRE} found_sha256)
if(NOT found_sha256 STREQUAL dagre_sha256)
  message(FATAL_ERROR "${ONNXFIT_DAGRE} does not have the expected checksum. Delete it, and build again.")
endif()
file(ARCHIVE_EXTRACT INPUT ${ONNXFIT_DAGRE} DESTINATION ${report_bundle}
  PATTERNS package/LICENSE package/dist/dagre.esm.js)
file(COPY ${dagre_licence} DESTINATION ${licences}/dagre)

# The library of ONNX Runtime's own wheel goes beside onnxfit's. Without it, onnxfit loads the system's.
if(NOT ONNXFIT_FETCH)
  return()
endif()
set(ort_version 1.32.0)
if(WIN32)
  set(ort_platform win_amd64)
  set(ort_name onnxruntime.dll)
elseif(APPLE)
  set(ort_platform macosx_14_0_${CMAKE_SYSTEM_PROCESSOR})
  set(ort_name libonnxruntime.1.dylib)
else()
  set(ort_platform manylinux_2_28_${CMAKE_SYSTEM_PROCESSOR})
  set(ort_name libonnxruntime.so.1)
endif()
set(ort_folder ${PROJECT_BINARY_DIR}/onnxruntime-${ort_version})
if(NOT EXISTS ${ort_folder}/onnxruntime)
  find_program(PIP_PYTHON NAMES python3 python REQUIRED)
  # The library is the same for every Python.
  execute_process(
    COMMAND ${PIP_PYTHON} -m pip download --quiet --no-deps --only-binary=:all: --python-version=3.13
            --platform=${ort_platform} --dest=${ort_folder} onnxruntime==${ort_version}
    COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB ort_wheel ${ort_folder}/*.whl)
  file(ARCHIVE_EXTRACT INPUT ${ort_wheel} DESTINATION ${ort_folder})
  file(REMOVE ${ort_wheel})
endif()
set(capi ${ort_folder}/onnxruntime/capi)
file(GLOB ort_library ${capi}/libonnxruntime.* ${capi}/onnxruntime.dll)
set(ort_files ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${ort_name})
configure_file(${ort_library} ${ort_files} COPYONLY)
# Some plugin providers need this one.
file(GLOB ort_bridge ${capi}/*onnxruntime_providers_shared.*)
file(COPY ${ort_bridge} DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
list(APPEND ort_files ${ort_bridge})
file(COPY ${ort_folder}/onnxruntime/LICENSE ${ort_folder}/onnxruntime/ThirdPartyNotices.txt
  DESTINATION ${licences}/onnxruntime)
