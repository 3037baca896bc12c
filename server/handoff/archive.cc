#include "server/handoff/archive.h"

#include <bit>
#include <cmath>

namespace idlegate::handoff {

Archive::Archive(std::string& bytes, std::vector<int>& descriptors)
    : out_(&bytes), out_descriptors_(&descriptors) {}

Archive::Archive(std::string_view bytes, std::span<const UniqueFd> descriptors)
    : in_(bytes), in_descriptors_(descriptors) {}

void Archive::ExpectEnd() const {
  if (!in_.empty() || !in_descriptors_.empty()) throw Error("a message goes on past its end");
}

std::string_view Archive::Take(size_t size) {
  if (size > in_.size()) throw Error("a message is cut short");
  const std::string_view taken(in_.data(), size);
  in_.remove_prefix(size);
  return taken;
}

uint64_t Archive::Number(uint64_t value, uint64_t max) {
  if (reading()) {
    value = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<uint8_t>(Take(1)[0]);
      if (shift == 63 && byte > 1) throw Error("a number is too long");
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
  } else {
    uint64_t rest = value;
    for (; rest >= 0x80; rest >>= 7) out_->push_back(static_cast<char>(rest | 0x80));
    out_->push_back(static_cast<char>(rest));
  }
  if (value > max) throw Error("a value is out of range");
  return value;
}

size_t Archive::Count(size_t count) { return Number(count, reading() ? in_.size() : SIZE_MAX); }

void Archive::Text(std::string& text) {
  const size_t size = Number(text.size());
  if (reading()) {
    text = Take(size);
  } else {
    out_->append(text);
  }
}

uint64_t Archive::Fixed(uint64_t value) {
  std::array<uint8_t, 8> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(value >> (8 * i));
  Raw(bytes);
  value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) value |= uint64_t{bytes[i]} << (8 * i);
  return value;
}

void Archive::Raw(std::span<uint8_t> bytes) {
  if (reading()) {
    Take(bytes.size()).copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  } else {
    out_->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
}

void Archive::Descriptor(int& fd) {
  if (!Flag(fd >= 0)) return;
  if (!reading()) return out_descriptors_->push_back(fd);
  if (in_descriptors_.empty()) throw Error("a message lacks a descriptor");
  fd = in_descriptors_.front().get();
  in_descriptors_ = in_descriptors_.subspan(1);
}

void Fields(Archive& archive, int64_t& value) {
  value = static_cast<int64_t>(archive.Fixed(static_cast<uint64_t>(value)));
}

void Fields(Archive& archive, double& value) {
  value = std::bit_cast<double>(archive.Fixed(std::bit_cast<uint64_t>(value)));
  if (!std::isfinite(value)) throw Error("a fraction is not a number");
}

void Fields(Archive& archive, Duration& value) {
  int64_t nanoseconds = std::chrono::nanoseconds(value).count();
  archive(nanoseconds);
  value = std::chrono::nanoseconds(nanoseconds);
}

void Fields(Archive& archive, TimePoint& value) {
  Duration since_boot = value.time_since_epoch();
  archive(since_boot);
  value = TimePoint(since_boot);
}

}  // namespace idlegate::handoff
