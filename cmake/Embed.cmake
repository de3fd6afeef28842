# The files behind src/base/embedded.hpp. The build runs this file again as a script.
if(CMAKE_SCRIPT_MODE_FILE)
  set(rows "")
  foreach(path IN LISTS FILES)
    if(path MATCHES "^generated/")
      file(READ ${BUILD}/${path} text)
    else()
      file(READ ${ROOT}/${path} text)
    endif()
    string(APPEND rows "{\"${path}\", R\"embedded(${text})embedded\"sv},\n")
  endforeach()
  file(WRITE ${OUTPUT} "#include <initializer_list>
#include \"base/embedded.hpp\"
namespace onnxfit {
using namespace std::literals;
const std::initializer_list<EmbeddedFile> files = {
${rows}};
std::span<const EmbeddedFile> embedded_files() { return files; }
}
")
  return()
endif()

file(GLOB embedded CONFIGURE_DEPENDS LIST_DIRECTORIES false RELATIVE ${PROJECT_SOURCE_DIR}
  python/onnxfit_runners.py targets/*.toml src/*/assets/* src/*/*/assets/*)
set(generated generated/report/package/LICENSE generated/report/page.css generated/report/page.js)
list(TRANSFORM generated PREPEND ${PROJECT_BINARY_DIR}/ OUTPUT_VARIABLE generated_paths)
set(embedded_source ${PROJECT_BINARY_DIR}/generated/embedded.cpp)
add_custom_command(
  OUTPUT ${embedded_source}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${generated};${embedded}" -DROOT=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
          -DOUTPUT=${embedded_source} -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${embedded} ${generated_paths} ${CMAKE_CURRENT_LIST_FILE}
  VERBATIM)
target_sources(onnxfit PRIVATE ${embedded_source})
