// Which identities this node holds, through their sessions or through `offline_grace`.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/events/event_format.h"
#include "server/net/alarm.h"

namespace idlegate {

enum class ClaimOutcome : uint8_t {
  kGranted,
  kTaken,      // A session has the identity.
  kContested,  // Another client claims it, and may yet be turned away.
};

class Presence {
 public:
  // What this node has of one identity.
  struct Holding {
    Identity identity;
    TimePoint since;
    std::vector<SessionId> sessions;  // Newest first. None during a grace.
    TimePoint presented;              // When the first of them gave its name.
    bool replaces = false;            // It did so under `duplicates: replace`.
  };

  enum class Change : uint8_t { kArrived, kChanged, kLeft };

  // One for each session, so that an identity with one session costs one allocation.
  struct Member {
    Identity identity;
    SessionId session = 0;  // 0 stands in for the sessions during a grace.
    TimePoint since;
    TimePoint presented;
    bool replaces = false;
  };

  // What a takeover carries.
  struct State {
    struct Grace {
      TimePoint end;
      std::string details;
    };

    std::vector<Member> members;  // By identity, and then newest first.
    std::map<std::string, Grace, std::less<>> graces;
    std::map<std::string, SessionId, std::less<>> claims;
  };

  class Listener {
   public:
    // `details` has the members of the `online` or `offline` that kArrived or kLeft may cause.
    virtual void OnChange(Change change, const Identity& identity, TimePoint time,
                          std::string_view details) = 0;
    virtual void OnReplaced(SessionId session) = 0;

   protected:
    ~Listener() = default;
  };

  Presence(EventLoop& loop, Listener& listener) : loop_(loop), listener_(listener) {}

  // Of two sessions under `replace`, the one that gave its name later stays, in whatever order
  // they open. Here and in Close(), `session` is what EventFormat::WriteSession() wrote.
  void Open(const SessionEvent& event, std::string_view session);
  // For kClientFinished and kClose; the second of the two does nothing.
  void Close(const SessionEvent& event, std::string_view session);
  ClaimOutcome Claim(SessionId session, const Identity& identity);
  // Returns whether the session had that claim.
  bool DropClaim(SessionId session, const Identity& identity);

  [[nodiscard]] std::optional<Holding> Find(std::string_view identity, size_t max_sessions) const;
  // The first identity that sorts after `identity`, or an empty one.
  [[nodiscard]] Identity Next(std::string_view identity) const;
  [[nodiscard]] size_t size() const { return size_; }

  // Graces run from RunGraces() to StopGraces(). Their deadlines do not move.
  void RunGraces();
  void StopGraces();
  void EndGraces();
  // When the last grace ends, or TimePoint::min().
  [[nodiscard]] TimePoint LastGraceEnd() const;

  [[nodiscard]] State Export() const;
  // Throws std::runtime_error if the state is impossible.
  void Import(State state);

 private:
  // By identity and then newest first. An identity alone matches all its members.
  struct Order {
    using is_transparent = void;
    bool operator()(const Member& a, const Member& b) const {
      const int order = a.identity.text().compare(b.identity.text());
      return order != 0 ? order < 0 : a.session > b.session;
    }
    bool operator()(const Member& a, std::string_view b) const { return a.identity.text() < b; }
    bool operator()(std::string_view a, const Member& b) const { return a < b.identity.text(); }
  };

  struct Grace {
    Grace(Presence& presence, const Identity& identity, TimePoint until, std::string members);

    TimePoint end;
    std::string details;
    Alarm alarm;
  };

  using Members = std::set<Member, Order>;

  [[nodiscard]] bool Names(Members::const_iterator member, std::string_view identity) const {
    return member != members_.end() && member->identity.text() == identity;
  }
  // Removes the sessions that came before `newcomer`. Returns false if a later one replaces it.
  bool ReplaceOlder(const Member& newcomer);
  void EndGrace(const Identity& identity);
  const std::string& OfflineDetails(std::string_view session, CloseReason reason);

  EventLoop& loop_;
  Listener& listener_;
  std::string offline_details_;
  Members members_;
  size_t size_ = 0;
  std::map<std::string, Grace, std::less<>> graces_;
  std::map<std::string, SessionId, std::less<>> claims_;
};

}  // namespace idlegate
