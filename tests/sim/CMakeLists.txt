add_library(sim_rig STATIC fake_kernel.cc fake_socket.cc rig.cc)
target_link_libraries(sim_rig PUBLIC idlegate_control)

add_library(sim_seeds STATIC
  backends.cc control_loop.cc deadline_check.cc dialect.cc memory_check.cc peer.cc
  presence_check.cc record.cc script.cc simulation.cc situations.cc stream_check.cc
  verdict_check.cc visits.cc witness.cc ../protocol/conversation.cc)
target_link_libraries(sim_seeds PUBLIC sim_rig idlegate_hub)

idlegate_test(sim LONG_RUNNING
  SOURCES broadcast_test.cc bytes_test.cc deploy_peers.cc deploys_test.cc
          load_test.cc pauses_test.cc seeds_test.cc
          senders_test.cc shared_queue_test.cc slab_test.cc table_test.cc
          upstream_pool_test.cc verdicts_test.cc
  USES sim_rig sim_seeds)
