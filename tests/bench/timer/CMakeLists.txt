# The peers are linked statically, as our library is, so that no call goes through the PLT.
# libevent comes before libev, which emulates it under the same names.
find_library(LIBEVENT_ARCHIVE libevent_core.a REQUIRED)
find_library(LIBEV_ARCHIVE libev.a REQUIRED)
find_library(LIBUV_ARCHIVE NAMES libuv.a libuv_a.a REQUIRED)

add_executable(timer_bench
  libev.cc libevent.cc libuv.cc main.cc ours.cc plain_multimap.cc workload.cc)
target_link_libraries(timer_bench PRIVATE
  idlegate::timer fmt::fmt ${LIBEVENT_ARCHIVE} ${LIBEV_ARCHIVE} ${LIBUV_ARCHIVE})
set_target_properties(timer_bench PROPERTIES UNITY_BUILD OFF)
# libev's macros access a watcher through its base type.
set_source_files_properties(libev.cc PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)
