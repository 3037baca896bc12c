// The load generator and its backend, steered by the benchmark's driver.
// Usage: bench_load PROTOCOL MESSAGE_SIZE KEEP_ALIVE PORT ADDRESSES TLS SPIN
// It prints the backend's port. It then answers each command on stdin with one line of
// `name=value` pairs, and serves its sockets between commands.

#include <sys/prctl.h>

#include <csignal>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "tests/bench/load/generator.h"

namespace idlegate::bench {
namespace {

Results Obey(Generator& generator, const Script& script, const std::string& line) {
  std::istringstream words(line);
  std::string verb;
  words >> verb;
  const auto number = [&] {
    double value = 0;
    if (!(words >> value) || value <= 0) throw std::invalid_argument("bad number in: " + line);
    return value;
  };
  if (verb == "drop") return generator.Drop();
  if (verb == "stream") return generator.Stream(Seconds(number()));
  if (verb == "expire") {
    const double rate = number();
    return generator.Expire(rate, Seconds(number()));
  }
  const auto count = static_cast<size_t>(number());
  if (verb == "connect") return generator.Connect(count);
  if (verb == "hear") return generator.Hear(count);
  if (verb == "dial") return generator.ConnectUnanswered(count);
  if (verb == "beat") return generator.Ask(script.heartbeat(), count, number());
  if (verb == "talk") return generator.Ask(script.message(), count, number());
  if (verb == "tell") return generator.Tell(count, number());
  if (verb == "churn") return generator.Churn(count, number());
  throw std::invalid_argument("unknown command: " + line);
}

void Print(const Results& results) {
  for (const auto& [name, value] : results) std::cout << name << '=' << value << ' ';
  std::cout << '\n' << std::flush;
}

class Input final : public Watcher {
 public:
  explicit Input(Poller& poller) : poller_(poller) { poller.Watch(STDIN_FILENO, *this); }

  // The driver waits for each answer, so at most one line is ever waiting.
  bool NextLine(std::string& line) {
    while (!ready_) poller_.Turn(std::chrono::hours(1));
    ready_ = false;
    return static_cast<bool>(std::getline(std::cin, line));
  }

 private:
  void OnReady(uint32_t /*events*/) override { ready_ = true; }

  Poller& poller_;
  bool ready_ = false;
};

void Run(const std::vector<std::string>& args) {
  if (args.size() != 7) {
    throw std::invalid_argument(
        "usage: bench_load PROTOCOL MESSAGE_SIZE KEEP_ALIVE PORT ADDRESSES TLS SPIN");
  }
  const Script script(args[0], std::stoul(args[1]), std::stoi(args[2]));
  Poller poller;
  Backend backend(poller, script);
  Generator generator(poller, script, backend,
                      {.port = static_cast<uint16_t>(std::stoi(args[3])),
                       .addresses = std::stoul(args[4]),
                       .tls = args[5] == "1",
                       .spin = args[6] == "1"});
  Input input(poller);
  Print({{"backend", backend.port()}});
  for (std::string line; input.NextLine(line);) Print(Obey(generator, script, line));
}

}  // namespace
}  // namespace idlegate::bench

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_TIMERSLACK, 1);
  try {
    idlegate::bench::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
