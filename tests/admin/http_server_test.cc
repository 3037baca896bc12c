// The HTTP server on real sockets, with its timer moved forward by hand.
#include "server/admin/http_server.h"

#include <doctest/doctest.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <deque>

#include "server/net/listen.h"

namespace idlegate::admin {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kGet = "GET /now HTTP/1.1\r\nHost: h\r\n\r\n";
constexpr std::string_view kGetLater = "GET /later HTTP/1.1\r\nHost: h\r\n\r\n";

struct Caller {
  void Send(std::string_view text) const { send(fd.get(), text.data(), text.size(), MSG_NOSIGNAL); }

  void Poll() {
    std::array<char, 4096> bytes{};
    const ssize_t size = recv(fd.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (size > 0) received.append(bytes.data(), size);
    closed |= size == 0 || (size < 0 && errno != EAGAIN);
  }

  [[nodiscard]] bool Got(std::string_view text) const { return received.find(text) != text.npos; }

  UniqueFd fd;
  std::string received;
  bool closed = false;
};

// Answers /now at once, and keeps every other request waiting.
class Site : public HttpHandler {
 public:
  Site() { server->StartAccepting(); }
  virtual ~Site() = default;

  std::optional<HttpResponse> Screen(const HttpRequest&) override { return std::nullopt; }
  void Handle(const HttpRequest& request, const Respond& respond) override {
    if (request.path == "/now") return respond({.body = "at once"});
    waiting.push_back(respond);
  }

  Caller& Dial(std::string_view text = "") {
    Caller& caller = callers.emplace_back();
    caller.fd = UniqueFd(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_storage address;
    const unsigned size = BoundAddress(listener.get()).ToSockaddr(address);
    REQUIRE(connect(caller.fd.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
    caller.Send(text);
    return caller;
  }

  void Step() {
    loop.Post([] {});
    loop.Turn();
    for (Caller& caller : callers) caller.Poll();
  }

  void RunUntil(const std::function<bool()>& condition) {
    const TimePoint limit = loop.Now() + 8s;  // Before any of the server's own deadlines.
    while (!condition()) {
      if (loop.Now() > limit) FAIL("it never happened");
      Step();
    }
  }

  // The timer rounds its deadlines up to a millisecond.
  void JumpTo(TimePoint when) {
    loop.timer().HandleTimeout(when + 1ms);
    Step();
  }

  EventLoop loop;
  UniqueFd listener = Listen({"127.0.0.1", 0});
  std::optional<HttpServer> server{std::in_place, loop, listener.get(), *this};
  std::deque<Caller> callers;
  std::vector<Respond> waiting;
};

TEST_CASE_FIXTURE(Site, "a request has ten seconds, however it drips") {
  const TimePoint before = loop.Now();
  Dial();
  Dial("GET /now HTTP/1.1\r\nX: ");
  Dial("POST /now HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n");
  RunUntil([&] { return server->stats().connections == 3; });
  const TimePoint accepted = loop.Now();
  callers[1].Send("x");
  callers[2].Send("x");
  Step();

  JumpTo(before + 10s - 2ms);
  CHECK(server->stats().timed_out == 0);
  JumpTo(accepted + 10s);
  CHECK(server->stats().timed_out == 3);
  RunUntil([&] { return server->stats().connections == 0; });
}

TEST_CASE_FIXTURE(Site, "a connection is kept between requests, and then leaves no timer") {
  Caller& caller = Dial(kGet);
  RunUntil([&] { return caller.Got("at once"); });
  JumpTo(loop.Now() + 60s);
  caller.received.clear();
  caller.Send(kGet);
  RunUntil([&] { return caller.Got("at once"); });

  JumpTo(loop.Now() + 75s);
  RunUntil([&] { return caller.closed && server->stats().connections == 0; });
  CHECK(server->stats().timed_out == 0);
  CHECK(loop.timer().empty());
}

TEST_CASE_FIXTURE(Site, "an answer that is too late is not taken for the next request's") {
  Caller& caller = Dial(kGetLater);
  RunUntil([&] { return waiting.size() == 1; });
  JumpTo(loop.Now() + 30s);
  RunUntil([&] { return caller.Got("HTTP/1.1 503") && caller.Got("may still take effect"); });

  caller.Send(kGetLater);
  RunUntil([&] { return waiting.size() == 2; });
  waiting[0]({.body = "stale"});
  waiting[1]({.body = "fresh"});
  RunUntil([&] { return caller.Got("fresh"); });
  CHECK_FALSE(caller.Got("stale"));
}

TEST_CASE_FIXTURE(Site,
                  "the server can go while a request waits, and leaves the socket listening") {
  Caller& first = Dial(kGetLater);
  RunUntil([&] { return !waiting.empty(); });
  server.reset();
  waiting[0]({.body = "dropped"});
  Caller& second = Dial(kGet);
  server.emplace(loop, listener.get(), *this).StartAccepting();
  RunUntil([&] { return first.closed && second.Got("at once"); });
  CHECK(first.received.empty());
}

TEST_CASE_FIXTURE(Site, "while accepting is stopped, new callers queue and old ones are served") {
  Caller& old = Dial();
  RunUntil([&] { return server->stats().connections == 1; });
  server->StopAccepting();
  Caller& queued = Dial(kGet);
  old.Send(kGet);
  RunUntil([&] { return old.Got("at once"); });
  CHECK(server->stats().connections == 1);
  server->StartAccepting();
  RunUntil([&] { return queued.Got("at once"); });
}

TEST_CASE_FIXTURE(Site, "at the limit, the caller that has been silent longest makes room") {
  Caller& busy = Dial(kGetLater);
  for (size_t i = 1; i < HttpServer::kMaxConnections; ++i) Dial();
  RunUntil([&] { return server->stats().connections == HttpServer::kMaxConnections; });
  Caller& probe = Dial(kGet);
  RunUntil([&] { return probe.Got("at once") && callers[1].closed; });
  CHECK(server->stats().crowded_out == 1);
  CHECK_FALSE(busy.closed);
}

TEST_CASE_FIXTURE(Site, "when every connection is busy, a new one is closed") {
  for (size_t i = 0; i < HttpServer::kMaxConnections; ++i) Dial(kGetLater);
  RunUntil([&] { return waiting.size() == HttpServer::kMaxConnections; });
  Caller& extra = Dial(kGet);
  RunUntil([&] { return extra.closed; });
  CHECK(extra.received.empty());
}

TEST_CASE_FIXTURE(Site, "finishing waits for an answer under way, but not for a silent caller") {
  Caller& served = Dial(kGetLater);
  Dial();
  RunUntil([&] { return !waiting.empty() && server->stats().connections == 2; });
  bool finished = false;
  server->Finish([&] { finished = true; });
  waiting[0]({.body = "last word"});
  RunUntil([&] { return served.closed; });
  CHECK(served.Got("last word"));
  JumpTo(loop.Now() + 1s);
  CHECK(finished);
}

}  // namespace
}  // namespace idlegate::admin
