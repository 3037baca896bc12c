// Whole messages, with their descriptors, over a non-blocking Unix stream socket.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/handoff/messages.h"
#include "server/net/byte_queue.h"
#include "server/net/unique_fd.h"

namespace idlegate::handoff {

class MessageSocket {
 public:
  // `unread` and `unsent` are what an earlier holder of this end had left.
  explicit MessageSocket(UniqueFd fd, uint32_t version = kFormatVersion,
                         std::string_view unread = {}, std::string_view unsent = {});

  // Sends what the socket takes, and keeps the rest for Flush(). The message's descriptors must
  // stay open until then.
  void Send(Message message);
  // As Send(), but leaves all of it to Flush().
  void Queue(Message message);
  void Flush();

  // The next message, if all of it has come. Throws Error at the end of the stream or a fault.
  std::optional<Message> Receive();

  // Of the format that it writes. It reads any.
  [[nodiscard]] uint32_t version() const { return version_; }
  void set_version(uint32_t version) { version_ = version; }
  [[nodiscard]] int fd() const { return fd_.get(); }
  int Release() { return fd_.Release(); }
  // A write has failed, and nothing more is sent. What the peer said first can still be read.
  [[nodiscard]] bool broken() const { return write_error_ != 0; }
  [[nodiscard]] std::string_view unread() const { return in_.view(); }
  [[nodiscard]] std::string_view unsent() const { return out_.view(); }

 private:
  bool ReadMore();

  UniqueFd fd_;
  uint32_t version_;
  BasicByteQueue<SecretBytes> in_;
  BasicByteQueue<SecretBytes> out_;
  std::vector<UniqueFd> in_descriptors_;
  std::deque<int> out_descriptors_;
  int write_error_ = 0;
};

}  // namespace idlegate::handoff
