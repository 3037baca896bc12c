#include "server/control/single_sends.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace idlegate {
namespace {

// Each send carries its own copy of the body.
constexpr size_t kMaxSendsUnderWay = 64;
constexpr size_t kMaxBytesUnderWay = size_t{2} << 20;

class SingleSender : public std::enable_shared_from_this<SingleSender> {
 public:
  SingleSender(SingleSends sends, ReachHandler done)
      : sends_(std::move(sends)),
        done_(std::move(done)),
        reaches_(sends_.broadcast->messages().size()) {}

  // An answer that comes at once only leaves work for the loop, so that the stack stays flat.
  void Advance() {
    if (std::exchange(advancing_, true)) return;
    while (failure_.empty() && under_way_ < kMaxSendsUnderWay && bytes_ < kMaxBytesUnderWay) {
      if (ready_.empty() && !AdmitNext()) break;
      Receiver receiver = std::move(ready_.front());
      ready_.pop_front();
      if (!receiver.unsent.empty()) SendNext(std::move(receiver));
    }
    advancing_ = false;
    if (under_way_ == 0) Finish();
  }

 private:
  struct Receiver {
    size_t number;
    Broadcast::Choice unsent;  // The next is last.
  };

  bool AdmitNext() {
    if (admitted_ == sends_.receivers) return false;
    ready_.push_back({admitted_, sends_.choose(admitted_)});
    std::ranges::reverse(ready_.back().unsent);
    ++admitted_;
    return true;
  }

  void SendNext(Receiver receiver) {
    const size_t number = receiver.number;
    const std::string& body = sends_.broadcast->messages()[receiver.unsent.back()].body;
    ++under_way_;
    bytes_ += body.size();
    sends_.send(number, body,
                [self = shared_from_this(), receiver = std::move(receiver),
                 size = body.size()](Reach reach) mutable {
                  self->bytes_ -= size;
                  self->Answered(std::move(receiver), std::move(reach));
                });
  }

  void Answered(Receiver receiver, Reach reach) {
    --under_way_;
    if (reach.unreached.empty()) {
      reaches_[receiver.unsent.back()].Add(reach);
      receiver.unsent.pop_back();
    } else {
      failure_ = std::move(reach.unreached);
    }
    ready_.push_back(std::move(receiver));
    Advance();
  }

  void Finish() {
    for (; !ready_.empty() || AdmitNext(); ready_.pop_front()) {
      for (const uint32_t place : ready_.front().unsent) {
        if (reaches_[place].unreached.empty()) reaches_[place].unreached = failure_;
      }
    }
    done_(std::move(reaches_));
  }

  SingleSends sends_;
  ReachHandler done_;
  Reaches reaches_;
  std::deque<Receiver> ready_;
  std::vector<Reach::Unreached> failure_;
  size_t admitted_ = 0;
  size_t under_way_ = 0;
  size_t bytes_ = 0;
  bool advancing_ = false;
};

}  // namespace

void SendSingly(SingleSends sends, ReachHandler done) {
  std::make_shared<SingleSender>(std::move(sends), std::move(done))->Advance();
}

}  // namespace idlegate
