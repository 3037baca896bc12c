// The entry point that every doctest program shares.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "server/net/assert.h"

int main(int argc, char** argv) {
  idlegate::asserts_on = true;
  return doctest::Context(argc, argv).run();
}
