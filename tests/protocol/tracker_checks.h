// What the tests of all tracker presets ask.
#pragma once

#include "tests/protocol/any_split.h"
#include "tests/protocol/tracker_samples.h"

namespace idlegate::testing {

inline std::string Joined(std::initializer_list<std::string_view> parts) {
  std::string all;
  for (const std::string_view part : parts) all += part;
  return all;
}

struct TrackerPreset {
  explicit TrackerPreset(const std::string& name, const std::string& keys = "")
      : relay(WithPreset(name, "upstream: a:1, " + keys)),
        server(WithPreset(name, "messages: discard, " + keys)),
        naming(WithPreset(name, "upstream: a:1, identity: {trust_client: true}, " + keys)) {}

  // These three try every split, with a takeover after each read.
  [[nodiscard]] Transcript Relayed(Side from, std::string_view stream) const {
    Conversation talk(relay);
    talk.restores_each_read = true;
    return Read(talk, from, stream);
  }
  [[nodiscard]] Transcript Served(std::string_view stream) const {
    Conversation talk(server);
    talk.restores_each_read = true;
    return Read(talk, Side::kClient, stream);
  }
  [[nodiscard]] std::string Name(std::string_view stream) const {
    return NameIn(Greet(naming, stream));
  }

  [[nodiscard]] std::string NameInOneRead(std::string_view stream) const {
    return NameIn(Conversation(naming).Greet(stream));
  }

  [[nodiscard]] std::string Acknowledgement(std::string_view message) const {
    Conversation talk(server);
    std::string out;
    talk.protocol->Acknowledge(talk.state, message, out);
    return out;
  }

  // Whether all of `read` passes at once and leaves a place for the gateway's own frames.
  [[nodiscard]] bool PassesWhole(Side from, std::string_view read) const {
    Conversation talk(relay);
    Piece piece;
    for (; !read.empty(); read.remove_prefix(piece.size)) {
      piece = talk.Next(from, std::string(read));
      if (piece.kind == Piece::Kind::kNeedMore) return false;
    }
    return piece.boundary == Boundary::kMessage;
  }

  static std::string NameIn(const Opening& opening) {
    return opening.status == Opening::Status::kAccepted ? opening.identity.value_or("absent")
                                                        : "not accepted";
  }

  ListenerConfig relay;
  ListenerConfig server;
  ListenerConfig naming;
};

inline Transcript AsMessages(const std::vector<std::string>& frames) {
  Transcript transcript;
  for (const std::string& frame : frames) transcript.push_back("message:" + frame);
  return transcript;
}

}  // namespace idlegate::testing
