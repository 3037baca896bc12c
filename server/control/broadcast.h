// Messages for many sessions, and what became of them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace idlegate {

// Immutable, and shared by all threads.
class Broadcast {
 public:
  struct Message {
    // The values go between nodes.
    enum class To : uint8_t { kIdentities, kPrefix, kListener };

    To to = To::kIdentities;
    std::vector<std::string> names;  // The identities, or the one prefix or listener.
    std::string body;
  };

  // Places in messages().
  using Choice = std::vector<uint32_t>;

  explicit Broadcast(std::vector<Message> messages);
  Broadcast(const Broadcast&) = delete;
  Broadcast& operator=(const Broadcast&) = delete;

  [[nodiscard]] const std::vector<Message>& messages() const { return messages_; }
  // Each identity that a message names, once.
  [[nodiscard]] std::vector<std::string_view> Identities() const;
  // No message goes to a prefix or a listener.
  [[nodiscard]] bool names_every_receiver() const {
    return by_prefix_.empty() && by_listener_.empty();
  }
  // Some message goes to identities or a prefix.
  [[nodiscard]] bool goes_by_identity() const {
    return !by_identity_.empty() || !by_prefix_.empty();
  }

  // Each adds to `choice`, which stays in order. A session with no identity has no prefix.
  void ChooseForIdentity(std::string_view identity, Choice& choice) const;
  void ChooseForPrefixes(std::string_view identity, Choice& choice) const;
  void ChooseForListener(std::string_view listener, Choice& choice) const;
  // All three.
  [[nodiscard]] Choice ChooseFor(std::string_view identity, std::string_view listener) const;

 private:
  using Index = std::unordered_map<std::string_view, Choice>;

  static void Choose(const Index& index, std::string_view name, Choice& choice);

  std::vector<Message> messages_;
  Index by_identity_;
  Index by_prefix_;
  Index by_listener_;
  std::vector<size_t> prefix_sizes_;  // Rising.
};

using BroadcastPtr = std::shared_ptr<const Broadcast>;

// What became of one message.
struct Reach {
  // A place whose sessions may have been left out of the counts.
  struct Unreached {
    std::string node;  // Empty: this one, or nodes that cannot be named.
    std::string cause;
  };

  void Add(const Reach& other);
  void Refuse(std::string_view why) {
    if (refused++ == 0) cause = why;
  }

  size_t sessions = 0;  // It is queued for these.
  size_t behind = 0;
  size_t refused = 0;
  std::string cause;  // Of one of the refusals.
  std::vector<Unreached> unreached;
};

// One for each message.
using Reaches = std::vector<Reach>;
using ReachHandler = std::function<void(Reaches)>;

// Returns a handler to call `parts` times, which gives `done` the reaches added up.
ReachHandler JoinReaches(size_t parts, ReachHandler done);

}  // namespace idlegate
