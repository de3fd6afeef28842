# The examples see only the public headers, as a user's program does.
add_executable(replaced_stage examples/replaced_stage/main.cpp)
target_link_libraries(replaced_stage PRIVATE onnxfit)

add_executable(pipeline_bench EXCLUDE_FROM_ALL bench/pipeline.cpp)
target_link_libraries(pipeline_bench PRIVATE onnxfit_internal)
