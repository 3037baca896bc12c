// libFuzzer's entry points. It leaves arguments that start with two dashes to the program.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>

#include "config/load.h"
#include "server/protocol/protocols.h"
#include "tests/fuzz/targets.h"

namespace idlegate::fuzz {
namespace {

void ConfigFile(std::string_view input) {
  std::string description;
  try {
    description = DescribeConfig(ParseConfig(input, "/fuzz.yaml", Protocols()));
  } catch (const ConfigError&) {
    return;
  }
  Require(DescribeConfig(ParseConfig(description, "/fuzz.yaml", Protocols())) == description,
          "the effective settings read back as themselves");
}

using Target = void (*)(std::string_view);

Target chosen = nullptr;

void Choose(std::span<char*> arguments) {
  const std::map<std::string, Target> targets{{"config", ConfigFile},
                                              {"jt808", Jt808},
                                              {"gt06", Gt06},
                                              {"teltonika", Teltonika},
                                              {"h02", H02},
                                              {"dtu", Dtu},
                                              {"tk103", Tk103},
                                              {"queclink", Queclink},
                                              {"event_json", EventJson},
                                              {"event_state", EventState},
                                              {"handoff", Handoff},
                                              {"length", Length},
                                              {"line", Line},
                                              {"mqtt", Mqtt},
                                              {"mqtt-ws", MqttInWebSocket},
                                              {"nats", Nats},
                                              {"stomp", Stomp},
                                              {"rules", Rules},
                                              {"http", PlainHttp},
                                              {"proxy", Proxy},
                                              {"raw", Raw},
                                              {"routes", Routes},
                                              {"tls_records", TlsRecordStream},
                                              {"upgrade", Upgrade},
                                              {"websocket", WebSocket}};
  std::string names;
  for (const auto& [name, target] : targets) {
    names.append(" ").append(name);
    for (const char* argument : arguments) {
      if (argument == "--target=" + name) chosen = target;
    }
  }
  if (chosen != nullptr) return;
  std::fprintf(stderr, "give --target=NAME, with one of:%s\n", names.c_str());
  std::exit(2);
}

}  // namespace
}  // namespace idlegate::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  idlegate::fuzz::Choose({*argv, static_cast<size_t>(*argc)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  idlegate::fuzz::chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
