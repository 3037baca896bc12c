// How a session and its client are named.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

namespace idlegate {

// Rises from 1 within a boot. Users see it in hex, behind the boot.
using SessionId = uint64_t;

// A client's name: one immutable copy that its session, its events and presence all share. It is
// the size of one pointer. Copies may live on different threads.
class Identity {
 public:
  Identity() = default;
  explicit Identity(std::string_view text) {
    if (text.empty()) return;
    header_ = new (::operator new(sizeof(Header) + text.size()))
        Header{1, static_cast<uint32_t>(text.size())};
    std::memcpy(characters(), text.data(), text.size());
  }
  Identity(const Identity& other) : header_(other.header_) {
    if (header_ != nullptr) header_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Identity(Identity&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Identity& operator=(Identity other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Identity() {
    if (header_ != nullptr && header_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      ::operator delete(header_);
    }
  }

  [[nodiscard]] bool empty() const { return header_ == nullptr; }
  [[nodiscard]] std::string_view text() const {
    return empty() ? std::string_view() : std::string_view(characters(), header_->size);
  }

 private:
  struct Header {
    std::atomic<uint32_t> owners;
    uint32_t size;
  };

  [[nodiscard]] char* characters() const { return reinterpret_cast<char*>(header_ + 1); }

  Header* header_ = nullptr;
};

}  // namespace idlegate
