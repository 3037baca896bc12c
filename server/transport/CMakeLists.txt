idlegate_module(transport SOURCES tls_channel.cc tls_context.cc USES idlegate_net OpenSSL::SSL)
