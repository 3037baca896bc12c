idlegate_module(worker
  SOURCES acceptor.cc channel.cc connection_host.cc connection_table.cc dialer.cc heap.cc intake.cc
          overdraft.cc pressure.cc pump.cc sender_queue.cc worker.cc
  USES idlegate_routing)
