# The timer library. It needs the standard library and Linux, and nothing from the server.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_library(idlegate_timer STATIC
  src/buckets.cc
  src/descriptor.cc
  src/handle.cc
  src/multimap_queue.cc
  src/task_queue.cc)
add_library(idlegate::timer ALIAS idlegate_timer)
set_target_properties(idlegate_timer PROPERTIES EXPORT_NAME timer POSITION_INDEPENDENT_CODE ON)
target_compile_features(idlegate_timer PUBLIC cxx_std_20)
target_include_directories(idlegate_timer PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(idlegate_timer PUBLIC Threads::Threads)
