// Converts a framer's state from format 1, where three untyped fields served every protocol.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "server/protocol/protocol.h"

namespace idlegate::handoff {

struct Format1Framer {
  uint64_t count = 0;
  uint32_t word = 0;
  std::array<uint8_t, 4> flags{};
};

// Each protocol's ListMembers() says what its tags are. Protocol::Restore() checks the values.
inline SavedState TagFormat1Framing(std::string_view protocol,
                                    const PerSide<Format1Framer>& sides) {
  const Format1Framer& client = sides[Side::kClient];
  const Format1Framer& upstream = sides[Side::kUpstream];
  SavedState saved;
  const auto put_both = [&](uint32_t tag, uint64_t of_client, uint64_t of_upstream) {
    saved.insert({{tag, of_client}, {tag + 1, of_upstream}});
  };
  if (protocol == "line") {
    for (uint32_t i = 0; i < 3; ++i) put_both(1 + 2 * i, client.flags[i], upstream.flags[i]);
  } else if (protocol == "length") {
    put_both(1, client.count, upstream.count);
  } else if (protocol == "mqtt") {
    put_both(1, client.count, upstream.count);
    put_both(3, client.word, upstream.word);
    put_both(5, client.flags[1], upstream.flags[1]);
    saved.insert({{7, client.flags[0]}, {8, upstream.flags[2]}});
  } else if (protocol == "websocket") {
    enum Bit { kUpgraded, kRefusing, kExtended, kFragmented, kText, kSentClose };
    const auto has = [](const Format1Framer& side, Bit bit) { return side.flags[0] >> bit & 1U; };
    const uint64_t stage = has(upstream, kRefusing) != 0 ? 2 : has(client, kUpgraded);
    // Before the upgrade, `count` and `word` held the search for the end of an HTTP head.
    if (stage == 0) return {{10, upstream.word}, {11, client.count + upstream.count}};
    put_both(1, client.count, upstream.count);
    put_both(3, has(client, kFragmented), has(upstream, kFragmented));
    put_both(5, has(client, kSentClose), has(upstream, kSentClose));
    saved.insert({{7, stage},
                  {8, has(client, kExtended)},
                  {12, upstream.flags[2]},
                  {13, client.word},
                  {14, has(client, kText)},
                  {15, client.flags[1]}});
  }
  return saved;
}

}  // namespace idlegate::handoff
