#include "server/control/broadcast.h"

#include <algorithm>
#include <set>

namespace idlegate {

Broadcast::Broadcast(std::vector<Message> messages) : messages_(std::move(messages)) {
  std::set<size_t> sizes;
  for (uint32_t place = 0; place < messages_.size(); ++place) {
    const Message& message = messages_[place];
    Index& index = message.to == Message::To::kIdentities ? by_identity_
                   : message.to == Message::To::kPrefix   ? by_prefix_
                                                          : by_listener_;
    for (const std::string& name : message.names) {
      Choice& choice = index[name];
      if (choice.empty() || choice.back() != place) choice.push_back(place);
      if (message.to == Message::To::kPrefix) sizes.insert(name.size());
    }
  }
  prefix_sizes_.assign(sizes.begin(), sizes.end());
}

std::vector<std::string_view> Broadcast::Identities() const {
  std::vector<std::string_view> identities;
  identities.reserve(by_identity_.size());
  for (const auto& [identity, choice] : by_identity_) identities.push_back(identity);
  return identities;
}

void Broadcast::Choose(const Index& index, std::string_view name, Choice& choice) {
  if (index.empty()) return;
  const auto found = index.find(name);
  if (found == index.end()) return;
  const auto added = choice.insert(choice.end(), found->second.begin(), found->second.end());
  std::inplace_merge(choice.begin(), added, choice.end());
}

void Broadcast::ChooseForIdentity(std::string_view identity, Choice& choice) const {
  Choose(by_identity_, identity, choice);
}

void Broadcast::ChooseForPrefixes(std::string_view identity, Choice& choice) const {
  for (const size_t size : prefix_sizes_) {
    if (identity.empty() || size > identity.size()) return;
    Choose(by_prefix_, identity.substr(0, size), choice);
  }
}

void Broadcast::ChooseForListener(std::string_view listener, Choice& choice) const {
  Choose(by_listener_, listener, choice);
}

Broadcast::Choice Broadcast::ChooseFor(std::string_view identity, std::string_view listener) const {
  Choice choice;
  ChooseForListener(listener, choice);
  ChooseForPrefixes(identity, choice);
  ChooseForIdentity(identity, choice);
  return choice;
}

void Reach::Add(const Reach& other) {
  sessions += other.sessions;
  behind += other.behind;
  refused += other.refused;
  if (cause.empty()) cause = other.cause;
  unreached.insert(unreached.end(), other.unreached.begin(), other.unreached.end());
}

ReachHandler JoinReaches(size_t parts, ReachHandler done) {
  struct Sum {
    size_t left;
    ReachHandler done;
    Reaches reaches;
  };
  return [sum = std::make_shared<Sum>(Sum{parts, std::move(done)})](const Reaches& part) {
    sum->reaches.resize(part.size());
    for (size_t i = 0; i < part.size(); ++i) sum->reaches[i].Add(part[i]);
    if (--sum->left == 0) sum->done(std::move(sum->reaches));
  };
}

}  // namespace idlegate
