idlegate_test(transport
  SOURCES forged_records_test.cc openssl_peer.cc openssl_peer_test.cc published_records_test.cc
  USES idlegate_transport)
