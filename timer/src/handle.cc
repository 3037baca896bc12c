#include <idlegate/timer/handle.h>

#include <atomic>

namespace idlegate::detail {
namespace {

std::uint32_t NewPoolId() {
  static std::atomic<std::uint32_t> last{0};
  std::uint32_t id = 0;
  while (id == 0) id = ++last;
  return id;
}

}  // namespace

CallbackPool::CallbackPool()
    : id_(NewPoolId()), free_(kPrefetchDistance), free_top_(free_.data() + kPrefetchDistance) {}

CallbackPool::~CallbackPool() {
  // A callback's destructor may cancel timers. Under a new id, it finds every handle stale.
  id_ = NewPoolId();
  // By index, because it may also add one, and so a block.
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    for (CallbackNode& node : blocks_[i]) node.callback.Reset();
  }
}

void CallbackPool::Grow() {
  constexpr std::size_t kBlockSize = 256;
  free_.resize(kPrefetchDistance + (blocks_.size() + 1) * kBlockSize);
  free_top_ = free_.data() + kPrefetchDistance;
  std::vector<CallbackNode>& block = blocks_.emplace_back(kBlockSize);
  for (auto node = block.rbegin(); node != block.rend(); ++node) *free_top_++ = &*node;
}

}  // namespace idlegate::detail
