#include <doctest/doctest.h>
#include <sys/stat.h>

#include "server/handoff/message_socket.h"
#include "tests/handoff/socket_pair.h"

namespace idlegate::handoff {
namespace {

ino_t InodeOf(int fd) {
  struct stat file{};
  return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

TEST_CASE("more bytes and descriptors than one call carries arrive whole and in order") {
  auto [near, far] = SocketPair();
  MessageSocket sender(std::move(near));
  MessageSocket receiver(std::move(far));
  const auto [even, odd] = SocketPair();
  const std::array<int, 2> sources{even.get(), odd.get()};
  Offer offer{.ticket_keys = {SecretBytes(3'000'000, 'k')}};
  for (size_t i = 0; i < 600; ++i) offer.listeners.push_back({.fd = sources[i % 2]});

  sender.Send(Decline{std::string(1'000'000, 'a')});
  sender.Send(std::move(offer));
  sender.Send(Offer{.handoff_fd = sources[1]});
  std::vector<Message> received;
  for (int turn = 0; turn < 10'000 && received.size() < 3; ++turn) {
    sender.Flush();
    if (auto message = receiver.Receive()) received.push_back(std::move(*message));
  }

  REQUIRE(received.size() == 3);
  const auto& large = std::get<Offer>(received[1]);
  CHECK(large.ticket_keys.current.size() == 3'000'000);
  REQUIRE(large.listeners.size() == 600);
  for (size_t i = 0; i < 600; ++i) CHECK(InodeOf(large.listeners[i].fd) == InodeOf(sources[i % 2]));
  CHECK(InodeOf(std::get<Offer>(received[2]).handoff_fd) == InodeOf(sources[1]));
}

TEST_CASE("a peer that has stopped listening cannot be sent a commit, but is still heard out") {
  auto [near, far] = SocketPair();
  MessageSocket old_end(std::move(near));
  MessageSocket new_end(std::move(far));
  new_end.Send(Holding{});
  shutdown(new_end.fd(), SHUT_RD);

  old_end.Send(Commit{});
  CHECK(old_end.broken());
  CHECK(std::holds_alternative<Holding>(old_end.Receive().value()));
  CHECK_THROWS_WITH(old_end.Receive(), "the other process hung up");
}

}  // namespace
}  // namespace idlegate::handoff
