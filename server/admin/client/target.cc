#include "server/admin/client/target.h"

#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "config/load.h"

namespace idlegate::client {
namespace {

constexpr const char* kDefaultFile = "server.yaml";

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string AddressToDial(HostPort listen, const std::string& file) {
  if (listen.port == 0) {
    throw std::runtime_error(file + " leaves the admin port to the system: give it with --admin");
  }
  // A listener on [::] takes IPv4 too, and a container often has no ::1.
  if (listen.host == "0.0.0.0" || listen.host == "::") listen.host = "127.0.0.1";
  return FormatHostPort(listen);
}

}  // namespace

Target FindTarget(const Common& common) {
  Target target{common.admin, common.token};
  std::string file = common.config;
  if (target.url.empty() && file.empty()) target.url = Environment("IDLEGATE_ADMIN");
  if (target.url.empty() && file.empty()) {
    file = kDefaultFile;
    if (access(kDefaultFile, F_OK) != 0) {
      throw std::runtime_error(
          "which gateway? There is no server.yaml here: give -c FILE or --admin HOST:PORT");
    }
  }
  std::string send_token;
  if (!file.empty()) {
    const auto admin = LoadAdminConfig(file);
    if (!admin) throw std::runtime_error(file + " has no `admin` key, so the admin API is off");
    if (target.url.empty()) target.url = AddressToDial(admin->listen, file);
    if (target.token.empty()) target.token = admin->token;
    if (common.sends) send_token = admin->send_token;
  }
  if (target.token.empty()) target.token = Environment("IDLEGATE_ADMIN_TOKEN");
  if (target.token.empty()) target.token = send_token;

  if (target.url.find("://") == std::string::npos) target.url.insert(0, "http://");
  if (target.url.ends_with('/')) target.url.pop_back();
  return target;
}

}  // namespace idlegate::client
