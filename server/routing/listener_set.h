// The listeners in force, and the making of the next set from a configuration.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/routing/listener.h"
#include "server/transport/ticket_keys.h"
#include "server/upstream/prober.h"
#include "server/upstream/resolver.h"

namespace idlegate {

// Lives on the control loop.
class ListenerSet {
 public:
  ListenerSet(EventLoop& control, size_t workers)
      : control_(control), resolver_(control), prober_(control), workers_(workers) {}

  // What it takes time to get for one listener.
  struct Loaded {
    std::shared_ptr<const ListenerConfig> config;
    std::optional<Address> address;  // Unset if it keeps its socket.
    std::shared_ptr<TlsContext> tls;
    std::vector<std::shared_ptr<TlsContext>> upstream_tls;  // For each of config->Served().
  };

  // The first step towards the next set: a function that reads certificates and looks names up. It
  // refers to nothing here, so any thread may call it. It throws std::runtime_error.
  [[nodiscard]] std::function<std::vector<Loaded>(const Config&)> Loader() const;
  // The second: binds what is new, and changes nothing. Throws std::runtime_error.
  Listeners Prepare(const std::vector<Loaded>& loaded);
  // Puts `next` in force, and returns the ports that are no longer used.
  std::vector<std::shared_ptr<Port>> Switch(Listeners next);
  [[nodiscard]] const Listeners& current() const { return current_; }

  // Sockets of an earlier process, for Prepare() to use. It takes the descriptors.
  void Inherit(const std::vector<ListeningSocket>& sockets, TicketKeys::State ticket_keys);
  // For sessions that an earlier process began under `config`.
  std::shared_ptr<const Listener> Revive(const std::shared_ptr<const ListenerConfig>& config);
  // Puts what an earlier process knew of its upstreams into the route for `config`, if any.
  void RestorePool(const ListenerConfig& config, UpstreamPool::State state);
  [[nodiscard]] bool InForce(const Port& port) const { return Current(&port) != nullptr; }
  [[nodiscard]] TicketKeys& ticket_keys() const { return *ticket_keys_; }

 private:
  struct Place {
    [[nodiscard]] bool IsFor(const ListenerConfig& config) const;

    std::string name;
    HostPort listen;
    std::shared_ptr<Port> port;
  };

  [[nodiscard]] std::shared_ptr<Port> FindPort(const ListenerConfig& config) const;
  // These two give what is in force, or null.
  [[nodiscard]] const Listener* Current(const Port* port) const;
  [[nodiscard]] const Listener* CurrentRoute(const Port* port, std::string_view route) const;
  [[nodiscard]] std::shared_ptr<const ListenerConfig> WithHookTls(
      const std::shared_ptr<const ListenerConfig>& moved) const;
  std::shared_ptr<Listener> Make(const std::shared_ptr<const ListenerConfig>& config,
                                 std::shared_ptr<Port> port);
  std::shared_ptr<Listener> MakeWithRoutes(const Loaded& loaded, const std::shared_ptr<Port>& port);

  void PutInForce(const Route& route);

  EventLoop& control_;
  Resolver resolver_;
  Prober prober_;
  size_t workers_;
  Listeners current_;
  std::vector<Place> places_;
  std::shared_ptr<TicketKeys> ticket_keys_ = TlsContext::NewTicketKeys();
};

}  // namespace idlegate
