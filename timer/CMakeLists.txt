# The timer library. It needs the standard library and Linux, and nothing from the server.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_library(idlegate_timer STATIC
  src/buckets.cc
  src/descriptor.cc
  src/handle.cc
  src/heap_queue.cc
  src/multimap_queue.cc
  src/skip_list_queue.cc
  src/split_timer.cc
  src/task_queue.cc
  src/timer_thread.cc
  src/triggers.cc
  src/wheel_queue.cc)
add_library(idlegate::timer ALIAS idlegate_timer)
set_target_properties(idlegate_timer PROPERTIES EXPORT_NAME timer POSITION_INDEPENDENT_CODE ON)
target_compile_features(idlegate_timer PUBLIC cxx_std_20)
target_include_directories(idlegate_timer PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(idlegate_timer PUBLIC Threads::Threads)

# A project that embeds the library links it in, and has no use for it in its own install.
if(PROJECT_IS_TOP_LEVEL)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/idlegate)
  write_basic_package_version_file(idlegate-config-version.cmake COMPATIBILITY SameMajorVersion)
  install(TARGETS idlegate_timer EXPORT idlegate-targets ARCHIVE COMPONENT timer)
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT timer)
  install(EXPORT idlegate-targets NAMESPACE idlegate:: DESTINATION ${package_dir} COMPONENT timer)
  install(FILES idlegate-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/idlegate-config-version.cmake
          DESTINATION ${package_dir} COMPONENT timer)
endif()
