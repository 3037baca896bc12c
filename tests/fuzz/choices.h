// Turns a fuzzer's input into settings, a way to split a stream, and the stream.
#pragma once

#include <random>
#include <string>
#include <string_view>

#include "tests/protocol/conversation.h"

namespace idlegate::fuzz {

// The input's first bytes make the choices, and the rest is the stream.
class Choices {
 public:
  explicit Choices(std::string_view input) : rest_(input) {}

  std::string Bytes(size_t most) {
    std::string taken(rest_.substr(0, most));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  size_t Below(size_t limit) { return static_cast<uint8_t>(Bytes(1)[0]) % limit; }
  bool Flag() { return Below(2) == 1; }
  template <typename Enum>
  Enum UpTo(Enum last) {
    return static_cast<Enum>(Below(static_cast<size_t>(last) + 1));
  }
  std::string Rest() { return Bytes(std::string::npos); }

  // Overwrites part of a valid sample, which reaches deep into a parser with no corpus.
  std::string Spoil(std::string sample) {
    const size_t at = Below(sample.size() + 1);
    const size_t removed = Below(256);
    return sample.replace(at, removed, Bytes(Below(256)));
  }

  testing::Splitter Split() {
    return [random = std::minstd_rand(Below(256) + 1), most = Below(16) + 1]() mutable {
      return 1 + random() % most;
    };
  }

 private:
  std::string_view rest_;
};

}  // namespace idlegate::fuzz
