// A protocol's state on its way to another process.
#include "tests/protocol/any_split.h"
#include "tests/protocol/random_streams.h"

namespace idlegate::testing {
namespace {

std::optional<ProtocolState> Restored(const ProtocolDescription* kind, const SavedState& saved) {
  return Conversation({.protocol = kind}).protocol->Restore(saved);
}

TEST_CASE("saved state: saving and restoring at every byte changes no result") {
  const auto one_byte = [] { return 1; };
  for (unsigned seed = 1; seed <= 200; ++seed) {
    CAPTURE(seed);
    for (const RandomCase& it : RandomStreams(seed).OneOfEach()) {
      Conversation kept(it.config);
      Conversation moved = kept;
      moved.restores_each_read = true;
      REQUIRE(moved.Run(it.streams, one_byte) == kept.Run(it.streams, one_byte));
    }
  }
}

TEST_CASE("saved state: a new session saves nothing") {
  for (const RandomCase& it : RandomStreams(1).OneOfEach()) {
    const Conversation talk(it.config);
    CHECK(talk.protocol->Save(talk.state).empty());
  }
}

TEST_CASE("saved state: a tag from a later release is ignored") {
  const Conversation talk({.protocol = FindProtocol("length")});
  const auto state = talk.protocol->Restore({{2, 7}, {99, UINT64_MAX}});
  REQUIRE(state);
  CHECK(talk.protocol->Save(*state) == SavedState{{2, 7}});
}

TEST_CASE("saved state: a value that the framer cannot use is refused") {
  const auto largest_is = [](const ProtocolDescription* kind, uint32_t tag, uint64_t max,
                             SavedState rest = {}) {
    rest[tag] = max;
    const bool restored = Restored(kind, rest).has_value();
    ++rest[tag];
    return restored && !Restored(kind, rest);
  };
  CHECK(largest_is(FindProtocol("line"), 1, 1));
  CHECK(largest_is(FindProtocol("line"), 3, 1, {{1, 1}}));  // Two bytes would be the whole of CRLF.
  CHECK(largest_is(FindProtocol("line"), 6, 2));
  CHECK(largest_is(FindProtocol("length"), 1, INT64_MAX));
  CHECK(largest_is(FindProtocol("mqtt"), 2, 268'435'455));
  CHECK(largest_is(FindProtocol("mqtt"), 3, 65'535));
  CHECK(largest_is(FindProtocol("mqtt"), 5, 2));
  CHECK(largest_is(FindProtocol("mqtt"), 7, 5));
  CHECK(largest_is(FindProtocol("websocket"), 7, 2));
  CHECK(largest_is(FindProtocol("websocket"), 10, 32'768));
  CHECK(largest_is(FindProtocol("websocket"), 12, 8));
  CHECK(largest_is(FindProtocol("websocket"), 15, 8));

  CHECK_FALSE(Restored(FindProtocol("line"), {{3, 1}}));  // Part of a delimiter, but of no line.
  CHECK_FALSE(Restored(FindProtocol("mqtt"), {{7, 2}}));  // There is no such version.
  CHECK_FALSE(Restored(FindProtocol("websocket"),
                       {{7, 2}, {12, 1}}));  // A body goes on, with no bytes left.
}

TEST_CASE("saved state: an offset beyond the bytes that came with it reads none of them") {
  Conversation talk(WebSocketRelay());
  talk.state = *talk.protocol->Restore({{10, 500}});
  CHECK(talk.protocol->ReadAnswer(talk.state, "HTTP").status == Opening::Status::kNeedMore);
}

}  // namespace
}  // namespace idlegate::testing
