idlegate_module(worker
  SOURCES acceptor.cc address_shares.cc broadcast.cc broadcast_frames.cc broadcaster.cc channel.cc
          commands.cc connection_host.cc connection_table.cc crew.cc dialer.cc fleet.cc
          fleet_transfer.cc gate.cc heap.cc intake.cc listener_set.cc log_limiter.cc overdraft.cc
          pressure.cc pump.cc resolver.cc sender_queue.cc session_directory.cc single_sends.cc
          stats.cc transfer.cc upstream_pool.cc worker.cc
  USES idlegate_session idlegate_net idlegate_tls idlegate_config spdlog::spdlog)
