// A pipe whose reader the test plays.
#pragma once

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <stdexcept>
#include <string>
#include <thread>

#include "server/net/unique_fd.h"

namespace idlegate {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("pipe2");
    reader = UniqueFd(ends[0]);
    writer = UniqueFd(ends[1]);
  }

  // Whatever comes within a millisecond.
  std::string ReadSome() {
    pollfd readable{.fd = reader.get(), .events = POLLIN};
    if (poll(&readable, 1, 1) != 1) return {};
    std::string bytes(65536, '\0');
    bytes.resize(read(reader.get(), bytes.data(), bytes.size()));
    return bytes;
  }

  [[nodiscard]] bool Full() const {
    pollfd writable{.fd = writer.get(), .events = POLLOUT};
    return poll(&writable, 1, 0) != 1;
  }

  void WaitUntilFull() const {
    while (!Full()) std::this_thread::yield();
  }

  UniqueFd reader;
  UniqueFd writer;
};

}  // namespace idlegate
