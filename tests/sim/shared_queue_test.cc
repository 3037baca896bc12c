#include "server/net/shared_queue.h"

#include <doctest/doctest.h>

#include <array>
#include <random>

namespace idlegate {
namespace {

TEST_CASE("a queue of shared and own bytes reads as one string, and frees what was taken") {
  std::minstd_rand random(1);
  std::atomic<int64_t> account = 0;
  SharedQueue queue;
  std::string model;
  for (int step = 0; step < 20'000; ++step) {
    SharedQueue more;
    for (size_t pieces = random() % 3; pieces != 0; --pieces) {
      std::string bytes(random() % 24, '\0');
      for (char& byte : bytes) byte = static_cast<char>(random());
      model += bytes;
      const auto shared = std::make_shared<SharedBytes>(bytes);
      shared->ChargeTo(account);
      random() % 2 == 0 ? more.Append(shared) : more.Append(bytes);
    }
    queue.Append(more);
    REQUIRE(more.empty());
    std::string copy;
    size_t shared_memory = 0;
    for (const auto& [bytes, shared] : queue.Runs()) {
      copy += bytes;
      if (shared) shared_memory += shared->memory();
    }
    REQUIRE(copy == model);
    REQUIRE(static_cast<size_t>(account) == shared_memory);
    if (queue.empty()) continue;

    std::array<char, 16> scratch{};
    const std::string_view front = queue.Front(scratch);
    REQUIRE(front.size() >= std::min(model.size(), scratch.size()));
    REQUIRE(model.starts_with(front));
    const size_t taken = std::min<size_t>(random() % 28, model.size());
    queue.Take(taken);
    model.erase(0, taken);
  }
}

}  // namespace
}  // namespace idlegate
