# zig's Clang, which has the headers and libraries of other systems. `./dev cross` puts zig on the PATH.
set(CMAKE_C_COMPILER zig cc -target ${zig_target})
set(CMAKE_CXX_COMPILER zig c++ -target ${zig_target})
foreach(language C CXX)
  # zig turns both on by itself.
  set(CMAKE_${language}_FLAGS_INIT "-g0 -fno-sanitize=undefined")
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>" "zig ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_LINKER_DEPFILE_SUPPORTED OFF)
endforeach()
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
