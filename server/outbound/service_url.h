// The parts of a hook's or Redis's URL.
#pragma once

#include <string>

namespace idlegate {

struct ServiceUrl {
  // Takes http, https, redis and rediss. A password may hold a bare @. Throws std::runtime_error,
  // whose message quotes nothing of `text`.
  static ServiceUrl Parse(std::string text);

  std::string text;  // As libcurl takes it.
  bool tls = false;
  std::string host;  // An IPv6 address is in brackets.
  std::string port;
  std::string user;      // Decoded.
  std::string password;  // Decoded.
  std::string path;
};

}  // namespace idlegate
