// Answers one session's questions about backends, from its listener's pool.
#pragma once

#include "server/session/backends.h"
#include "server/worker/worker_parts.h"

namespace idlegate {

// Made for one bout of work on the connection.
class ConnectionBackends final : public Backends {
 public:
  ConnectionBackends(WorkerParts& worker, Connection& connection)
      : worker_(worker), connection_(connection) {}

  UpstreamProbe ProbeDue(bool answers) override;
  void Heard() override;
  void WithdrawProbe(TimePoint asked) override;
  TimePoint SilentSince(TimePoint asked, bool answers) override;

  void Answered() override;
  void Failed(std::string_view cause) override;
  void Ended() override { pool().Ended(connection_.backend, Now()); }

  [[nodiscard]] Address address() const override { return pool().AddressOf(connection_.backend); }
  [[nodiscard]] Standing standing() const override {
    return pool().StandingOf(connection_.backend);
  }
  [[nodiscard]] bool AnyUp() const override { return pool().AnyUp(); }
  bool AnyProven() override { return pool().AnyProven(Now()); }
  Motive MotiveOf(const Address& backend, TimePoint ended) override {
    return pool().MotiveOf(backend, ended);
  }

  Turn TakeTurn() override;
  void AwaitTurn(bool urgent) override {
    worker_.redials.Add(connection_.binding->route.pool, connection_.session.id(), urgent);
  }

 private:
  [[nodiscard]] UpstreamPool& pool() const { return connection_.pool(); }
  [[nodiscard]] TimePoint Now() const { return worker_.io.kernel().Now(); }
  [[nodiscard]] std::string Describe() const;

  WorkerParts& worker_;
  Connection& connection_;
};

}  // namespace idlegate
