# Under `pip install`, takes the compiler and the libraries from the conda environment whose Python
# runs pip, whether or not it is activated.
if(EXISTS "${Python_ROOT_DIR}/conda-meta")
  list(PREPEND CMAKE_PREFIX_PATH "${Python_ROOT_DIR}")
  if(EXISTS "${Python_ROOT_DIR}/bin/c++")
    set(CMAKE_CXX_COMPILER "${Python_ROOT_DIR}/bin/c++" CACHE FILEPATH "The C++ compiler")
  endif()
endif()
