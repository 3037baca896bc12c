// Usage: mbedtls_client PORT CA SUITE. Sends each line of its input to 127.0.0.1 over TLS 1.2, and
// prints the echo. Debian packages none of the programs of Mbed TLS.
#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int Check(int result) {
  if (result >= 0) return result;
  fprintf(stderr, "Mbed TLS error -0x%x\n", -result);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  mbedtls_entropy_context entropy;
  mbedtls_ctr_drbg_context random;
  mbedtls_x509_crt authority;
  mbedtls_ssl_config config;
  mbedtls_ssl_context tls;
  mbedtls_net_context socket;
  mbedtls_entropy_init(&entropy);
  mbedtls_ctr_drbg_init(&random);
  mbedtls_x509_crt_init(&authority);
  mbedtls_ssl_config_init(&config);
  mbedtls_ssl_init(&tls);
  mbedtls_net_init(&socket);

  const int suites[] = {mbedtls_ssl_get_ciphersuite_id(argv[3]), 0};
  Check(mbedtls_ctr_drbg_seed(&random, mbedtls_entropy_func, &entropy, NULL, 0));
  Check(mbedtls_x509_crt_parse_file(&authority, argv[2]));
  Check(mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT));
  mbedtls_ssl_conf_rng(&config, mbedtls_ctr_drbg_random, &random);
  mbedtls_ssl_conf_ca_chain(&config, &authority, NULL);
  mbedtls_ssl_conf_ciphersuites(&config, suites);
#if MBEDTLS_VERSION_MAJOR >= 3
  mbedtls_ssl_conf_max_tls_version(&config, MBEDTLS_SSL_VERSION_TLS1_2);
#endif
  Check(mbedtls_ssl_setup(&tls, &config));
  Check(mbedtls_ssl_set_hostname(&tls, "localhost"));
  Check(mbedtls_net_connect(&socket, "127.0.0.1", argv[1], MBEDTLS_NET_PROTO_TCP));
  mbedtls_ssl_set_bio(&tls, &socket, mbedtls_net_send, mbedtls_net_recv, NULL);
  Check(mbedtls_ssl_handshake(&tls));

  static unsigned char line[65536];
  while (fgets((char*)line, sizeof line, stdin)) {
    const size_t size = strlen((char*)line);
    for (size_t sent = 0; sent < size;) {
      sent += Check(mbedtls_ssl_write(&tls, line + sent, size - sent));
    }
    for (size_t echoed = 0; echoed < size;) {
      const int more = Check(mbedtls_ssl_read(&tls, line, sizeof line));
      if (more == 0) return 1;
      echoed += fwrite(line, 1, more, stdout);
    }
  }
  Check(mbedtls_ssl_close_notify(&tls));
  return 0;
}
