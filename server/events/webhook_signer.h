// Signs a webhook's batches as Standard Webhooks prescribes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace idlegate {

// The keys that a receiver may derive from `secret`, the likeliest first. After `whsec_` comes
// base64. Without that prefix, the standard's libraries still decode the secret, while other
// receivers use its own bytes.
std::vector<std::string> WebhookKeys(std::string_view secret);

// The value of `webhook-signature`.
std::string WebhookSignature(std::string_view key, const std::string& id,
                             const std::string& timestamp, std::span<const std::string_view> body);

}  // namespace idlegate
