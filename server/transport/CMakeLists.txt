idlegate_module(transport
  SOURCES openssl_connection.cc proxy_header.cc socket.cc tls_channel.cc tls_context.cc
          tls_crypto.cc tls_records.cc transport.cc
  USES idlegate_net OpenSSL::SSL)
