// Chooses the certificate that a client is shown, by the name that it asks for.
#pragma once

#include <vector>

#include "server/transport/credentials.h"

namespace idlegate::openssl {

// The first of `pairs` is for a client that asks for no name, or for one that none has.
void PresentByName(SSL_CTX* context, std::vector<KeyPair> pairs);

}  // namespace idlegate::openssl
