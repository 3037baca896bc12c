// Finds out which key the receiver derives from a secret that has no `whsec_`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/events/webhook_signer.h"

namespace idlegate {

class WebhookKey {
 public:
  explicit WebhookKey(std::string_view secret)
      : keys_(WebhookKeys(secret)), bare_(!keys_.empty() && keys_.front() == secret) {}

  // Empty: unsigned.
  [[nodiscard]] std::string current() const { return keys_.empty() ? "" : keys_[chosen_]; }

  // Returns whether the cause may be a secret that no library can use.
  bool Refused(long status) {
    // A receiver that does not catch its library's error refuses a signature with a 500.
    const bool in_doubt =
        bare_ && (status == 400 || status == 401 || status == 403 || (status == 500 && !settled_));
    if (in_doubt) chosen_ = (chosen_ + 1) % keys_.size();
    return in_doubt && keys_.size() == 1;
  }

  // Returns true when it settles on the decoded key. That takes two refusals of the secret's own
  // bytes, since one may have had another cause.
  bool Accepted() {
    wins_ = chosen_ == 0 ? 0 : wins_ + 1;
    settled_ = wins_ != 1;
    if (!settled_) chosen_ = 0;
    return wins_ == 2;
  }

 private:
  std::vector<std::string> keys_;
  bool bare_;
  size_t chosen_ = 0;
  size_t wins_ = 0;
  bool settled_ = false;
};

}  // namespace idlegate
