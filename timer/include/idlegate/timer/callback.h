// A move-only `void()` callable that keeps small captures inline.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace idlegate {

template <class F>
concept Callable = std::invocable<std::decay_t<F>&> && std::constructible_from<std::decay_t<F>, F>;

class Callback {
 public:
  // A callable up to this size that moves without throwing needs no allocation.
  static constexpr std::size_t kInlineSize = 24;

  Callback() = default;

  template <class F>
    requires(!std::same_as<std::decay_t<F>, Callback> && Callable<F>)
  Callback(F&& callable) {  // NOLINT(bugprone-forwarding-reference-overload): constrained.
    Emplace(std::forward<F>(callable));
  }

  Callback(Callback&& other) noexcept { Take(other); }
  Callback& operator=(Callback&& other) noexcept {
    if (this != &other) {
      Reset();
      Take(other);
    }
    return *this;
  }
  ~Callback() { Reset(); }

  explicit operator bool() const { return operations_ != nullptr; }

  // Needs a callable to be held.
  void operator()() { operations_->call(storage_.data()); }

  // Needs no callable to be held. Throws std::invalid_argument for a null or empty one.
  template <Callable F>
  void Emplace(F&& callable) {
    using Stored = std::decay_t<F>;
    RequireTarget<Stored>(callable);
    if constexpr (std::same_as<Stored, Callback>) {
      Take(callable);
    } else if constexpr (kFitsInline<Stored>) {
      ::new (storage_.data()) Stored(std::forward<F>(callable));
      operations_ = &kOperations<Stored>;
    } else {
      Emplace([boxed = std::make_unique<Stored>(std::forward<F>(callable))] { (*boxed)(); });
    }
  }

  void Reset() noexcept {
    const Operations* operations = std::exchange(operations_, nullptr);
    if (operations != nullptr && operations->destroy != nullptr) {
      operations->destroy(storage_.data());
    }
  }

  // Throws std::invalid_argument for a null pointer or an empty wrapper such as std::function.
  template <class F>
  static void RequireTarget(const F& callable) {
    // A lambda's conversion to bool is implicit, and says nothing.
    if constexpr (std::is_pointer_v<F> ||
                  (std::is_constructible_v<bool, F> && !std::is_convertible_v<F, bool>)) {
      if (!callable) throw std::invalid_argument("idlegate: the callback is empty");
    }
  }

 private:
  struct Operations {
    void (*call)(void*);
    void (*relocate)(void* from, void* to) noexcept;
    void (*destroy)(void*) noexcept;  // Null where there is nothing to do.
  };

  template <class F>
  static constexpr bool kFitsInline = sizeof(F) <= kInlineSize && alignof(F) <= alignof(void*) &&
                                      std::is_nothrow_move_constructible_v<F>;

  template <class F>
  static F& As(void* storage) {
    return *std::launder(static_cast<F*>(storage));
  }
  template <class F>
  static void Call(void* storage) {
    static_cast<void>(As<F>(storage)());
  }
  template <class F>
  static void Destroy(void* storage) noexcept {
    As<F>(storage).~F();
  }
  template <class F>
  static void Relocate(void* from, void* to) noexcept {
    ::new (to) F(std::move(As<F>(from)));
    Destroy<F>(from);
  }
  template <class F>
  static constexpr Operations kOperations{
      &Call<F>, &Relocate<F>, std::is_trivially_destructible_v<F> ? nullptr : &Destroy<F>};

  void Take(Callback& other) noexcept {
    operations_ = std::exchange(other.operations_, nullptr);
    if (operations_ != nullptr) operations_->relocate(other.storage_.data(), storage_.data());
  }

  const Operations* operations_ = nullptr;
  alignas(void*) std::array<std::byte, kInlineSize> storage_;
};

}  // namespace idlegate
