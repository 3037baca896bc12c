idlegate_module(net
  SOURCES address.cc background.cc event_loop.cc linux_kernel.cc listen.cc shared_queue.cc
  USES idlegate::timer idlegate_config Threads::Threads)
idlegate_module(tls SOURCES tls_channel.cc tls_context.cc USES idlegate_net OpenSSL::SSL)
# Asio brings the C library's TCP header, which clashes with the kernel's fuller one.
set_source_files_properties(address.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
