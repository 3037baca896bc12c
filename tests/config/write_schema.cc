// Prints the schema that the table of keys gives, for `./dev schema`.
#include <cstdio>

#include "config/load.h"
#include "server/protocol/protocols.h"

int main() { return std::fputs(idlegate::ConfigSchema(idlegate::Protocols()).c_str(), stdout) < 0; }
