add_executable(bench_load load/backend.cc load/client.cc load/generator.cc load/link.cc
               load/main.cc load/poller.cc load/script.cc)
target_include_directories(bench_load PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_load PRIVATE OpenSSL::SSL)

add_executable(bench_floor floor.cc)

# Everything that run.py starts.
add_custom_target(benchmarks)
add_dependencies(benchmarks idlegate bench_load bench_floor)

add_executable(million_bench million.cc)
target_link_libraries(million_bench PRIVATE sim_rig)
add_dependencies(benchmarks million_bench)

add_subdirectory(timer)
add_dependencies(benchmarks timer_bench)
