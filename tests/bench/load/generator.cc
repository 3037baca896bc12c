#include "tests/bench/load/generator.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>
#include <stdexcept>

namespace idlegate::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 30s;
// Below the shortest listen queue among the peers: an overflow would cost a second.
constexpr size_t kConnectsInFlight = 64;
// Several source addresses keep the kernel's search for a free port short, and each client
// clear of the descriptors that the gateway keeps from a greedy address.
constexpr uint32_t kFirstSource = 0x7F'02'00'01;
constexpr uint32_t kSources = 32;

// One key exchange and one cipher, so that every server does the same work.
SSL_CTX* NewTlsContext() {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
  SSL_CTX_set1_groups_list(context, "X25519");
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
  return context;
}

sockaddr_in Loopback(size_t host, uint16_t port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(port),
          .sin_addr = {htonl(static_cast<uint32_t>(host))}};
}

double InSeconds(Clock::duration duration) { return Seconds(duration).count(); }

Clock::duration InTicks(Seconds seconds) {
  return std::chrono::duration_cast<Clock::duration>(seconds);
}

Results Percentiles(std::vector<Clock::duration> samples) {
  if (samples.empty()) throw std::runtime_error("nothing was measured");
  std::ranges::sort(samples);
  return {{"count", static_cast<double>(samples.size())},
          {"p50", InSeconds(samples[samples.size() / 2])},
          {"p99", InSeconds(samples[samples.size() * 99 / 100])},
          {"max", InSeconds(samples.back())}};
}

}  // namespace

Generator::Generator(Poller& poller, const Script& script, Backend& backend, const Target& target)
    : poller_(poller),
      script_(script),
      backend_(backend),
      target_(target),
      tls_(target.tls ? NewTlsContext() : nullptr, SSL_CTX_free) {}

Results Generator::Connect(size_t count) {
  const size_t total = dialled_ + count;
  Await("connecting", [&] {
    RequireNoneEnded();
    if (dialled_ < total && dialled_ - tally_.welcomed < kConnectsInFlight) {
      clients_.push_back(Dial());
    }
    return tally_.welcomed == total;
  });
  return {{"count", static_cast<double>(count)}};
}

Results Generator::ConnectUnanswered(size_t count) {
  for (size_t i = 0; i < count; ++i) clients_.push_back(Dial());
  return {{"count", static_cast<double>(count)}};
}

Results Generator::Ask(const Exchange& exchange, size_t count, double rate) {
  // Real clients do not speak in the order of the server's memory.
  std::ranges::shuffle(clients_, std::minstd_rand(1));
  tally_.round_trips.clear();
  tally_.round_trips.reserve(count);
  Pace(count, rate, [&](size_t i) { clients_[i % clients_.size()]->Ask(exchange); });
  Await("waiting for replies", [&] {
    RequireNoneEnded();
    return tally_.round_trips.size() == count;
  });
  return Percentiles(tally_.round_trips);
}

Results Generator::Tell(size_t count, double rate) {
  Pace(count, rate,
       [&](size_t i) { clients_[i % clients_.size()]->Send(script_.message().request); });
  return {{"count", static_cast<double>(count)}};
}

Results Generator::Churn(size_t count, double rate) {
  const size_t stayers = backend_.open();
  std::vector<std::unique_ptr<Client>> visitors;
  Pace(count, rate, [&](size_t) { visitors.emplace_back(Dial())->LeaveAtOnce(); });
  Await("waiting for closes", [&] { return tally_.ended == count && backend_.open() == stayers; });
  if (tally_.welcomed != dialled_) throw std::runtime_error("a client was turned away");
  tally_.ended = 0;
  return {{"count", static_cast<double>(count)}};
}

Results Generator::Stream(Seconds duration) {
  backend_.StopAnswering();
  const std::string& message = script_.message().request;
  const size_t before = backend_.messages();
  size_t sent = 0;
  const Clock::time_point start = Clock::now();
  Await("streaming", [&] {
    RequireNoneEnded();
    if (Clock::now() - start >= duration) return backend_.messages() - before == sent;
    for (const auto& client : clients_) {
      if (client->backlogged()) continue;
      client->Send(message);
      ++sent;
    }
    return false;
  });
  return {{"count", static_cast<double>(sent * message.size())},
          {"seconds", InSeconds(Clock::now() - start)}};
}

