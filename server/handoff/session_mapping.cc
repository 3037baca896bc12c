// A session on its way to another process, field by field. This checks each value's range, and
// transfer::Import() checks that the values fit together.
#include "server/handoff/mapping.h"

namespace idlegate::handoff {

void Map(Mapper& mapper, int64_t& wire, Stamp& stamp) {
  TimePoint time = stamp.time();
  Map(mapper, wire, time);
  Require(time >= TimePoint(), "a time lies before the boot");
  if (mapper.reading) stamp = time;
}

void Map(Mapper& mapper, int64_t& wire, RoughDuration& rough) {
  Duration span = rough.value();
  Map(mapper, wire, span);
  rough = RoughDuration::Of(std::clamp<Duration>(span, {}, std::chrono::hours(24)));
}

void Map(Mapper& mapper, wire::Framing& wire, SavedState& saved) {
  if (mapper.reading) {
    Require(wire.tags_size() == wire.numbers_size(), "a framer's tag lacks its number");
    for (int i = 0; i < wire.tags_size(); ++i) saved[wire.tags(i)] = wire.numbers(i);
    return;
  }
  for (const auto& [tag, number] : saved) {
    wire.add_tags(tag);
    wire.add_numbers(number);
  }
}

void Map(Mapper& mapper, google::protobuf::RepeatedPtrField<wire::Run>& wire, SharedQueue& queue) {
  if (!mapper.reading) {
    for (const auto& [bytes, shared] : queue.Runs()) {
      wire::Run& run = *wire.Add();
      if (!shared) {
        run.set_bytes(std::string(bytes));
        continue;
      }
      const auto [entry, first_use] = mapper.shared_written.try_emplace(
          shared.get(), static_cast<uint32_t>(mapper.shared_written.size()));
      if (first_use) run.set_bytes(std::string(shared->view()));
      run.set_shared(entry->second);
      run.set_taken(shared->view().size() - bytes.size());
    }
    return;
  }
  auto& known = mapper.shared_read;
  for (wire::Run& run : wire) {
    if (!run.has_shared()) {
      queue.Append(run.bytes());
      continue;
    }
    if (run.shared() == known.size())
      known.push_back(std::make_shared<SharedBytes>(std::move(*run.mutable_bytes())));
    Require(run.shared() < known.size() && run.taken() < known[run.shared()]->view().size(),
            "a queue lacks a shared frame");
    queue.Append(known[run.shared()], run.taken());
  }
}

void Map(Mapper& mapper, wire::Session::Phase& wire, Phase& value) {
  using enum Phase;
  using Wire = wire::Session;
  MapEnum(mapper, "the phase", wire, value,
          {{Wire::ACCEPTED, kAccepted},
           {Wire::TRANSPORT, kTransport},
           {Wire::GREETING, kGreeting},
           {Wire::AUTHORIZING, kAuthorizing},
           {Wire::CLAIMING, kClaiming},
           {Wire::ANSWER, kAnswer},
           {Wire::REFUSING, kRefusing},
           {Wire::RUNNING, kRunning},
           {Wire::CLOSING, kClosing}});
}

void Map(Mapper& mapper, wire::Session::FirstToFinish& wire, FirstToFinish& value) {
  using enum FirstToFinish;
  using Wire = wire::Session;
  MapEnum(mapper, "the first to finish", wire, value,
          {{Wire::NEITHER, kNeither}, {Wire::CLIENT, kClient}, {Wire::UPSTREAM, kUpstream}});
}

void Map(Mapper& mapper, wire::Session::Status& wire, Registration::Status& value) {
  using enum Registration::Status;
  using Wire = wire::Session;
  MapEnum(mapper, "the registration", wire, value,
          {{Wire::UNREPORTED, kUnreported}, {Wire::CLAIMED, kClaimed}, {Wire::OPEN, kOpen}});
}

void Map(Mapper& mapper, wire::Side::Link& wire, Link& value) {
  using enum Link;
  using Wire = wire::Side;
  MapEnum(mapper, "the state of a link", wire, value,
          {{Wire::LINK_NONE, kNone},
           {Wire::LINK_DIALLING, kDialling},
           {Wire::LINK_CONNECTED, kConnected},
           {Wire::LINK_RELEASED, kReleased}});
}

void Map(Mapper& mapper, wire::Side::Receiving& wire, Receiving& value) {
  using enum Receiving;
  using Wire = wire::Side;
  MapEnum(mapper, "the state of receiving", wire, value,
          {{Wire::RECEIVING_OPEN, kOpen},
           {Wire::RECEIVING_PAUSED, kPaused},
           {Wire::RECEIVING_AWAITING_ROOM, kAwaitingRoom},
           {Wire::RECEIVING_ENDED, kEnded}});
}

void Map(Mapper& mapper, wire::Side::Sending& wire, Sending& value) {
  using enum Sending;
  using Wire = wire::Side;
  MapEnum(mapper, "the state of sending", wire, value,
          {{Wire::SENDING_OPEN, kOpen},
           {Wire::SENDING_SEALED, kSealed},
           {Wire::SENDING_FINISHED, kFinished},
           {Wire::SENDING_BROKEN, kBroken}});
}

void Map(Mapper& mapper, wire::Side::Boundary& wire, Boundary& value) {
  using enum Boundary;
  using Wire = wire::Side;
  MapEnum(mapper, "the boundary", wire, value,
          {{Wire::BOUNDARY_MID_FRAME, kMidFrame},
           {Wire::BOUNDARY_FRAME, kFrame},
           {Wire::BOUNDARY_MESSAGE, kMessage}});
}

void Map(Mapper& mapper, wire::Side::Break& wire, Break& value) {
  using enum Break;
  using Wire = wire::Side;
  MapEnum(mapper, "the break", wire, value,
          {{Wire::BREAK_NONE, kNone},
           {Wire::BREAK_AFTER_FIN, kAfterFin},
           {Wire::BREAK_RESET, kReset},
           {Wire::BREAK_UNREACHABLE, kUnreachable}});
}

void Map(Mapper& mapper, wire::DelayedPing::Place& wire, Liveness::DelayedPing::Place& value) {
  using enum Liveness::DelayedPing::Place;
  using Wire = wire::DelayedPing;
  MapEnum(mapper, "the place of a ping", wire, value,
          {{Wire::BEHIND_FRAME, kBehindFrame},
           {Wire::IN_SEND_QUEUE, kInSendQueue},
           {Wire::IN_RECEIVE_BUFFER, kInReceiveBuffer}});
}

void Map(Mapper& mapper, wire::Teardown::Fault& wire, Fault& value) {
  using enum Fault;
  using Wire = wire::Teardown;
  MapEnum(mapper, "the fault", wire, value,
          {{Wire::NONE, kNone},
           {Wire::MALFORMED, kMalformed},
           {Wire::BAD_TEXT, kBadText},
           {Wire::TOO_BIG, kTooBig}});
}

void Map(Mapper& mapper, wire::SendWatch& wire, SendWatch& watch) {
  FIELD(window_closed, watch.window_closed);
  FIELD(window, watch.window);
  FIELD(acknowledged, watch.acknowledged);
  FIELD(waiting, watch.waiting);
  FIELD(progress_at, watch.progress_at);
}

void Map(Mapper& mapper, wire::DelayedPing& wire, Liveness::DelayedPing& ping) {
  FIELD(place, ping.place);
  FIELD(mark, ping.mark);
  FIELD(limit, ping.limit);
}

void Map(Mapper& mapper, wire::Waits& wire, Liveness::Waits& waits) {
  FIELD(client_output, waits.output[Side::kClient]);
  FIELD(upstream_output, waits.output[Side::kUpstream]);
  FIELD(slow_since, waits.slow_client.since);
  FIELD(slow_until, waits.slow_client.until);
  FIELD(delayed_ping, waits.delayed_ping);
  FIELD(handshake_step, waits.handshake_step);
  FIELD(upstream_asked, waits.upstream_asked);
  FIELD(unread_since, waits.unread_since);
  FIELD(close_at, waits.ordered_close.at);
  if (mapper.reading || waits.ordered_close.at != kNever)
    FIELD(close_reason, waits.ordered_close.reason);
  FIELD(leave_at, waits.leave_at);
  FIELD(overrides, waits.overrides);
  FIELD(lifetime_from, waits.lifetime_from);
}

void Map(Mapper& mapper, wire::BufferedStream& wire, Relay::Buffers::Stream& stream) {
  FIELD(held, stream.held);
  FIELD(after_frame, stream.after_frame);
  FIELD(after_message, stream.after_message);
}

void Map(Mapper& mapper, wire::Buffers& wire, Relay::Buffers& buffers) {
  FIELD(client, buffers.sides[Side::kClient]);
  FIELD(upstream, buffers.sides[Side::kUpstream]);
  FIELD(message, buffers.message);
  FIELD(sent_messages, buffers.sent_messages);
}

// The other members of an Opening have been acted on by the time that it is kept.
void Map(Mapper& mapper, wire::Opening& wire, Opening& opening) {
  FIELD(to_client, opening.to_client);
  FIELD(to_upstream, opening.to_upstream);
  FIELD(identity, opening.identity);
  FIELD(frame, opening.frame);
  FIELD(fields, opening.fields);
  FIELD(headers, opening.headers);
}

void Map(Mapper& mapper, wire::Admission& wire, Admission::State& admission) {
  FIELD(opening, admission.opening);
  FIELD(named_at, admission.named_at);
  FIELD(stepped_aside, admission.stepped_aside);
  FIELD(greeting, admission.greeting);
  FIELD(retries, admission.retries);
}

void Map(Mapper& mapper, wire::Exit& wire, Teardown::Exit& exit) {
  FIELD(reset, exit.reset);
  FIELD(not_before, exit.not_before);
}

void Map(Mapper& mapper, wire::Teardown& wire, Teardown::State& teardown) {
  FIELD(reason, teardown.reason);
  FIELD(fault, teardown.fault);
  FIELD(owes_farewell, teardown.owes_farewell);
  FIELD(client, teardown.exits[Side::kClient]);
  FIELD(upstream, teardown.exits[Side::kUpstream]);
  FIELD(began, teardown.began);
  FIELD(next_check, teardown.next_check);
  FIELD(linger_until, teardown.linger_until);
}

template <size_t kSize>
void Map(Mapper& mapper, std::string& wire, std::array<uint8_t, kSize>& bytes) {
  mapper.secrets.push_back(&wire);
  if (!mapper.reading) wire.assign(reinterpret_cast<const char*>(bytes.data()), kSize);
  Require(wire.size() == kSize, "a TLS field has the wrong size");
  wire.copy(reinterpret_cast<char*>(bytes.data()), kSize);
}

void Map(Mapper& mapper, wire::Tls::Cipher& wire, tls_crypto::Cipher& value) {
  using enum tls_crypto::Cipher;
  MapEnum(mapper, "the cipher", wire, value,
          {{wire::Tls::AES_128_GCM, kAes128Gcm},
           {wire::Tls::AES_256_GCM, kAes256Gcm},
           {wire::Tls::CHACHA20_POLY1305, kChaCha20Poly1305}});
}

void Map(Mapper& mapper, wire::Tls::Keys& wire, TlsRecords::Keys& keys) {
  FIELD(secret, keys.secret);
  FIELD(key, keys.key);
  FIELD(iv, keys.iv);
}

void Map(Mapper& mapper, wire::Tls& wire, TlsChannel::State& channel) {
  TlsRecords::State& records = channel.records;
  BIT_FIELD(cipher, records.cipher);
  BIT_FIELD(tls13, records.tls13);
  BIT_FIELD(is_client, records.is_client);
  FIELD(read, records.read);
  FIELD(write, records.write);
  FIELD(read_sequence, records.read_sequence);
  FIELD(write_sequence, records.write_sequence);
  FIELD(message, records.message);
  FIELD(debt, records.debt);
  BIT_FIELD(key_update_owed, records.key_update_owed);
  BIT_FIELD(close_sent, records.close_sent);
  BIT_FIELD(close_received, records.close_received);
  BIT_FIELD(failed, records.failed);
  FIELD(partial_record, channel.partial_record);
  uint8_t fragment_code = records.max_fragment_code;
  uint8_t header_size = records.message_header_size;
  FIELD(max_fragment_code, fragment_code);
  FIELD(message_header_size, header_size);
  Require(fragment_code <= 4 && header_size <= records.message.size() &&
              channel.partial_record.size() < TlsRecords::RecordSize(channel.partial_record),
          "a value is out of range");
  records.max_fragment_code = fragment_code & 7;
  records.message_header_size = header_size & 7;
}

// What each part of a session always holds of one side.
struct SideOf {
  SessionSnapshot& snapshot;
  Side side;
};

void Map(Mapper& mapper, wire::Side& wire, SideOf of) {
  Endpoint& endpoint = of.snapshot.session.lifecycle.sides[of.side];
  BIT_FIELD(link, endpoint.link);
  BIT_FIELD(receiving, endpoint.receiving);
  BIT_FIELD(sending, endpoint.sending);
  BIT_FIELD(end_announced, endpoint.end_announced);
  BIT_FIELD(withheld, endpoint.withheld);
  FIELD(boundary, of.snapshot.session.relay.boundary[of.side]);

  Liveness::Outbound& outbound = of.snapshot.session.liveness.outbound[of.side];
  BIT_FIELD(unacknowledged, outbound.unacknowledged);
  BIT_FIELD(ping_owed, outbound.ping_owed);
  uint8_t pings = outbound.unanswered_pings;
  FIELD(unanswered_pings, pings);
  Require(pings <= 15, "a value is out of range");
  outbound.unanswered_pings = pings & 15;

  Transport::State::Stream& stream = of.snapshot.transport.sides[of.side];
  FIELD(fd, Descriptor{stream.fd});
  FIELD(unsent, stream.unsent);
  FIELD(fin_wanted, stream.fin_wanted);
  FIELD(broken, stream.broken);
  FIELD(tls, stream.tls);
  FIELD(close_notified, stream.close_notified);
}

void Map(Mapper& mapper, wire::Prelude& wire, Transport::Prelude& prelude) {
  FIELD(server_name, prelude.server_name);
  FIELD(alpn, prelude.alpn);
  FIELD(certificate_name, prelude.certificate_name);
  FIELD(received, prelude.bytes);
}

void Map(Mapper& mapper, wire::Session& wire, SessionSnapshot& snapshot) {
  Session::State& session = snapshot.session;
  FIELD(listener, snapshot.listener);
  FIELD(id, session.id);
  FIELD(client, (SideOf{snapshot, Side::kClient}));
  FIELD(upstream, (SideOf{snapshot, Side::kUpstream}));
  BIT_FIELD(phase, session.lifecycle.phase);
  BIT_FIELD(first_to_finish, session.lifecycle.first_to_finish);
  FIELD(admission, session.admission);
  FIELD(teardown, session.teardown);

  FIELD(accepted, session.liveness.accepted);
  FIELD(heard, session.liveness.heard);
  FIELD(data, session.liveness.data);
  FIELD(client_data, session.liveness.client_data);
  FIELD(pinged, session.liveness.pinged);
  FIELD(asked, session.liveness.asked);
  FIELD(upstream_sent, session.liveness.upstream_sent);
  FIELD(next_sample, session.liveness.next_sample);
  FIELD(round_trip, session.liveness.round_trip);
  FIELD(partial_bytes, session.liveness.partial_bytes);
  FIELD(waits, session.liveness.waits);

  FIELD(framing, snapshot.framing);
  FIELD(buffers, session.relay.buffers);
  FIELD(bytes_in, session.relay.bytes_in);
  FIELD(bytes_out, session.relay.bytes_out);

  FIELD(identity, session.registration.identity);
  FIELD(address, session.registration.address);
  FIELD(status, session.registration.status);
  FIELD(departure, session.registration.departure);

  FIELD(shared_unsent, snapshot.transport.shared_unsent);
  FIELD(dialling, snapshot.transport.dialling);
  FIELD(proxy_header, snapshot.transport.proxy_header);
  FIELD(destination, snapshot.transport.destination);
  FIELD(proxy_extensions, snapshot.transport.proxy_extensions);
  FIELD(prelude, snapshot.transport.prelude);
  FIELD(fast_keepalive, snapshot.transport.options.fast_keepalive);
  FIELD(reset_on_crash, snapshot.transport.options.reset_on_crash);
  FIELD(backend, snapshot.upstream);
  FIELD(address_admitted, snapshot.address_admitted);
  FIELD(discarded, snapshot.transport.discarded);
  if (mapper.reading || snapshot.dial_deadline != kNever)
    FIELD(dial_deadline, snapshot.dial_deadline);

  FIELD(reconnection, session.reconnection);
  FIELD(journal_framing, snapshot.journal_framing);
  FIELD(answer_framing, snapshot.answer_framing);

  Require(snapshot.listener != nullptr, "a session lacks its listener");
  Require(session.id <= Session::kMaxId &&
              session.liveness.partial_bytes < Liveness::kBytesThatCountAsData,
          "a value is out of range");
}

}  // namespace idlegate::handoff
