idlegate_module(transport
  SOURCES proxy_header.cc socket.cc tls_channel.cc tls_context.cc transport.cc
  USES idlegate_net OpenSSL::SSL)
