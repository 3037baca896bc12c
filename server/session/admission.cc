#include "server/session/admission.h"

#include <fmt/core.h>

#include <utility>

#include "config/text.h"
#include "server/net/assert.h"
#include "server/protocol/utf8.h"
#include "server/session/replay.h"

namespace idlegate {
namespace {

using By = Ending::By;
using Status = Opening::Status;

constexpr Duration kProbeTime = std::chrono::seconds(1);

Ending Denial(std::string cause) {
  return {.reason = CloseReason::kDenied, .cause = std::move(cause)};
}

// Percent-encodes all but visible ASCII, so that no two names give the same header.
std::string HeaderSafe(std::string_view name) {
  std::string text;
  for (const char byte : name) {
    const bool plain = byte > ' ' && byte <= '~' && byte != '%';
    text += plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<uint8_t>(byte));
  }
  return text;
}

bool IsRequest(const Step& step) { return step.protocol.IsRequest(step.framing); }

bool NeedsDial(const Step& step) {
  return step.config.relayed() && step.state.upstream().link == Link::kNone;
}

}  // namespace

Admission::Outcome Admission::TransportReady(Step& step, std::string certificate_name) {
  const ListenerConfig& config = step.config;
  if (config.dial == Dial::kAccept && (!config.auth || config.protocol->upstream_speaks_first))
    Dial(step);
  if (!step.traits.greets && !config.auth && !config.tls) {
    Run(step);
    return {};
  }
  Opening& opening = state_.opening.Get();
  if (config.identity.from == IdentitySource::kCertificate) {
    opening.identity = std::move(certificate_name);
  }
  if (!step.traits.greets) return Authorize(step);
  lifecycle_.Enter(Phase::kGreeting);
  return {};
}

Admission::Progress Admission::Greeting(Step& step, std::string_view input) {
  Opening opening = step.protocol.ReadGreeting(relay_.framing(), input,
                                               registration_.state().address, step.host.Ready());
  const size_t size = opening.size;
  switch (opening.status) {
    case Status::kNeedMore:
      step.Write(Side::kClient, opening.to_client);
      if (!opening.to_client.empty()) step.retry_held_input = true;
      return {};
    case Status::kPass:
      return {.taken = size, .frames = true};
    case Status::kProbe:
      step.host.ReportProbe();
      return {input.size(), TurnAway(step, opening, By::kUncounted)};
    case Status::kRefused:
      return {input.size(), TurnAway(step, opening, By::kGateway)};
    case Status::kAccepted:
      break;
  }
  if (opening.address) registration_.set_address(*opening.address);
  if (!opening.identity) opening.identity = std::move(state_.opening->identity);
  *state_.opening = std::move(opening);
  if (step.host.AdmitAddress()) return {size, Authorize(step)};
  lifecycle_.Enter(Phase::kAuthorizing);
  return {size, Ending{CloseReason::kDenied, By::kUncounted}};
}

Ending Admission::TurnAway(Step& step, const Opening& opening, By by) {
  step.Write(Side::kClient, opening.to_client);
  if (!opening.to_client.empty()) lifecycle_.AnnounceEnd(Side::kClient);
  return {opening.reason, by, std::string(opening.cause)};
}

Admission::Outcome Admission::Authorize(Step& step) {
  // An upstream that replaces older connections decides their order itself, by its answers.
  if (!step.traits.upstream_replaces) state_.named_at = step.now;
  // From this phase on, a refusal is worded in the client's protocol.
  lifecycle_.Enter(Phase::kAuthorizing);
  if (Outcome refusal = Identify(step, state_.opening->identity)) return refusal;
  if (const auto& claimed = state_.opening->claimed_name;
      claimed && (claimed->empty() || claimed != state_.opening->identity)) {
    return Denial("its " + std::string(ConfigName(step.config.identity.must_match)) +
                  " is not its certificate's name");
  }
  if (step.config.auth) {
    step.host.Authorize(*state_.opening);
  } else {
    Introduce(step, {});
    Claim(step);
  }
  return {};
}

Admission::Outcome Admission::Authorized(Step& step, const AuthAnswer& answer) {
  IDLEGATE_ASSERT(lifecycle_.phase() == Phase::kAuthorizing);
  if (!answer.admitted) {
    Ending denial = Denial("the auth hook did not admit it");
    denial.rejection = answer.rejection;
    return denial;
  }
  if (Outcome refusal = Identify(step, answer.identity)) return refusal;
  Introduce(step, answer.headers);
  Claim(step);
  return {};
}

