// A value that takes one pointer until it is needed, for state that an idle session does without.
#pragma once

#include <memory>

namespace idlegate {

template <typename T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy& other) : value_(other ? std::make_unique<T>(*other) : nullptr) {}
  Lazy(Lazy&&) noexcept = default;
  Lazy& operator=(Lazy other) noexcept {
    value_ = std::move(other.value_);
    return *this;
  }

  // Makes the value if there is none.
  T& Get() {
    if (!value_) value_ = std::make_unique<T>();
    return *value_;
  }
  void Reset() { value_.reset(); }

  explicit operator bool() const { return value_ != nullptr; }
  [[nodiscard]] const T* get() const { return value_.get(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return value_.get(); }
  const T* operator->() const { return value_.get(); }

 private:
  std::unique_ptr<T> value_;
};

}  // namespace idlegate
