add_library(sim_rig STATIC fake_kernel.cc fake_socket.cc rig.cc)
target_link_libraries(sim_rig PUBLIC idlegate_worker)

idlegate_test(sim LONG_RUNNING
  SOURCES bytes_test.cc dialect.cc load_test.cc pauses_test.cc peer.cc script.cc seeds_test.cc simulation.cc
          table_test.cc upstream_pool_test.cc verdicts_test.cc witness.cc
  USES sim_rig)
