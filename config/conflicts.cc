#include "config/conflicts.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr std::string_view kEveryV4 = "0.0.0.0";
constexpr std::string_view kEveryAddress = "::";  // The gateway's IPv6 sockets take IPv4 too.

// A listener binds the IPv4 address of a name. Only localhost's is known without a lookup.
std::string_view PlainHost(const HostPort& address) {
  constexpr std::string_view kMapped = "::ffff:";
  std::string_view host = address.host;
  if (host.starts_with(kMapped) && host.find('.') != kNone) host.remove_prefix(kMapped.size());
  return host == "localhost" ? "127.0.0.1" : host;
}

bool IsV4(std::string_view host) { return host.find_first_not_of("0123456789.") == kNone; }

bool Covers(std::string_view bound, std::string_view host) {
  return bound == host || bound == kEveryAddress || (bound == kEveryV4 && IsV4(host));
}

// Empty if both can be bound.
std::string WhyOverlap(const HostPort& ours, const HostPort& theirs, const std::string& owner) {
  if (ours.port != theirs.port || ours.port == 0) return {};
  const std::string_view a = PlainHost(ours);
  const std::string_view b = PlainHost(theirs);
  if (a == b) return "is also the address of " + owner;
  if (!Covers(a, b) && !Covers(b, a)) return {};
  return "shares its port with " + owner +
         (a == kEveryAddress || b == kEveryAddress ? ", as [::] takes every IPv6 and IPv4 address"
                                                   : ", as 0.0.0.0 takes every IPv4 address");
}

bool Reaches(const HostPort& upstream, const HostPort& listen) {
  if (upstream.port != listen.port) return false;
  std::string_view host = PlainHost(upstream);
  // Linux connects these to loopback.
  if (host == kEveryV4) host = "127.0.0.1";
  if (host == kEveryAddress) host = "::1";
  const bool is_local = host == "::1" || (IsV4(host) && host.starts_with("127."));
  return host == PlainHost(listen) || (is_local && Covers(PlainHost(listen), host));
}

bool RelaysTo(const ListenerConfig& from, const ListenerConfig& to) {
  const auto reaches = [&](const HostPort& upstream) { return Reaches(upstream, to.listen); };
  return std::ranges::any_of(from.upstreams, reaches) ||
         std::ranges::any_of(from.routes, [&](const auto& route) { return RelaysTo(*route, to); });
}

// A namespace is only a prefix, so a claimed name can reach into any that extends its own.
bool CanImpersonate(const IdentityConfig& claimant, const IdentityConfig& victim) {
  return claimant.trust_client && victim.from != IdentitySource::kOff && !victim.trust_client &&
         victim.name_space.starts_with(claimant.name_space);
}

void CheckIdentities(const Section& section, const ListenerConfig& listener,
                     const ListenerConfig& other) {
  if (!CanImpersonate(listener.identity, other.identity) &&
      !CanImpersonate(other.identity, listener.identity)) {
    return;
  }
  section.Report("identity", "shares identities with the " +
                                 std::string(other.route.empty() ? "listener " : "route ") +
                                 Quoted(other.label()) +
                                 ", but only one of them checks who a client is; give the one "
                                 "with trust_client a namespace of its own");
}

void CheckPair(const Section& section, const ListenerConfig& listener,
               const ListenerConfig& other) {
  const auto owner = [&] { return "the listener " + Quoted(other.name); };
  std::string cause;
  if (listener.listen.port == other.listen.port)
    cause = WhyOverlap(listener.listen, other.listen, owner());
  if (!cause.empty()) {
    section.Report("listen", std::move(cause));
  } else if (listener.name == other.name && !listener.name.empty()) {
    section.Report("name", "two listeners are called " + Quoted(listener.name) +
                               "; give each a name of its own");
  }
}

void CheckEventSinks(const Section& section, const ListenerConfig& listener, const Config& config) {
  if (listener.messages != Messages::kEvent) return;
  const EventsConfig& events = config.events;
  const bool printed = events.to_stdout && events.stdout_types.Has(EventType::kMessage);
  const bool posted = events.webhook && events.webhook->types.Has(EventType::kMessage);
  if (!printed && !posted && !events.redis && !config.admin) {
    section.Report("messages",
                   "nothing would receive the events; turn on events.stdout or events.webhook with "
                   "message among its types, events.redis or admin, or write messages: discard");
  }
  // The default limit promises nothing, so a small `max_buffered` may stand beside it.
  if (listener.limits.max_message > std::max(config.max_buffered, LimitsConfig().max_message)) {
    section.Report("limits", "max_message is over max_buffered, in which a message must fit");
  }
}

}  // namespace

void Conflicts::CheckLast(const Section& section) {
  const ListenerConfig& listener = *config_.listeners.back();
  const size_t last = relays_to_.size();
  relays_to_.emplace_back();
  if (config_.admin) {
    std::string cause = WhyOverlap(listener.listen, config_.admin->listen, "admin.listen");
    if (!cause.empty()) section.Report("listen", std::move(cause));
  }
  if (!listener.routed) CheckServed(section, config_.listeners.back());
  for (size_t index = 0; index < last; ++index) {
    const ListenerConfig& other = *config_.listeners[index];
    CheckPair(section, listener, other);
    if (RelaysTo(listener, other)) relays_to_[last].push_back(index);
    if (RelaysTo(other, listener)) relays_to_[index].push_back(last);
  }
  if (RelaysTo(listener, listener)) section.Report("upstream", "is this listener's own address");
  CheckLoop(section);
}

void Conflicts::CheckServed(const Section& section,
                            const std::shared_ptr<const ListenerConfig>& served) {
  CheckEventSinks(section, *served, config_);
  if (served->identity.from == IdentitySource::kOff) return;
  for (const auto& other : named_) CheckIdentities(section, *served, *other);
  named_.push_back(served);
}

// One client in a loop opens connections until the descriptors run out.
void Conflicts::CheckLoop(const Section& section) {
  const size_t last = relays_to_.size() - 1;
  std::vector<bool> seen(relays_to_.size());
  for (std::vector<size_t> pending{last}; !pending.empty();) {
    const size_t from = pending.back();
    pending.pop_back();
    for (const size_t to : relays_to_[from]) {
      if (to == last) {
        return section.Report("upstream", "leads back here, through the listener " +
                                              Quoted(config_.listeners[from]->name));
      }
      if (!seen[to]) pending.push_back(to);
      seen[to] = true;
    }
  }
}

}  // namespace idlegate::config
