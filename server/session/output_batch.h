// Gathers what one step has for one side into a single write.
#pragma once

#include <string>
#include <string_view>

namespace idlegate {

// While the output is one stretch of the input, it is not copied.
class OutputBatch {
 public:
  // `bytes` must last until the batch is cleared.
  void Refer(std::string_view bytes) {
    if (!copied_.empty() || (!run_.empty() && run_.data() + run_.size() != bytes.data())) {
      Copied().append(bytes);
    } else {
      run_ = {run_.empty() ? bytes.data() : run_.data(), run_.size() + bytes.size()};
    }
  }
  // The end of the output, to append to.
  std::string& Copied() {
    copied_.append(run_);
    run_ = {};
    return copied_;
  }
  // Notes that it holds more than heartbeats.
  void MarkData() { has_data_ = true; }

  [[nodiscard]] std::string_view bytes() const { return copied_.empty() ? run_ : copied_; }
  [[nodiscard]] bool has_data() const { return has_data_; }

  void Clear() {
    run_ = {};
    has_data_ = false;
    copied_.clear();
    if (copied_.capacity() > kKeptCapacity) Free();
  }
  // Needs it to be empty.
  void Free() { copied_.shrink_to_fit(); }

 private:
  static constexpr size_t kKeptCapacity = size_t{1} << 20;

  std::string_view run_;
  std::string copied_;
  bool has_data_ = false;
};

}  // namespace idlegate
