# Bundles the script and the style of report.html, with dagre for graph layout, into ${report_bundle}.
set(dagre_version 3.1.5)
set(dagre_sha256 dc352ee4e09d57d057d1770426dde7a3e5a736cbf6b82dda228e8abf5929df89)

set(report_bundle ${PROJECT_BINARY_DIR}/generated/report)
set(dagre_archive ${report_bundle}/dagrejs-dagre-${dagre_version}.tgz)
set(dagre_licence ${report_bundle}/package/LICENSE)

if(NOT EXISTS ${dagre_archive})
  file(MAKE_DIRECTORY ${report_bundle})
  # npm finds node on the PATH, and the environment may not be activated.
  cmake_path(GET NPM_PROGRAM PARENT_PATH node_folder)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${node_folder}
            ${NPM_PROGRAM} pack @dagrejs/dagre@${dagre_version} --prefer-offline --ignore-scripts --loglevel=error
    WORKING_DIRECTORY ${report_bundle} OUTPUT_QUIET RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "npm could not fetch dagre ${dagre_version}. Without a network, put it at ${dagre_archive}.")
  endif()
endif()
file(SHA256 ${dagre_archive} found_sha256)
if(NOT found_sha256 STREQUAL dagre_sha256)
  message(FATAL_ERROR "${dagre_archive} does not have the expected checksum. Delete it, and build again.")
endif()
file(ARCHIVE_EXTRACT INPUT ${dagre_archive} DESTINATION ${report_bundle}
  PATTERNS package/LICENSE package/dist/dagre.esm.js)

set(page_folder ${PROJECT_SOURCE_DIR}/src/report/assets)
file(GLOB page_sources CONFIGURE_DEPENDS ${page_folder}/scripts/*.js ${page_folder}/styles/*.css)
add_custom_command(
  OUTPUT ${report_bundle}/page.js ${report_bundle}/page.css
  COMMAND ${ESBUILD_PROGRAM} ${page_folder}/scripts/page.js ${page_folder}/styles/page.css --bundle --minify
          --entry-names=[name] --outdir=. --alias:dagre=./package/dist/dagre.esm.js --legal-comments=none
          --target=es2022 --log-level=error
  WORKING_DIRECTORY ${report_bundle}
  DEPENDS ${page_sources} ${dagre_archive}
  VERBATIM)
