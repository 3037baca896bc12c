idlegate_module(net
  SOURCES address.cc event_loop.cc linux_kernel.cc listen.cc
  USES idlegate::timer Threads::Threads)
