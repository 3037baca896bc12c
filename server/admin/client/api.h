// Makes the commands' requests to the admin API, over one connection.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "server/admin/client/target.h"

namespace idlegate::client {

using Json = nlohmann::ordered_json;

// A request that fails, or is refused, throws std::runtime_error with the cause.
class Api {
 public:
  explicit Api(const Common& common);

  Json Call(const char* method, const std::string& path, std::string_view body = {});
  std::string GetText(const std::string& path);
  // Hands over an endless body piece by piece, until it ends or `on_piece` returns false.
  void Follow(const std::string& path, const std::function<bool(std::string_view)>& on_piece);

 private:
  struct Transfer;

  void Perform(const char* method, const std::string& path, std::string_view body,
               Transfer& transfer);

  Target target_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// For one segment of a path, or one value of a query.
std::string UrlEncode(std::string_view text);
// Adds `name=value` to the query of `path`, unless `value` is empty.
std::string WithParameter(const std::string& path, std::string_view name, std::string_view value);

// On one line, and in ASCII, so that it is as safe on a terminal as a table is.
std::string JsonText(const Json& value);

// Runs a command. Returns 0, or prints why it failed and returns 1.
int RunCommand(const Common& common, const std::function<void(Api&)>& command);
// Prints the API's answer with --json, and `summary` without it.
void Report(const Common& common, const Json& answer, std::string_view summary);

// Of a session, an event or an upstream: LISTENER, or LISTENER/ROUTE.
std::string ListenerOf(const Json& subject);

}  // namespace idlegate::client
