// Runs a case with its stream whole, cut in two at every offset, byte by byte, and at random.
#pragma once

#include <doctest/doctest.h>

#include <random>

#include "tests/protocol/conversation.h"

template <>
struct doctest::StringMaker<idlegate::testing::Transcript> {
  static String convert(const idlegate::testing::Transcript& transcript) {
    std::string text;
    for (const std::string& entry : transcript) {
      text += '[';
      for (const char byte : entry.substr(0, 80)) {
        const bool plain = byte >= ' ' && byte <= '~';
        text += plain ? std::string(1, byte) : '<' + std::to_string(byte & 0xFF) + '>';
      }
      text += ']';
    }
    return text.c_str();
  }
};

namespace idlegate::testing {

inline std::vector<Splitter> Splits(size_t size) {
  constexpr size_t kEveryOffsetUpTo = 300;
  std::vector<Splitter> splits;
  for (size_t cut = 1; cut < std::min(size, kEveryOffsetUpTo); ++cut) {
    splits.emplace_back([next = cut]() mutable { return std::exchange(next, InOneRead()); });
  }
  if (size < 10 * kEveryOffsetUpTo) splits.emplace_back([] { return 1; });
  for (unsigned seed = 1; seed <= 4; ++seed) {
    splits.emplace_back([random = std::minstd_rand(seed), most = 4 + size / 8]() mutable {
      return 1 + random() % most;
    });
  }
  return splits;
}

// Returns what the whole stream gives, and leaves `conversation` after it.
inline Transcript Read(Conversation& conversation, Side from, std::string_view stream) {
  const Conversation before = conversation;
  Transcript whole = conversation.Read(from, stream);
  for (const Splitter& split : Splits(stream.size())) {
    REQUIRE(Conversation(before).Read(from, stream, split) == whole);
  }
  return whole;
}

inline Transcript FromClient(const ListenerConfig& config, std::string_view stream) {
  Conversation conversation(config);
  return Read(conversation, Side::kClient, stream);
}

// Likewise for the opening exchange.
inline Opening Open(Conversation& conversation, Side from, std::string_view stream) {
  const auto run = [&](Conversation& it, const Splitter& split) {
    std::string_view rest = stream;
    return from == Side::kClient ? it.Greet(rest, split) : it.Answer(rest, split);
  };
  const Conversation before = conversation;
  Opening whole = run(conversation, InOneRead);
  for (const Splitter& split : Splits(stream.size())) {
    Conversation again = before;
    const Opening other = run(again, split);
    REQUIRE((other.status == whole.status && other.size == whole.size &&
             other.identity == whole.identity && other.to_client == whole.to_client &&
             other.to_upstream == whole.to_upstream && again.passed == conversation.passed));
  }
  return whole;
}

inline Opening Greet(const ListenerConfig& config, std::string_view stream) {
  Conversation conversation(config);
  return Open(conversation, Side::kClient, stream);
}

}  // namespace idlegate::testing