// Tells the upstream who the client is.
void Admission::Introduce(Step& step, Headers headers) {
  if (const std::string& name = step.config.identity.send_header; !name.empty()) {
    const auto is_it = [&](const auto& it) {
      return config::Lower(it.first) == config::Lower(name);
    };
    std::erase_if(headers, is_it);
    headers.emplace_back(name, HeaderSafe(registration_.state().identity.text()));
  }
  if (!headers.empty()) step.protocol.SetHeaders(headers, state_.opening->to_upstream);
}

// The latest name stands: the greeting's, then the hook's, then the upstream's.
Admission::Outcome Admission::Identify(Step& step, const std::optional<std::string>& name) {
  if (!name) return {};
  if (name->size() > IdentityConfig::kMaxSize || !IsUtf8(*name)) {
    return Denial("its identity is over 256 bytes or not UTF-8");
  }
  registration_.Identify(
      step, name->empty() ? Identity() : Identity(step.config.identity.name_space + *name));
  return {};
}

// This comes before the upstream is asked, since a broker drops the older session of a client as
// soon as it sees the newer. It comes again after the answer, which may bring another name.
void Admission::Claim(Step& step) {
  if (step.config.identity.duplicates != Duplicates::kRefuse || !registration_.named() ||
      registration_.state().departure || IsRequest(step)) {
    return Proceed(step);
  }
  lifecycle_.Enter(Phase::kClaiming);
  registration_.Claim(step);
}

Admission::Outcome Admission::Claimed(Step& step, bool granted) {
  IDLEGATE_ASSERT(lifecycle_.phase() == Phase::kClaiming);
  if (!granted) return Denial("its identity is online");
  Proceed(step);
  return {};
}

// Asks the upstream if that is still to do, and otherwise lets the client in.
void Admission::Proceed(Step& step) {
  const Opening opening = std::exchange(*state_.opening, {});
  // Only a greeting has anything for the upstream.
  const bool ask_upstream = step.traits.awaits_answer && !opening.to_upstream.empty();
  if (ask_upstream) {
    lifecycle_.Enter(Phase::kAnswer);
    liveness_.AwaitHandshakeStep(step.now);
    state_.greeting = opening.to_upstream;
    // A request has timeouts of its own.
    step.Retime(liveness_.waits().overrides.get());
    if (IsRequest(step)) step.host.ReportRequest();
  } else {
    state_.opening.Reset();
    Run(step);
    registration_.Open(step, state_.named_at);
  }
  if (step.traits.greets || step.config.dial == Dial::kAccept) Dial(step);
  step.Write(Side::kClient, opening.to_client);
  if (ask_upstream) Greet(step);
  // No frame of the gateway's own may reach the client before the answer.
  if (step.traits.awaits_answer) {
    relay_.Reached(step, liveness_, Side::kClient,
                   opening.to_client.empty() ? Boundary::kMidFrame : Boundary::kMessage);
  }
  step.retry_held_input = true;
}

void Admission::Greet(Step& step) {
  const std::string_view greeting = state_.greeting;
  step.Write(Side::kUpstream, greeting.substr(0, step.protocol.FirstPart(greeting)));
}

void Admission::FinishGreeting(Step& step) {
  const std::string_view greeting = state_.greeting;
  step.Write(Side::kUpstream, greeting.substr(step.protocol.FirstPart(greeting)));
  Commit();
}

