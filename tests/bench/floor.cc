// The least that an epoll server can do for a heartbeat: one read and one write.
// Usage: bench_floor PORT GATHER_MICROSECONDS

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <thread>

namespace {

void Watch(int epoll, int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

void AcceptAll(int epoll, int listener) {
  for (int fd = 0; (fd = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
    Watch(epoll, fd);
  }
}

void Echo(int fd) {
  std::array<char, 4096> buffer;
  const ssize_t size = recv(fd, buffer.data(), buffer.size(), 0);
  if (size > 0) {
    send(fd, buffer.data(), size, MSG_NOSIGNAL);
  } else if (size == 0 || errno != EAGAIN) {
    close(fd);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: bench_floor PORT GATHER_MICROSECONDS\n", stderr);
    return 2;
  }
  const std::chrono::microseconds gather(std::atoi(argv[2]));
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<uint16_t>(std::atoi(argv[1]))),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const int on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    std::perror("listen");
    return 1;
  }
  const int epoll = epoll_create1(0);
  Watch(epoll, listener);

  std::array<epoll_event, 1024> events;
  while (true) {
    const int count = epoll_wait(epoll, events.data(), events.size(), -1);
    if (count < 0) continue;
    for (const epoll_event& event : std::span(events).first(count)) {
      if (event.data.fd == listener) {
        AcceptAll(epoll, listener);
      } else {
        Echo(event.data.fd);
      }
    }
    std::this_thread::sleep_for(gather);
  }
}
