idlegate_module(handoff
  SOURCES archive.cc handover.cc lineage.cc link_fields.cc listener_fields.cc message_channel.cc
          message_socket.cc messages.cc predecessor.cc remote_directory.cc session_fields.cc
          successor.cc takeover.cc unix_socket.cc
  USES idlegate_hub idlegate_control spdlog::spdlog)
