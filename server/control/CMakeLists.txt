idlegate_module(control
  SOURCES broadcast.cc broadcast_frames.cc broadcaster.cc certificate_watch.cc commands.cc
          single_sends.cc transfer.cc worker_pool.cc worker_pool_takeover.cc
          worker_pool_upstreams.cc worker_threads.cc
  USES idlegate_worker)
