#include "server/session/handshake.h"

#include "server/protocol/utf8.h"
#include "server/session/lifecycle.h"
#include "server/session/output.h"
#include "server/session/relay.h"

namespace idlegate::handshake {
namespace {

using By = lifecycle::Ending::By;
using Status = Opening::Status;

// Takes the latest name for the client. It counts only once the session opens.
bool Identify(Step& step, const std::optional<std::string>& name) {
  if (!name) return true;
  if (name->size() > IdentityConfig::kMaxSize || !IsUtf8(*name)) {
    lifecycle::Close(step, {.reason = CloseReason::kDenied,
                            .cause = "its identity is over 256 bytes or not UTF-8"});
    return false;
  }
  Identity identity =
      name->empty() ? Identity() : Identity(step.config.identity.name_space + *name);
  if (identity.text() != step.session.identity.text()) lifecycle::DropClaim(step);
  step.session.identity = std::move(identity);
  return true;
}

void Run(Step& step) {
  Session& session = step.session;
  session.phase = Phase::kRunning;
  session.heard = session.data = session.client_data = step.now;
  step.Retime();
}

void Admit(Step& step) {
  Session& session = step.session;
  const std::shared_ptr<Opening> opening = std::move(session.extra->opening);
  Run(step);
  lifecycle::Open(step);
  if (step.traits.greets || step.config.dial == Dial::kAccept) lifecycle::Dial(step);
  output::Write(step, Side::kClient, opening->to_client);
  output::Write(step, Side::kUpstream, opening->to_upstream);
  if (step.traits.awaits_answer) output::Reached(step, Side::kClient, Boundary::kMessage);
  step.replay = true;
}

void AskUpstream(Step& step) {
  Session& session = step.session;
  session.phase = Phase::kAnswer;
  session.heard = step.now;
  session.client_data = kNever;
  // No frame of the gateway's may come before the answer.
  session.client().boundary = Boundary::kMidFrame;
  lifecycle::Dial(step);
  output::Write(step, Side::kUpstream, session.extra->opening->to_upstream);
  *session.extra->opening = {};
  step.replay = true;
}

// Only the upstream's answer has anything for the client.
void Proceed(Step& step) {
  const bool answered = !step.session.extra->opening->to_client.empty();
  step.traits.awaits_answer && !answered ? AskUpstream(step) : Admit(step);
}

// This comes before the upstream is asked, since a broker drops the older session of a client as
// soon as it sees the newer. It comes again after the answer, which may bring another name.
void Claim(Step& step) {
  if (step.config.identity.duplicates != Duplicates::kRefuse || step.session.identity.empty() ||
      step.session.extra->departure) {
    return Proceed(step);
  }
  step.session.phase = Phase::kClaiming;
  step.host.Claim();
}

void Authorize(Step& step) {
  Session& session = step.session;
  if (!step.traits.upstream_replaces) session.extra->named_at = step.now;
  // From here on a refusal is in the protocol's own words.
  session.phase = Phase::kAuthorizing;
  if (!Identify(step, session.extra->opening->identity)) return;
  if (!step.config.auth) return Claim(step);
  step.host.Authorize(*session.extra->opening);
}

void TurnAway(Step& step, const Opening& opening, By by) {
  output::Write(step, Side::kClient, opening.to_client);
  step.session.client().told_last = !opening.to_client.empty();
  lifecycle::Close(step, {opening.reason, by, opening.cause});
}

}  // namespace

void TransportReady(Step& step, std::string certificate_name) {
  Session& session = step.session;
  const ListenerConfig& config = step.config;
  if (config.dial == Dial::kAccept && !config.auth) lifecycle::Dial(step);
  if (!step.traits.greets && !config.auth && !config.tls) return Run(step);

  session.Extra().opening = std::make_shared<Opening>();
  if (config.identity.from == IdentitySource::kCertificate) {
    session.extra->opening->identity = std::move(certificate_name);
  }
  if (!step.traits.greets) return Authorize(step);
  session.phase = Phase::kGreeting;
}

size_t Greeting(Step& step, std::span<char> input) {
  Session& session = step.session;
  Opening opening = step.protocol.ReadGreeting(session.framing, {input.data(), input.size()},
                                               session.address, step.host.Ready());
  const size_t size = opening.size;
  switch (opening.status) {
    case Status::kNeedMore:
      return 0;
    case Status::kPass:
      return relay::Frames(step, Side::kClient, input.first(size));
    case Status::kProbe:
      step.host.ReportProbe();
      TurnAway(step, opening, By::kSilence);
      return input.size();
    case Status::kRefused:
      TurnAway(step, opening, By::kGateway);
      return input.size();
    case Status::kAccepted:
      break;
  }
  if (opening.address) session.address = *opening.address;
  if (!opening.identity) opening.identity = std::move(session.extra->opening->identity);
  *session.extra->opening = std::move(opening);
  if (step.host.AdmitAddress()) {
    Authorize(step);
  } else {
    session.phase = Phase::kAuthorizing;
    lifecycle::Close(step, {CloseReason::kDenied, By::kSilence});
  }
  return size;
}

size_t Answer(Step& step, std::span<char> input) {
  Session& session = step.session;
  const std::string_view bytes(input.data(), input.size());
  Opening answer = step.protocol.ReadAnswer(session.framing, bytes);
  const size_t size = answer.size;
  switch (answer.status) {
    case Status::kNeedMore:
      return 0;
    case Status::kPass:
      output::Write(step, Side::kClient, bytes.substr(0, size));
      return size;
    case Status::kAccepted:
      if (step.traits.probes_upstream) step.host.BackendHeard();
      if (!Identify(step, answer.identity)) return input.size();
      *session.extra->opening = std::move(answer);
      Claim(step);
      return size;
    case Status::kRefused:
    case Status::kProbe:
      break;
  }
  if (answer.reason != CloseReason::kDenied) {
    lifecycle::Close(step, {answer.reason, By::kGateway, answer.cause});
    return input.size();
  }
  session.phase = Phase::kRefusing;
  output::Write(step, Side::kClient, answer.to_client);
  if (step.protocol.RefusalIsWhole(session.framing)) {
    lifecycle::Close(step, {CloseReason::kDenied, By::kPeer, answer.cause});
  }
  return size;
}

void Authorized(Step& step, bool admitted, const std::optional<std::string>& identity) {
  if (!admitted) {
    return lifecycle::Close(
        step, {.reason = CloseReason::kDenied, .cause = "the auth hook did not admit it"});
  }
  if (Identify(step, identity)) Claim(step);
}

void Claimed(Step& step, bool granted) {
  if (granted) return Proceed(step);
  lifecycle::Close(step, {.reason = CloseReason::kDenied, .cause = "its identity is online"});
}

}  // namespace idlegate::handshake
