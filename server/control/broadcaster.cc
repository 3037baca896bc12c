#include "server/control/broadcaster.h"

#include <algorithm>

#include "server/worker/connection_driver.h"

namespace idlegate {
namespace {

// The budget for one turn. A session's messages are never split between turns.
constexpr size_t kReceiversPerTurn = 128;
constexpr size_t kSentBytesPerTurn = size_t{256} << 10;
// What a message costs beside its bytes, so that thousands of empty ones use up the budget too.
constexpr size_t kBytesPerMessage = 32;

class Broadcaster {
 public:
  Broadcaster(Worker& worker, std::shared_ptr<BroadcastFrames> frames, SessionIds only,
              ReachHandler done)
      : worker_(worker),
        frames_(std::move(frames)),
        broadcast_(frames_->broadcast()),
        only_(std::move(only)),
        done_(std::move(done)),
        reaches_(broadcast_.messages().size()) {}

  // Returns whether more is left.
  bool RunSlice() {
    visited_ = sent_bytes_ = 0;
    listener_ = nullptr;
    if (only_ ? VisitNamed() : VisitAll()) return true;
    frames_.reset();
    done_(std::move(reaches_));
    return false;
  }

 private:
  // This worker's view of the frames, which spares it their lock.
  struct KnownStyle {
    BroadcastFrames::Style style;
    std::vector<const BroadcastFrames::Frame*> frames;
  };

  [[nodiscard]] bool HasBudget() const {
    return visited_ < kReceiversPerTurn && sent_bytes_ < kSentBytesPerTurn;
  }

  bool VisitNamed() {
    while (next_named_ < only_->size() && HasBudget()) {
      ++visited_;
      Connection* connection = worker_.table().Find((*only_)[next_named_++]);
      if (connection != nullptr) Visit(*connection);
    }
    return next_named_ < only_->size();
  }

  bool VisitAll() {
    worker_.table().ForEach(after_, [this](Connection& connection) {
      after_ = connection.session.id();
      if (after_ >= first_newcomer_) return false;
      ++visited_;
      Visit(connection);
      return HasBudget();
    });
    return !HasBudget();
  }

  void Visit(Connection& connection) {
    if (!connection.session.live()) return;
    Choose(connection);
    if (choice_.empty()) return;
    SharedQueue output;
    Frame(connection, output);
    if (choice_.empty()) return;
    sent_bytes_ += output.size();

    ConnectionDriver driver(connection);
    std::string_view cause;
    const Relay::Sent sent = connection.session.Send(driver.step(), output, cause);
    driver.Run();
    for (const uint32_t message : choice_) {
      Reach& reach = reaches_[message];
      if (sent == Relay::Sent::kDone) ++reach.sessions;
      if (sent == Relay::Sent::kBusy) ++reach.behind;
      if (sent == Relay::Sent::kRefused) reach.Refuse(cause);
    }
  }

  void Choose(const Connection& connection) {
    if (const Listener& listener = connection.listener(); &listener != listener_) {
      listener_ = &listener;
      listeners_choice_.clear();
      for (const std::string& name : connection.binding->names) {
        broadcast_.ChooseForListener(name, listeners_choice_);
      }
    }
    choice_ = listeners_choice_;
    if (connection.session.identity().empty() || !broadcast_.goes_by_identity()) return;
    broadcast_.ChooseForPrefixes(connection.session.identity().text(), choice_);
    broadcast_.ChooseForIdentity(connection.session.identity().text(), choice_);
  }

  // Takes the messages that cannot be framed out of the choice.
  void Frame(const Connection& connection, SharedQueue& output) {
    const ProtocolState& state = connection.session.relay().state().framing;
    style_.Read(listener_->route.protocol, state);
    auto known = std::ranges::find(styles_, style_, &KnownStyle::style);
    if (known == styles_.end()) {
      known = styles_.insert(known, {style_});
      known->frames.resize(reaches_.size());
    }
    sent_bytes_ += choice_.size() * kBytesPerMessage;
    size_t kept = 0;
    for (const uint32_t message : choice_) {
      const BroadcastFrames::Frame*& frame = known->frames[message];
      if (frame == nullptr) frame = &frames_->Get(style_, state, message);
      if (frame->bytes) {
        output.Append(frame->bytes);
        choice_[kept++] = message;
      } else {
        reaches_[message].Refuse(frame->cause);
      }
    }
    choice_.resize(kept);
  }

  Worker& worker_;
  std::shared_ptr<BroadcastFrames> frames_;
  const Broadcast& broadcast_;
  const SessionIds only_;
  const ReachHandler done_;
  Reaches reaches_;

  const SessionId first_newcomer_ = worker_.shared().next_id;
  SessionId after_ = 0;
  size_t next_named_ = 0;
  size_t visited_ = 0;
  size_t sent_bytes_ = 0;

  const Listener* listener_ = nullptr;  // Of the latest session in this slice.
  Broadcast::Choice listeners_choice_;
  Broadcast::Choice choice_;
  BroadcastFrames::Style style_;
  std::vector<KnownStyle> styles_;
};

}  // namespace

void StartBroadcast(Worker& worker, std::shared_ptr<BroadcastFrames> frames, SessionIds only,
                    ReachHandler done) {
  worker.RunInSlices([broadcaster = std::make_shared<Broadcaster>(
                          worker, std::move(frames), std::move(only), std::move(done))] {
    return broadcaster->RunSlice();
  });
}

}  // namespace idlegate
