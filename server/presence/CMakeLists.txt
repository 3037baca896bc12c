embed_script(store.lua kStoreScript)

idlegate_module(presence
  SOURCES broadcast_codec.cc change_queue.cc cluster_directory.cc cluster_store.cc
          local_directory.cc presence.cc
  USES idlegate_events)
target_include_directories(idlegate_presence PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
