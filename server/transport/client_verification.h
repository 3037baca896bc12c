// Verifies clients' certificates, in a full handshake and when a session resumes.
#pragma once

#include <string>
#include <vector>

#include "server/transport/credentials.h"

namespace idlegate::openssl {

// Makes a certificate mandatory, and adds to `expiries`. Returns the authorities and revocation
// lists as they were read: a resumed session skips verification, so its ticket must be bound to
// them.
std::string VerifyClients(SSL_CTX* context, const TlsConfig& config,
                          std::vector<FileExpiry>& expiries);

}  // namespace idlegate::openssl
