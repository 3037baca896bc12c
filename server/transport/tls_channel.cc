#include "server/transport/tls_channel.h"

#include "server/net/assert.h"
#include "server/transport/openssl_connection.h"

namespace idlegate {
namespace {

thread_local const char* last_error = "";

}  // namespace

// An idle channel with a movable suite has neither.
struct TlsChannel::Transient {
  std::optional<OpenSslConnection> openssl;
  std::string partial_record;
};

TlsChannel::TlsChannel(const TlsContext& context) : transient_(std::make_unique<Transient>()) {
  transient_->openssl.emplace(context.context_);
}

TlsChannel::TlsChannel(const TlsContext& context, const std::string& host)
    : transient_(std::make_unique<Transient>()) {
  transient_->openssl.emplace(context.context_,
                              context.server_name_.empty() ? host : context.server_name_);
}

TlsChannel::TlsChannel(const State& state) {
  records_.Begin(state.records);
  if (state.partial_record.empty()) return;
  transient_ = std::make_unique<Transient>();
  transient_->partial_record = state.partial_record;
}

TlsChannel::~TlsChannel() = default;

TlsChannel::State TlsChannel::Save() const {
  IDLEGATE_ASSERT(movable());
  return {records_.state(), transient_ ? transient_->partial_record : ""};
}

OpenSslConnection* TlsChannel::openssl() const {
  return transient_ && transient_->openssl ? &*transient_->openssl : nullptr;
}

bool TlsChannel::established() const { return movable() || openssl()->established(); }

bool TlsChannel::mid_record() const {
  return movable() ? transient_ != nullptr : openssl()->mid_record();
}

size_t TlsChannel::partial_record_size() const {
  return transient_ ? transient_->partial_record.size() : 0;
}

TlsChannel::Status TlsChannel::Receive(std::string_view received, std::string& plain,
                                       std::string& wire, TlsPeer* peer) {
  if (!established()) {
    openssl()->Handshake(received, wire);
    if (established()) {
      if (peer != nullptr) *peer = openssl()->Peer();
      if (const auto state = openssl()->ExportRecords()) {
        transient_.reset();
        records_.Begin(*state);
      }
    }
  }
  if (!movable() && established()) openssl()->Receive(received, plain, wire);
  const char* failure = movable() ? ReceiveRecords(received, plain, wire) : openssl()->failure();
  if (failure != nullptr) {
    last_error = failure;
    return Status::kFailed;
  }
  const bool closed = movable() ? records_.state().close_received : openssl()->closed();
  return closed ? Status::kClosed : Status::kOpen;
}

// Only a record that straddles two reads is copied.
const char* TlsChannel::ReceiveRecords(std::string_view received, std::string& plain,
                                       std::string& wire) {
  while (transient_ && !received.empty()) {
    std::string& partial = transient_->partial_record;
    const std::string_view more =
        received.substr(0, TlsRecords::RecordSize(partial) - partial.size());
    received.remove_prefix(more.size());
    std::string_view rest = partial.append(more);
    const char* failure = records_.Receive(rest, plain, wire);
    if (failure != nullptr || rest.empty() || records_.state().close_received) transient_.reset();
    if (failure != nullptr) return failure;
  }
  const char* failure = records_.Receive(received, plain, wire);
  // Whatever follows close_notify is ignored (RFC 8446, 6.1).
  if (failure == nullptr && !received.empty() && !records_.state().close_received) {
    transient_ = std::make_unique<Transient>();
    transient_->partial_record = received;
  }
  return failure;
}

bool TlsChannel::Send(std::string_view plain, std::string& wire) {
  if (movable()) return records_.Send(plain, wire);
  openssl()->Send(plain, wire);
  return openssl()->failure() == nullptr;
}

void TlsChannel::Close(std::string& wire) {
  movable() ? records_.Close(wire) : openssl()->Close(wire);
}

std::string TlsChannel::LastError() { return last_error; }

}  // namespace idlegate