Admission::Progress Admission::Answer(Step& step, std::string_view input) {
  Opening answer = step.protocol.ReadAnswer(relay_.framing(), input);
  const size_t size = answer.size;
  if (const std::string_view fault = BackendFault(answer); !fault.empty()) {
    if (Retry(step, fault)) return {input.size()};
  } else if (answer.status != Status::kNeedMore) {
    step.backends.Answered();
  }
  switch (answer.status) {
    case Status::kNeedMore:
      return {};
    case Status::kPass:
      FinishGreeting(step);
      step.Write(Side::kClient, answer.to_client);
      step.retry_held_input = true;
      return {size};
    case Status::kAccepted:
      if (step.traits.probes_upstream) step.backends.Heard();
      if (Outcome refusal = Identify(step, answer.identity)) return {input.size(), refusal};
      if (step.replay)
        step.replay->KeepGreeting(step,
                                  step.protocol.KeptGreeting(state_.greeting, answer.to_client));
      FinishGreeting(step);
      *state_.opening = std::move(answer);
      Claim(step);
      return {size};
    case Status::kRefused:
    case Status::kProbe:
      break;
  }
  const std::string cause(answer.cause);
  if (answer.reason != CloseReason::kDenied) {
    return {input.size(), Ending{answer.reason, By::kGateway, cause}};
  }
  lifecycle_.Enter(Phase::kRefusing);
  step.Write(Side::kClient, answer.to_client);
  if (!step.protocol.RefusalIsWhole(step.framing)) return {size};
  return {size, Ending{CloseReason::kDenied, By::kPeer, cause}};
}

bool Admission::Retry(Step& step, std::string_view fault) {
  // A request that makes every backend fail must not be tried for ever.
  constexpr uint8_t kMostRetries = 8;
  // An upstream may well leave a client unanswered that has hung up.
  if (lifecycle_.phase() != Phase::kAnswer || !lifecycle_.upstream().connected() ||
      step.host.HungUp(Side::kClient))
    return false;
  // One page that fails says nothing of its backend, which may have acted on the request.
  if (IsRequest(step)) return false;
  step.backends.Failed(fault);
  if (state_.greeting.empty() || state_.retries >= kMostRetries || !step.backends.AnyUp())
    return false;
  ++state_.retries;
  relay_.Flush(step, liveness_);
  relay_.DropUpstream(step, liveness_, lifecycle_, true);
  Dial(step);
  Greet(step);
  return true;
}

void Admission::Run(Step& step) {
  lifecycle_.Enter(Phase::kRunning);
  liveness_.StartRunning(step.now);
  // The opening exchange may have agreed on a keep-alive.
  step.Retime(liveness_.waits().overrides.get());
}

void Admission::Dial(Step& step) {
  if (!NeedsDial(step)) return;
  lifecycle_.Dial();
  step.host.Dial();
}

void Admission::UpstreamConnected(Step& step) {
  if (lifecycle_.running() && registration_.named()) registration_.Open(step, state_.named_at);
}

TimePoint Admission::ArrivalDeadline(const Step& step) const {
  const bool arrived = !NeedsDial(step) && (registration_.open() || registration_.named());
  const bool to_come = lifecycle_.running() && !arrived && !lifecycle_.client().ended();
  return to_come ? liveness_.state().accepted.Plus(kProbeTime) : kNever;
}

void Admission::Arrive(Step& step) {
  registration_.Open(step, state_.named_at);
  Dial(step);
}

bool Admission::Done(const Step& step) const { return registration_.open() && !NeedsDial(step); }

// A client that has given up must not go on to take the place of its own next attempt.
Admission::Outcome Admission::NoticeHangUp(Step& step) {
  const Phase phase = lifecycle_.phase();
  if (phase != Phase::kAuthorizing && phase != Phase::kClaiming && phase != Phase::kAnswer) {
    return {};
  }
  const std::optional<StreamEnd> how = step.host.HungUp(Side::kClient);
  if (!how || relay_.unfinished_bytes() != 0 || step.host.Unread(Side::kClient) != 0) return {};
  // A client that sends no greeting may finish first and wait for the upstream to speak. So may one
  // that has sent a whole request.
  if ((!step.traits.greets || IsRequest(step)) && !lifecycle_.client().broken()) return {};

  Ending ending = EndingByPeer(step, Side::kClient, *how);
  const bool sent_data = liveness_.state().client_data.set();
  const bool greeting_passed_on = phase == Phase::kAnswer && lifecycle_.upstream().connected();
  if (!step.protocol.TalksBeforeAnswer(step.framing) || !(greeting_passed_on || sent_data))
    return ending;
  // What it sent is still relayed, but it counts as the oldest session of its name.
  if (std::exchange(state_.stepped_aside, true)) return {};
  state_.named_at = liveness_.state().accepted.time();
  if (phase == Phase::kAnswer) registration_.DropClaim(step);
  if (!sent_data && !lifecycle_.upstream().end_announced) registration_.GiveUp(ending.reason);
  return {};
}

}  // namespace idlegate
