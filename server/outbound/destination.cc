#include "server/outbound/destination.h"

#include <stdexcept>

#include "config/text.h"

namespace idlegate {
namespace {

// libcurl takes `localhost` and the names under it for loopback, without a lookup.
bool NeedsLookup(const std::string& host) {
  return !host.starts_with('[') && !Address::Parse(host) &&
         !("." + config::Lower(host)).ends_with(".localhost");
}

}  // namespace

Destination::Destination(EventLoop& loop, ServiceUrl url, const ClientTlsConfig& tls,
                         std::function<void(bool)> on_lookup)
    : loop_(loop), url_(std::move(url)), tls_(tls) {
  if (NeedsLookup(url_.host)) name_.emplace(loop, url_.host, std::move(on_lookup));
}

bool Destination::IsAt(const std::string& address) const {
  return !name_ || name_->history().Holds(address);
}

Transfer::Target Destination::Target() {
  Transfer::Target target{.url = url_.text};
  if (url_.tls) target.tls = tls_.Current(loop_.Now());
  if (!name_) return target;
  if (name_->addresses().empty()) throw std::runtime_error(name_->failure());
  target.addresses = url_.host + ':' + url_.port + ':';
  for (const std::string& address : name_->addresses()) {
    target.addresses += address.find(':') == std::string::npos ? address : '[' + address + ']';
    target.addresses += ',';
  }
  target.addresses.pop_back();
  return target;
}

}  // namespace idlegate
