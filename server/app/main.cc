// The command line.

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "server/admin/client/commands.h"
#include "server/app/commands.h"
#include "server/app/reload_signal.h"
#include "server/transport/tls_crypto.h"

namespace {

namespace client = idlegate::client;

constexpr const char* kExamples = R"(Examples:
  idlegate check -c server.yaml
  idlegate run -c server.yaml
  idlegate sessions --listener devices
  idlegate kick --help)";

constexpr const char* kRunExamples = R"(Examples:
  idlegate run -c /etc/idlegate/server.yaml > events.jsonl
  idlegate run -c /etc/idlegate/server.yaml --takeover

Logs go to stderr and events to stdout. SIGHUP reloads. SIGTERM and SIGINT drain and
exit, and a second one skips the wait. SIGUSR2 starts the installed binary with --takeover.)";

constexpr const char* kPresetsExamples = R"(Examples:
  idlegate presets
  idlegate presets ocpp)";

constexpr const char* kCheckExamples = R"(Examples:
  idlegate check -c /etc/idlegate/server.yaml)";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("-V,--version", "idlegate " IDLEGATE_VERSION);
    app_.require_subcommand(0, 1);
    AddGatewayCommands();
    AddSessionCommands();
    AddProcessCommands();
    app_.footer(kExamples);
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (!chosen_) throw CLI::RequiredError("A command");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kUsageError;
    }
    return chosen_();
  }

 private:
  static constexpr int kUsageError = 2;

  CLI::App* Add(const char* name, const char* summary, const std::string& footer,
                const std::function<int()>& action) {
    return app_.add_subcommand(name, summary)->footer(footer)->callback([this, action] {
      chosen_ = action;
    });
  }

  CLI::App* AddClient(const char* name, const char* summary, const std::string& examples,
                      const std::function<int()>& action) {
    CLI::App* command = Add(name, summary, examples + "\n\n" + client::kFindingTheGateway, action);
    Option(command, "-c,--config", "FILE", common_.config, "The gateway's configuration file");
    Option(command, "--admin", "HOST:PORT", common_.admin, "The admin API's address, or its URL");
    Option(command, "--token", "TOKEN", common_.token, "The admin API's token");
    command->add_flag("--json", common_.json, "Print JSON, for scripts");
    return command;
  }

  template <typename Value>
  static CLI::Option* Option(CLI::App* command, const char* name, const char* type, Value& value,
                             const char* help) {
    return command->add_option(name, value, help)->type_name(type);
  }

  void AddGatewayCommands() {
    CLI::App* run = Add("run", "Run the gateway", kRunExamples,
                        [this] { return idlegate::Run(config_, takeover_); });
    CLI::App* check = Add("check", "Validate a configuration and print its effective settings",
                          kCheckExamples, [this] { return idlegate::Check(config_); });
    for (CLI::App* command : {run, check}) {
      Option(command, "-c,--config", "FILE", config_, "The configuration (default: server.yaml)");
    }
    CLI::App* presets = Add("presets", "List the presets, or print one", kPresetsExamples,
                            [this] { return idlegate::ListPresets(preset_); });
    Option(presets, "preset", "NAME", preset_, "Print this one's keys");
    run->add_flag("--takeover", takeover_,
                  "Take the listeners and sessions of the gateway at the `handoff` socket");
  }

  void AddSessionCommands() {
    CLI::App* list = AddClient("sessions", "List sessions, or show one", client::kSessionsExamples,
                               [this] { return client::Sessions(common_, sessions_); });
    Option(list, "session", "ID", sessions_.session, "Show this session in full");
    Option(list, "--listener", "NAME", sessions_.listener, "Only this listener's");
    Option(list, "--identity", "NAME", sessions_.identity, "Only this identity's");
    Option(list, "--address", "IP[:PORT]", sessions_.address, "Only those from this address");
    Option(list, "--limit", "N", sessions_.limit, "At most this many");

    CLI::App* kick = AddClient("kick", "Close a session", client::kKickExamples,
                               [this] { return client::Kick(common_, kick_); });
    Option(kick, "session", "ID", kick_.session, "The session");
    Option(kick, "--identity", "NAME", kick_.identity, "Every session of this identity instead");
    Option(kick, "--after", "DURATION", kick_.after, "Close it after this long");

    CLI::App* send = AddClient("send", "Send a message to clients", client::kSendExamples,
                               [this] { return client::Send(common_, send_); });
    Option(send, "session", "ID", send_.session, "The session");
    Option(send, "--identity", "NAME", send_.identity, "Every session of this identity instead");
    Option(send, "--prefix", "TEXT", send_.prefix,
           "Every session whose identity starts so instead");
    Option(send, "--listener", "NAME", send_.listener, "Every session of this listener instead");
    Option(send, "-m,--message", "TEXT", send_.message, "The message (default: standard input)");

    CLI::App* events = AddClient("events", "Follow the events", client::kEventsExamples,
                                 [this] { return client::Events(common_, events_); });
    Option(events, "--after", "SEQ", events_.after, "Replay what followed this; 0 for all");
    Option(events, "-n,--count", "N", events_.count, "Stop after this many");
    events
        ->add_flag("--undelivered", events_.undelivered,
                   "Print those that the webhook kept refusing")
        ->excludes("--after");
  }

  void AddProcessCommands() {
    CLI::App* reload = AddClient("reload", "Reload the configuration and report the outcome",
                                 client::kReloadExamples, [this] { return Reload(); });
    Option(reload, "--pid", "PID", pid_, "Signal this process instead, which needs no admin API")
        ->check(CLI::PositiveNumber)
        ->excludes("--config", "--admin", "--token", "--json");

    CLI::App* drain =
        AddClient("drain", "Close every session evenly, or take them off one upstream",
                  client::kDrainExamples, [this] { return client::Drain(common_, drain_); });
    Option(drain, "--over", "DURATION", drain_.over, "Spread the closes over this long");
    // An unset variable in a deploy script must not drain the whole gateway.
    Option(drain, "--upstream", "ADDRESS", drain_.upstream,
           "Take only this upstream out of service")
        ->check([](const std::string& address) { return address.empty() ? "is empty" : ""; });
    drain->add_flag("--no-wait", drain_.no_wait, "Return at once, without the progress line");

    CLI::App* resume =
        AddClient("resume", "Put a drained upstream back in service", client::kResumeExamples,
                  [this] { return client::Resume(common_, drain_.upstream); });
    Option(resume, "--upstream", "ADDRESS", drain_.upstream, "The upstream")->required();
    AddClient("upstreams", "List the upstreams and their state", client::kUpstreamsExamples,
              [this] { return client::Upstreams(common_); });

    CLI::App* shed =
        AddClient("shed", "Close a share of the sessions evenly", client::kShedExamples,
                  [this] { return client::Shed(common_, shed_); });
    Option(shed, "percent", "PERCENT", shed_.percent, "The share to close")->required();
    Option(shed, "--over", "DURATION", shed_.over, "Spread the closes over this long");

    AddClient("health", "Exit 0 if the gateway is alive", client::kHealthExamples, [this] {
      return client::Health(common_, health_);
    })->add_flag("--ready", health_.ready, "Ask whether it takes new clients instead");
  }

  int Reload() {
    if (pid_ == 0) return client::Reload(common_);
    idlegate::ReloadBySignal(pid_);
    std::cout << "reloaded\n";
    return 0;
  }

  CLI::App app_{"idlegate: a TCP gateway that knows which clients are alive", "idlegate"};
  std::function<int()> chosen_;

  std::string config_ = "server.yaml";
  std::string preset_;
  bool takeover_ = false;
  pid_t pid_ = 0;
  client::Common common_;
  client::SessionsOptions sessions_;
  client::KickOptions kick_;
  client::SendOptions send_;
  client::EventsOptions events_;
  client::DrainOptions drain_;
  client::ShedOptions shed_;
  client::HealthOptions health_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (!idlegate::tls_crypto::WipeWhatOpenSslFrees()) {
      std::cerr << "idlegate: OpenSSL is in use already, so it may leave keys in freed memory\n";
    }
    return CommandLine().Run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "idlegate: " << error.what() << '\n';
    return 1;
  }
}
