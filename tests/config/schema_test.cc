// The schema that editors read is the one that the table of keys gives.
#include <fstream>
#include <iterator>

#include "tests/config/helpers.h"

namespace idlegate {
namespace {

TEST_CASE("the committed schema is up to date") {
  std::ifstream file(SOURCE_DIR "/config/idlegate.schema.json");
  const bool is_current =
      std::string(std::istreambuf_iterator(file), {}) == ConfigSchema(Protocols());
  CHECK_MESSAGE(is_current, "run ./dev schema");
}

}  // namespace
}  // namespace idlegate
