#include "server/handoff/message_socket.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace idlegate::handoff {
namespace {

constexpr size_t kDescriptorsPerCall = 253;  // The kernel's limit.
constexpr size_t kReadSize = size_t{64} << 10;
// Room for a whole message spares copies during the pause, but a size is only a claim.
constexpr size_t kMostReserved = size_t{256} << 20;

// The arguments of one sendmsg() or recvmsg().
struct Envelope {
  Envelope(const char* bytes, size_t size, size_t descriptors)
      : data{const_cast<char*>(bytes), size} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    if (descriptors == 0) return;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_SPACE(descriptors * sizeof(int));
  }

  alignas(cmsghdr) std::array<char, CMSG_SPACE(kDescriptorsPerCall * sizeof(int))> control{};
  iovec data;
  msghdr header{};
};

}  // namespace

MessageSocket::MessageSocket(UniqueFd fd, uint32_t version, std::string_view unread,
                             std::string_view unsent)
    : fd_(std::move(fd)), version_(version) {
  in_.Append(unread);
  out_.Append(unsent);
}

void MessageSocket::Send(Message message) {
  Queue(std::move(message));
  Flush();
}

void MessageSocket::Queue(Message message) {
  if (broken()) return;
  std::vector<int> descriptors;
  SecretBytes frame = Encode(std::move(message), version_, descriptors);
  if (out_.empty()) {
    out_ = BasicByteQueue(std::move(frame));
  } else {
    out_.Append(frame);
  }
  out_descriptors_.insert(out_descriptors_.end(), descriptors.begin(), descriptors.end());
}

// Descriptors ride on the earliest bytes, one byte for each full load. A message has a byte for
// each of its descriptors, so they never arrive after its end.
void MessageSocket::Flush() {
  while (!out_.empty()) {
    const size_t count = std::min(out_descriptors_.size(), kDescriptorsPerCall);
    Envelope envelope(out_.view().data(), count < out_descriptors_.size() ? 1 : out_.size(), count);
    if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(count * sizeof(int));
      std::copy_n(out_descriptors_.begin(), count, reinterpret_cast<int*>(CMSG_DATA(rights)));
    }
    const ssize_t sent = sendmsg(fd_.get(), &envelope.header, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    if (sent < 0) {
      write_error_ = errno;
      out_.Clear();
      // The reader then meets the end, and reports this.
      shutdown(fd_.get(), SHUT_RD);
      return;
    }
    out_.Take(sent);
    out_descriptors_.erase(out_descriptors_.begin(),
                           out_descriptors_.begin() + static_cast<ptrdiff_t>(count));
  }
}

std::optional<Message> MessageSocket::Receive() {
  do {
    const std::optional<FrameSize> size = PeekFrame(in_.view());
    if (!size) continue;
    if (size->bytes > in_.size()) {
      in_.Reserve(std::min(size->bytes, kMostReserved) + kReadSize);
      continue;
    }
    const size_t count = std::min(size->descriptors, in_descriptors_.size());
    Message message = Decode(in_.view().substr(0, size->bytes), {in_descriptors_.data(), count});
    in_.Take(size->bytes);
    in_descriptors_.erase(in_descriptors_.begin(),
                          in_descriptors_.begin() + static_cast<ptrdiff_t>(count));
    return message;
  } while (ReadMore());
  return std::nullopt;
}

bool MessageSocket::ReadMore() {
  std::array<char, kReadSize> bytes;
  Envelope envelope(bytes.data(), bytes.size(), kDescriptorsPerCall);
  const ssize_t size = recvmsg(fd_.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (size < 0 && errno == EAGAIN) return false;
  if (size <= 0) {
    const int error = size < 0 ? errno : write_error_;
    if (error == 0 || error == EPIPE || error == ECONNRESET)
      throw Error("the other process hung up");
    throw Error(std::string("the handoff socket failed: ") + std::strerror(error));
  }
  in_.Append({bytes.data(), static_cast<size_t>(size)});
  explicit_bzero(bytes.data(), size);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    const std::span descriptors(reinterpret_cast<const int*>(CMSG_DATA(rights)),
                                (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    for (const int fd : descriptors) in_descriptors_.emplace_back(fd);
  }
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) {
    // Winding up takes a few descriptors too.
    in_descriptors_.clear();
    throw Error("the descriptor limit is too low for all sessions");
  }
  return true;
}

}  // namespace idlegate::handoff
