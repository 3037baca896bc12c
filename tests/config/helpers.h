// Short ways to write a configuration in a test, and to see what is wrong with it.
#pragma once

#include <doctest/doctest.h>

#include <string>

#include "config/load.h"
#include "server/protocol/protocols.h"

namespace idlegate {

inline Config Parse(const std::string& text) {
  return ParseConfig(text, "/etc/gw/a.yaml", Protocols());
}

// A file with one listener, whose keys besides `listen` are given in flow style.
inline std::string WithListener(const std::string& keys) {
  return "listeners: [{listen: 127.0.0.1:7000, " + keys + "}]\n";
}

inline ListenerConfig Listener(const std::string& keys) {
  return *Parse(WithListener(keys)).listeners.at(0);
}

// Every fault, or nothing if the text is accepted.
inline std::string Faults(const std::string& text) {
  try {
    ParseConfig(text, "a.yaml", Protocols());
    return "";
  } catch (const ConfigError& error) {
    return error.what();
  }
}

inline void CheckOneFault(const std::string& text, const std::string& expected) {
  const std::string faults = Faults(text);
  INFO(text.substr(0, 300), "\n  gave: ", faults, "\n  expected: ", expected);
  CHECK(faults.find(expected) != std::string::npos);
  CHECK(faults.find('\n') == std::string::npos);
}

// The least that a listener of each protocol needs. Each ends in a comma.
inline const std::string kRaw = "protocol: raw, upstream: a:1, ";
inline const std::string kLine =
    "protocol: line, upstream: a:1, timeouts: {heartbeat: 30s}, heartbeat: {ping: PING}, ";
inline const std::string kLength = "protocol: length, upstream: a:1, timeouts: {heartbeat: 30s}, ";
inline const std::string kWebSocket = "protocol: websocket, upstream: a:1, ";
inline const std::string kMqtt = "protocol: mqtt, upstream: a:1, ";
// For tests that write `heartbeat` themselves.
inline const std::string kBareLine = "protocol: line, upstream: a:1, timeouts: {heartbeat: 30s}, ";

}  // namespace idlegate
