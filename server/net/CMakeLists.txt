idlegate_module(net
  SOURCES address.cc background.cc event_loop.cc linux_kernel.cc listen.cc log_limiter.cc
          shared_queue.cc slab.cc
  USES idlegate::timer idlegate_config spdlog::spdlog Threads::Threads)
# Asio brings the C library's TCP header, which clashes with the kernel's fuller one.
set_source_files_properties(address.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
