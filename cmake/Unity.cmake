# Files of one folder are compiled in batches, so that the templates which they share are optimised once. That halves
# a cold build. In return, names in anonymous namespaces must differ within a folder.
option(ONNXFIT_UNITY "Compile files in batches" ON)
set(files_per_batch 14)

# The batches' objects are named after `label`.
function(compile_in_batches target label)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONNXFIT_UNITY} UNITY_BUILD_MODE GROUP)
  # The system's headers define macros for ordinary names.
  list(FILTER ARGN EXCLUDE REGEX /src/platform/)
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${label}_${folder} folder)
    list(APPEND ${folder} ${source})
    list(LENGTH ${folder} count)
    math(EXPR batch "(${count} - 1) / ${files_per_batch}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()
