# A separate project, which tests/driver/test_packages.py builds against the installed library.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(onnxfit 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE onnxfit::onnxfit)

add_executable(runner runner.cpp)
target_link_libraries(runner PRIVATE onnxfit::onnxfit_runtime)
