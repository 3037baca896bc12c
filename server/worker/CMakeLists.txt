idlegate_module(worker
  SOURCES acceptor.cc bindings.cc client_limits.cc connection_backends.cc connection_driver.cc connection_host.cc
          connection_reader.cc connection_router.cc connection_table.cc memory_budget.cc
          observer_link.cc overdraft.cc overload_watch.cc redial_queue.cc sender_queue.cc worker.cc
  USES idlegate_routing)
