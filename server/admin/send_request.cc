#include "server/admin/send_request.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <set>

#include "server/admin/json_body.h"
#include "server/events/json_writer.h"

namespace idlegate::admin {
namespace {

using Message = Broadcast::Message;

std::string TooMuch() {
  return fmt::format("a request may have at most {} messages and {} identities",
                     SendRequest::kMaxMessages, SendRequest::kMaxIdentities);
}

// A megabyte of brackets would make a tree a hundred times its size, so the bounds come first.
Json ParseWithinBounds(std::string_view body) {
  using Event = Json::parse_event_t;
  constexpr int kDeepest = 4;
  size_t containers = 0;
  size_t values = 0;
  std::vector<std::set<std::string>> keys;
  return ParseJson(body, [&](int depth, Event event, const Json& parsed) {
    if (depth > kDeepest) BadRequest("the body is nested deeper than any message");
    if (event == Event::object_start || event == Event::array_start) ++containers;
    if (event == Event::value) ++values;
    if (containers > 3 * SendRequest::kMaxMessages + 1 ||
        values > 2 * SendRequest::kMaxMessages + SendRequest::kMaxIdentities) {
      BadRequest(TooMuch());
    }
    // The library would keep the last of two, and the first would go unsent without a word.
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(parsed.get<std::string>()).second) {
      BadRequest(fmt::format("the key `{}` is given twice", parsed.get<std::string>()));
    }
    return true;
  });
}

std::string TakeString(Json& value, std::string_view name) {
  if (!value.is_string()) BadRequest(fmt::format("{} must be a string", name));
  return std::move(value.get_ref<std::string&>());
}

// An empty name is most often a variable that was not set, and an empty prefix would match all.
std::string TakeName(Json& value, std::string_view name) {
  std::string text = TakeString(value, name);
  if (text.empty()) BadRequest(fmt::format("{} cannot be empty", name));
  return text;
}

// OpenSSL passes over some faults, which encoding the result again shows.
std::string DecodeBase64(std::string_view text, std::string_view name) {
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(std::max(size - padding, 0));
  if (Base64(bytes) != text) {
    BadRequest(fmt::format("{} must be standard base64, with its padding and no spaces", name));
  }
  return bytes;
}

void ReadReceivers(Json& to, const std::string& name, Message& message) {
  RequireObject(to, name, {"identities", "prefix", "listener"});
  if (to.size() != 1) BadRequest(name + " needs exactly one of identities, prefix and listener");
  const std::string& key = to.begin().key();
  Json& value = to.front();
  const std::string path = name + "." + key;
  if (key != "identities") {
    message.to = key == "prefix" ? Message::To::kPrefix : Message::To::kListener;
    message.names.push_back(TakeName(value, path));
    return;
  }
  if (!value.is_array()) BadRequest(path + " must be an array of strings");
  const std::string each = "each of " + path;
  for (Json& identity : value) message.names.push_back(TakeName(identity, each));
}

// `place` is empty for a message that is the whole body.
Message ReadMessage(Json& fields, const std::string& place) {
  const std::string name = place.empty() ? "the body" : place;
  const std::string path = place.empty() ? "" : place + ".";
  RequireObject(fields, name, {"to", "text", "base64"});
  if (!fields.contains("to")) BadRequest(name + " needs `to`");
  if (fields.size() != 2) BadRequest(name + " needs exactly one of text and base64");
  Message message;
  ReadReceivers(fields["to"], path + "to", message);
  message.body = fields.contains("text")
                     ? TakeString(fields["text"], path + "text")
                     : DecodeBase64(TakeString(fields["base64"], path + "base64"), path + "base64");
  return message;
}

}  // namespace

SendRequest ParseSendBody(std::string_view body) {
  Json root = ParseWithinBounds(body);
  SendRequest request{.array = root.is_array()};
  if (request.array) {
    for (size_t i = 0; i < root.size(); ++i) {
      request.messages.push_back(ReadMessage(root[i], fmt::format("[{}]", i)));
    }
  } else {
    request.messages.push_back(ReadMessage(root, ""));
  }
  size_t identities = 0;
  for (const Message& message : request.messages) {
    if (message.to == Message::To::kIdentities) identities += message.names.size();
  }
  if (request.messages.size() > SendRequest::kMaxMessages ||
      identities > SendRequest::kMaxIdentities) {
    BadRequest(TooMuch());
  }
  return request;
}

}  // namespace idlegate::admin
