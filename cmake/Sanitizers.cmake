# See tools/sanitize.sh. The plug-in stays as it is, because sanitizers change the layout of protobuf's classes.
set(ONNXFIT_SANITIZE "" CACHE STRING "The value of -fsanitize: address,undefined or thread")

# Instruments a library and all that links to it.
function(instrument library sanitizers)
  target_compile_options(${library} PUBLIC -fsanitize=${sanitizers} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(${library} PUBLIC -fsanitize=${sanitizers})
  # Reading these takes much of an unoptimised build's time.
  target_precompile_headers(${library} PRIVATE
    <algorithm> <cmath> <functional> <map> <memory> <optional> <set> <span> <string> <unordered_map> <unordered_set>
    <variant> <vector> <fmt/format.h>)
endfunction()

if(ONNXFIT_SANITIZE)
  target_compile_options(onnxfit PUBLIC -O0)
  instrument(onnxfit ${ONNXFIT_SANITIZE})
endif()
