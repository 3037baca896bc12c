idlegate_module(transport
  SOURCES certificate_choice.cc client_verification.cc credentials.cc openssl_connection.cc
          proxy_header.cc socket.cc ticket_keys.cc tls_channel.cc tls_context.cc tls_crypto.cc
          tls_files.cc tls_records.cc transport.cc
  USES idlegate_net OpenSSL::SSL)