Results Generator::Expire(double rate, Seconds timeout) {
  backend_.StopClosing();
  tally_.round_trips.clear();
  Pace(clients_.size(), rate, [&](size_t i) {
    clients_[i]->PlayDead();
    clients_[i]->Ask(script_.heartbeat());
  });
  Await("waiting to be reaped",
        [&] { return tally_.ended == clients_.size() && backend_.open() == 0; });
  if (tally_.round_trips.size() != clients_.size()) {
    throw std::runtime_error("clients timed out before their last heartbeat: too busy a machine");
  }

  std::vector<Clock::duration> lateness;
  Clock::time_point last_end;
  for (const auto& client : clients_) {
    lateness.push_back(client->ended_at() - client->asked_at() - InTicks(timeout));
    last_end = std::max(last_end, client->ended_at());
  }
  const Clock::time_point first_deadline = clients_.front()->asked_at() + InTicks(timeout);
  Results results = Percentiles(lateness);
  results["early"] = static_cast<double>(
      std::ranges::count_if(lateness, [](Clock::duration late) { return late < 0s; }));
  results["last_client"] = InSeconds(last_end - first_deadline);
  results["last_socket"] = InSeconds(std::max(last_end, backend_.last_end()) - first_deadline);
  return results;
}

Results Generator::Hear(size_t bytes) {
  Await("waiting for messages", [&] {
    RequireNoneEnded();
    return tally_.unasked_bytes == bytes;
  });
  return {{"count", static_cast<double>(bytes)}};
}

Results Generator::Drop() {
  for (const auto& client : clients_) client->Close();
  return {{"count", static_cast<double>(clients_.size())}};
}

std::unique_ptr<Client> Generator::Dial() {
  const size_t id = dialled_++;
  UniqueFd fd(Check(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket"));
  const int on = 1;
  setsockopt(fd.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  // On loopback the server would pay for the pacing timers of a client that used BBR.
  constexpr std::string_view kUnpaced = "reno";
  setsockopt(fd.get(), IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  const sockaddr_in from = Loopback(kFirstSource + id % kSources, 0);
  Check(bind(fd.get(), reinterpret_cast<const sockaddr*>(&from), sizeof from), "bind");
  const sockaddr_in to = Loopback(INADDR_LOOPBACK + id % target_.addresses, target_.port);
  const int result = connect(fd.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to);
  if (errno != EINPROGRESS) Check(result, "connect");
  return std::make_unique<Client>(poller_, std::move(fd), tls_.get(), script_, tally_, id);
}

void Generator::Pace(size_t count, double rate, const std::function<void(size_t)>& act) {
  const Clock::time_point start = Clock::now();
  for (size_t i = 0; i < count; ++i) {
    const Clock::time_point due = start + InTicks(Seconds(static_cast<double>(i) / rate));
    // Behind schedule, sending comes first, but replies must not pile up unseen.
    if (i % 16 == 0) Turn(0s);
    for (auto now = Clock::now(); now < due; now = Clock::now()) Turn(due - now);
    act(i);
  }
}

void Generator::Await(const char* what, const std::function<bool()>& done) {
  const Clock::time_point limit = Clock::now() + kPatience;
  while (!done()) {
    if (Clock::now() > limit) throw std::runtime_error(std::string("gave up ") + what);
    Turn(1ms);
  }
}

void Generator::Turn(Clock::duration patience) {
  poller_.Turn(target_.spin ? 0s : patience);
  if (tally_.wrong_replies > 0) throw std::runtime_error("a reply had the wrong bytes");
}

void Generator::RequireNoneEnded() const {
  if (tally_.ended > 0) throw std::runtime_error("the server closed a live client");
}

}  // namespace idlegate::bench
