pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET GLOBAL protobuf-lite)
find_program(PROTOC protoc REQUIRED)

# Generated while configuring, since clang-tidy needs the header and runs without a build.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS handoff.proto)
execute_process(COMMAND ${PROTOC} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} handoff.proto
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
foreach(file handoff.pb.h handoff.pb.cc)
  # The copy changes only with the content, so that configuring again rebuilds nothing.
  configure_file(${CMAKE_CURRENT_BINARY_DIR}/${file} ${generated}/${file} COPYONLY)
endforeach()

add_library(idlegate_handoff_wire STATIC ${generated}/handoff.pb.cc)
target_include_directories(idlegate_handoff_wire SYSTEM PUBLIC ${generated})
target_link_libraries(idlegate_handoff_wire PUBLIC PkgConfig::protobuf)
target_compile_options(idlegate_handoff_wire PRIVATE -w)
set_target_properties(idlegate_handoff_wire PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

idlegate_module(handoff
  SOURCES event_forwarder.cc event_mapping.cc format_1.cc handover.cc mapping.cc
          message_channel.cc message_mapping.cc message_socket.cc messages.cc old_processes.cc
          session_mapping.cc takeover.cc unix_socket.cc
          upstream_mapping.cc
  USES idlegate_handoff_wire idlegate_hub idlegate_control spdlog::spdlog)
