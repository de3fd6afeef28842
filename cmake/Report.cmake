# Bundles the script and the style of report.html, with dagre for graph layout, into ${report_bundle}.
set(page_folder ${PROJECT_SOURCE_DIR}/src/report/assets)
file(GLOB page_sources CONFIGURE_DEPENDS ${page_folder}/scripts/*.js ${page_folder}/styles/*.css)
add_custom_command(
  OUTPUT ${report_bundle}/page.js ${report_bundle}/page.css
  COMMAND ${ESBUILD_PROGRAM} ${page_folder}/scripts/page.js ${page_folder}/styles/page.css --bundle --minify
          --entry-names=[name] --outdir=. --alias:dagre=./package/dist/dagre.esm.js --legal-comments=none
          --target=es2022 --log-level=error
  WORKING_DIRECTORY ${report_bundle}
  DEPENDS ${page_sources} ${ONNXFIT_DAGRE}
  VERBATIM)
