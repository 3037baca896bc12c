// Looks after the listeners' TLS as time passes: it takes up changed files, warns of expiry, and
// rotates the ticket keys. While no listener has TLS it sets no timer.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/net/alarm.h"
#include "server/net/background.h"
#include "server/routing/listener_set.h"

namespace idlegate {

// Lives on the control loop, and touches files only from another thread.
class CertificateWatch {
 public:
  // Calls its argument once every worker has begun a new turn.
  using RollCall = std::function<void(std::function<void()>)>;

  CertificateWatch(EventLoop& control, ListenerSet& listeners, RollCall roll_call);

  // For when other listeners have come into force.
  void Follow();

 private:
  struct Watched {
    std::string title;  // For the log.
    std::shared_ptr<TlsContext> context;
    FileStamps seen;
    std::string failure;
  };

  // What a look at one context's files has found.
  struct Finding {
    FileStamps stamps;
    std::shared_ptr<TlsContext> renewed;
    std::string failure;
  };

  static Finding Examine(const TlsContext::Origin& origin, const FileStamps& seen);

  void Tick();
  void Look();
  void TakeUp(Watched& watched, Finding finding);
  void WarnOfExpiry();

  EventLoop& control_;
  ListenerSet& listeners_;
  RollCall roll_call_;
  std::vector<Watched> watched_;
  uint64_t generation_ = 0;  // Of `watched_`.
  bool looking_ = false;
  std::set<std::string> warned_;
  TimePoint warn_again_;
  Alarm alarm_;
  Background background_;
};

}  // namespace idlegate
