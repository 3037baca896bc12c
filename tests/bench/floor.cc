// The least that an epoll server can do for a heartbeat: one read and one write.
// At SIGUSR1 it writes 100 bytes to every client, which is the least for a broadcast.
// Usage: bench_floor PORT GATHER_MICROSECONDS

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

void Watch(int epoll, int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

void AcceptAll(int epoll, int listener, std::vector<int>& clients) {
  for (int fd = 0; (fd = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
    Watch(epoll, fd);
    clients.push_back(fd);
  }
}

void Echo(int fd, std::vector<int>& clients) {
  std::array<char, 4096> buffer;
  const ssize_t size = recv(fd, buffer.data(), buffer.size(), 0);
  if (size > 0) {
    send(fd, buffer.data(), size, MSG_NOSIGNAL);
  } else if (size == 0 || errno != EAGAIN) {
    close(fd);
    std::erase(clients, fd);
  }
}

int OpenBroadcastSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signalfd(-1, &signals, 0);
}

void Broadcast(int signals, const std::vector<int>& clients) {
  signalfd_siginfo taken;
  if (read(signals, &taken, sizeof taken) < 0) return;
  const std::string message(100, 'x');
  for (const int fd : clients) send(fd, message.data(), message.size(), MSG_NOSIGNAL);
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
  const int signals = OpenBroadcastSignal();
  Watch(epoll, signals);
  std::vector<int> clients;

  std::array<epoll_event, 1024> events;
  while (true) {
    const int count = epoll_wait(epoll, events.data(), events.size(), -1);
    if (count < 0) continue;
    for (const epoll_event& event : std::span(events).first(count)) {
      if (event.data.fd == listener) {
        AcceptAll(epoll, listener, clients);
      } else if (event.data.fd == signals) {
        Broadcast(signals, clients);
      } else {
        Echo(event.data.fd, clients);
      }
    }
    std::this_thread::sleep_for(gather);
  }
}
