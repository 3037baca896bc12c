#include "server/net/shared_queue.h"

#include <algorithm>

namespace idlegate {

SharedBytes::~SharedBytes() {
  if (account_ != nullptr) *account_ -= static_cast<int64_t>(memory());
}

void SharedBytes::ChargeTo(std::atomic<int64_t>& account) const {
  if (account_ != nullptr) return;
  account_ = &account;
  account += static_cast<int64_t>(memory());
}

template <typename Visit>
void SharedQueue::ForEach(Visit visit) const {
  std::string_view own = own_.view();
  for (const Piece& piece : std::span(pieces_).subspan(first_)) {
    std::string_view bytes = piece.shared ? piece.shared->view() : own.substr(0, piece.size);
    if (!piece.shared) own.remove_prefix(piece.size);
    bytes.remove_prefix(bytes.size() - piece.size);
    if (!visit(piece, bytes)) return;
  }
}

void SharedQueue::Append(std::string_view copied) {
  if (copied.empty()) return;
  if (empty() || pieces_.back().shared) pieces_.push_back({nullptr, 0});
  pieces_.back().size += copied.size();
  size_ += copied.size();
  own_.Append(copied);
}

void SharedQueue::Append(std::shared_ptr<const SharedBytes> shared, size_t taken) {
  const size_t size = shared->view().size() - taken;
  if (size == 0) return;
  pieces_.push_back({std::move(shared), size});
  size_ += size;
}

void SharedQueue::Append(SharedQueue& other) {
  other.ForEach([this](const Piece& piece, std::string_view bytes) {
    if (piece.shared) {
      pieces_.push_back(piece);
      size_ += piece.size;
    } else {
      Append(bytes);
    }
    return true;
  });
  other.Clear();
}

std::string_view SharedQueue::Front(std::span<char> scratch) const {
  std::string_view front;
  ForEach([&](const Piece&, std::string_view bytes) {
    if (front.empty() && bytes.size() >= std::min(size_, scratch.size())) {
      front = bytes;
      return false;
    }
    const size_t copied = bytes.copy(scratch.data() + front.size(), scratch.size() - front.size());
    front = {scratch.data(), front.size() + copied};
    return front.size() < scratch.size();
  });
  return front;
}

std::vector<std::pair<std::string_view, std::shared_ptr<const SharedBytes>>> SharedQueue::Runs()
    const {
  decltype(Runs()) runs;
  ForEach([&runs](const Piece& piece, std::string_view bytes) {
    runs.emplace_back(bytes, piece.shared);
    return true;
  });
  return runs;
}

void SharedQueue::Take(size_t count) {
  if (count == size_) return Clear();
  size_ -= count;
  while (count != 0) {
    Piece& piece = pieces_[first_];
    const size_t part = std::min(count, piece.size);
    if (!piece.shared) own_.Take(part);
    count -= part;
    piece.size -= part;
    if (piece.size == 0) pieces_[first_++].shared.reset();
  }
  // Moving the rest only once as many have been taken keeps the cost linear.
  if (first_ * 2 >= pieces_.size()) {
    pieces_.erase(pieces_.begin(), pieces_.begin() + static_cast<ptrdiff_t>(first_));
    first_ = 0;
  }
}

void SharedQueue::Clear() {
  pieces_ = std::vector<Piece>();
  first_ = size_ = 0;
  if (!own_.empty()) own_.Clear();
}

}  // namespace idlegate
