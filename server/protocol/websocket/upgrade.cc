#include "server/protocol/websocket/upgrade.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <set>

#include "config/load.h"
#include "server/protocol/client_name.h"
#include "server/protocol/framing.h"
#include "server/protocol/http/forwarding.h"
#include "server/protocol/websocket/plain_request.h"

namespace idlegate {
namespace {

constexpr std::string_view kBadRequest = "400 Bad Request";
constexpr std::string_view kUpgradeRequired = "426 Upgrade Required";
constexpr std::string_view kResumedHeader = "X-Idlegate-Resumed";
constexpr std::string_view kSubprotocolHeader = "Sec-WebSocket-Protocol";
constexpr std::string_view kUpgradeOffer =
    "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n";

// A key is sixteen bytes in base64.
bool IsNonce(std::string_view key) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  return key.size() == 24 && key.find_first_not_of(kAlphabet) == 22 && key.ends_with("==");
}

std::string AcceptValue(std::string_view key) {
  const std::string salted = std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(salted.data()), salted.size(), digest.data());
  std::array<unsigned char, 2 * SHA_DIGEST_LENGTH> text{};
  return {text.data(), text.data() + EVP_EncodeBlock(text.data(), digest.data(), digest.size())};
}

Opening RefusePlainRequest() {
  return RefuseUpgrade(kUpgradeRequired, "the request is not a WebSocket upgrade", kUpgradeOffer);
}

// Only a GET that asks for WebSocket and has no body may reach an upstream.
std::optional<Opening> FindUnsafeRequest(const HttpHead& request) {
  if (request.method != "GET") {
    return RefuseUpgrade("405 Method Not Allowed", "a WebSocket opens with GET", "Allow: GET\r\n");
  }
  if (!request.Lists("Upgrade", "websocket")) return RefusePlainRequest();
  if (!request.is_1_x) return RefuseUpgrade(kBadRequest, "the request is not HTTP/1");
  // An early draft's request with Sec-WebSocket-Key1 has a body that no header declares.
  if (request.content_length.value_or(0) > 0 || request.Count("Transfer-Encoding") > 0 ||
      request.Count("Sec-WebSocket-Key1") > 0) {
    return RefuseUpgrade(kBadRequest, "an upgrade has no body");
  }
  // A further proxy would drop the headers that Connection names.
  if (std::ranges::any_of(request.List("Connection"), IsForwardingHeader)) {
    return RefuseUpgrade(kBadRequest, "Connection names a forwarding header");
  }
  return std::nullopt;
}

// The rest of RFC 6455, section 4.2.1, which is for the server to judge.
std::optional<Opening> FindUpgradeFault(const HttpHead& request) {
  if (!request.Lists("Connection", "upgrade")) return RefusePlainRequest();
  if (!request.is_1_1) return RefuseUpgrade(kBadRequest, "an upgrade needs HTTP/1.1");
  if (!request.Only("Host")) return RefuseUpgrade(kBadRequest, "an upgrade needs one Host");
  if (request.Only("Sec-WebSocket-Version") != "13") {
    return RefuseUpgrade(kUpgradeRequired, "Sec-WebSocket-Version is not 13", kUpgradeOffer);
  }
  if (!IsNonce(request.Only("Sec-WebSocket-Key").value_or(""))) {
    return RefuseUpgrade(kBadRequest, "Sec-WebSocket-Key is not 16 bytes in base64");
  }
  return std::nullopt;
}

// The schemes are not compared, because a load balancer may have ended TLS.
bool IsSameOrigin(std::string_view origin, std::string_view host) {
  const size_t scheme_end = origin.find("://");
  if (scheme_end == std::string_view::npos) return false;
  const std::string_view usual_port = origin.starts_with("https:") ? ":443" : ":80";
  origin.remove_prefix(scheme_end + 3);
  for (std::string_view* authority : {&origin, &host}) {
    if (authority->ends_with(usual_port)) authority->remove_suffix(usual_port.size());
  }
  return origin == host;
}

// An entry with no scheme matches that exact text, which some devices send, or an http(s) site.
bool ListsOrigin(const std::vector<std::string>& allowed, const std::string& origin) {
  return std::ranges::any_of(allowed, [&](const std::string& entry) {
    return entry == "*" || entry == origin || "https://" + entry == origin ||
           "http://" + entry == origin;
  });
}

// Some embedded clients add the application's Origin to their own, so each one is checked.
bool AllowsOrigin(const ListenerConfig& config, const HttpHead& request) {
  const auto& allowed = config.websocket.origins;
  if (!allowed && config.relayed()) return true;
  return std::ranges::all_of(request.List("Origin"), [&](std::string_view sent) {
    const std::string origin = CanonicalOrigin(sent);
    return allowed ? ListsOrigin(*allowed, origin)
                   : IsSameOrigin(origin, AsciiLower(request.Only("Host").value_or("")));
  });
}

std::string RewriteRequest(const HttpHead& request, const Forwarding& forwarding,
                           std::vector<std::string_view> removed) {
  const HttpHead passed{.start_line = request.start_line, .fields = forwarding.kept};
  removed.push_back(kResumedHeader);
  std::string text = passed.Without(removed);
  for (const auto& [name, value] : forwarding.added) {
    text.append(name).append(": ").append(value).append("\r\n");
  }
  return text;
}

// A compressed heartbeat could not be recognised, and another upstream would lack the dictionary.
bool ReadsMessages(const ListenerConfig& config) {
  const HeartbeatConfig& heartbeat = config.heartbeat;
  return heartbeat.ping || heartbeat.pong || heartbeat.has_rules() || heartbeat.negotiated ||
         config.reconnect;
}

std::string AcceptRequest(const HttpHead& request, std::string_view preferred) {
  std::string text =
      "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
      "Sec-WebSocket-Accept: ";
  text.append(AcceptValue(*request.Only("Sec-WebSocket-Key"))).append("\r\n");
  // Browsers give up if they offer subprotocols and none is chosen.
  if (const auto offered = request.List("Sec-WebSocket-Protocol"); !offered.empty()) {
    const auto found = std::ranges::find_if(
        offered, [&](std::string_view name) { return name.find(preferred) != std::string::npos; });
    text.append("Sec-WebSocket-Protocol: ")
        .append(found != offered.end() ? *found : offered.front())
        .append("\r\n");
  }
  return text.append("\r\n");
}

Opening JudgeUpgradeResponse(const ListenerConfig& config, const HttpHead& response) {
  Opening opening{.status = Opening::Status::kAccepted};
  std::vector<std::string_view> removed;
  if (config.identity.from == IdentitySource::kResponseHeader) {
    opening.identity = response.Only(config.identity.name);
    removed.emplace_back(config.identity.name);
  }
  if (response.status != 101) {
    opening = {.status = Opening::Status::kRefused,
               .reason = CloseReason::kDenied,
               .cause = "the upstream refused the upgrade"};
    if (response.status >= 500)
      opening.backend_fault = "it answered " + std::to_string(response.status);
  } else if (!response.Lists("Upgrade", "websocket")) {
    return Malformed("the upstream switched to a protocol other than WebSocket");
  }
  opening.to_client = response.Without(removed).append("\r\n");
  return opening;
}

constexpr std::string_view kBadAnswer = "the upstream's answer is not HTTP, or is over 32 KiB";

}  // namespace

Upgrade::Upgrade(const ListenerConfig& config, std::string_view carried)
    : config_(config), carried_(carried) {
  if (const std::string& paths = config.websocket.http_paths; !paths.empty()) {
    plain_paths_.emplace(paths, Regex::Extent::kAnywhere);
  }
  if (config.identity.from == IdentitySource::kPath && !config.identity.regex.empty()) {
    name_in_path_.emplace(config.identity.regex, Regex::Extent::kAnywhere);
  }
}

Opening Upgrade::ReadRequest(HeadProgress& progress, std::string_view input, const Address& peer,
                             bool ready, std::optional<RequestBody>* body) const {
  const HeadSearch search = HeadSearch::Run(progress, HttpHead::Kind::kRequest, input);
  if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
  if (search.outcome == HeadSearch::Outcome::kTooLarge) {
    return RefuseUpgrade("431 Request Header Fields Too Large", "the request is over 32 KiB");
  }
  if (!search.head) return RefuseUpgrade(kBadRequest, "the request is not valid HTTP");
  const HttpHead& request = *search.head;
  const WebSocketConfig& websocket = config_.websocket;
  const bool upgrades = request.Lists("Upgrade", "websocket");
  const bool is_check =
      !upgrades && !websocket.health_path.empty() && request.Path() == websocket.health_path;
  const bool plain = !upgrades && websocket.relays_http && body != nullptr &&
                     AllowsPlainRequest(plain_paths_, request);
  Opening opening = is_check ? AnswerHealthCheck(request, ready) : Judge(request, peer, plain);
  opening.size = search.end;
  if (plain) *body = RequestBody::After(request);
  return opening;
}

Opening Upgrade::ReadResponse(HeadProgress& progress, std::string_view input,
                              std::optional<HttpHead>* head) const {
  HeadSearch search = HeadSearch::FinalResponse(progress, input);
  if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
  if (!search.head) return Malformed(kBadAnswer);
  Opening answer = JudgeUpgradeResponse(config_, *search.head);
  if (answer.to_client.empty()) return answer;
  answer.size = search.end;
  answer.to_client.insert(0, input.substr(0, std::exchange(progress.start, 0)));
  if (head != nullptr) *head = std::move(search.head);
  return answer;
}

Opening Upgrade::ReadPlainResponse(HeadProgress& progress, std::string_view input,
                                   std::optional<HttpHead>& head) const {
  HeadSearch search = HeadSearch::Run(progress, HttpHead::Kind::kResponse, input);
  if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
  if (!search.head) return Malformed(kBadAnswer);
  Opening answer = JudgePlainResponse(config_, *search.head);
  answer.size = search.end;
  head = std::move(search.head);
  return answer;
}

std::optional<std::string> Upgrade::FindName(const HttpHead& request) const {
  const IdentityConfig& identity = config_.identity;
  if (identity.from == IdentitySource::kQuery) return request.Query(identity.name);
  if (identity.from == IdentitySource::kHeader) {
    return std::optional<std::string>(request.Only(identity.name));
  }
  const std::string_view path = request.Path();
  // A client that has left its name out must not be called after the route's last segment.
  if (identity.from != IdentitySource::kPath || (!name_in_path_ && path == config_.match.path)) {
    return std::nullopt;
  }
  Regex::Groups groups{path.substr(path.rfind('/') + 1)};
  if (name_in_path_ && !name_in_path_->Matches(path, &groups)) return std::nullopt;
  std::string name = PercentDecoded(FirstGroup(groups));
  return IsClientName(name) ? std::optional(std::move(name)) : std::nullopt;
}

Opening Upgrade::Judge(const HttpHead& request, const Address& peer, bool plain) const {
  const ListenerConfig& config = config_;
  const bool answers = !config.relayed() || !carried_.empty();
  std::optional<Opening> fault = plain ? FindAmbiguity(request) : FindUnsafeRequest(request);
  if (!fault && answers) fault = FindUpgradeFault(request);
  if (fault) return *std::move(fault);
  if (!AllowsOrigin(config, request)) {
    Opening refusal = RefuseUpgrade("403 Forbidden", "the origin is not allowed");
    refusal.reason = CloseReason::kDenied;
    return refusal;
  }

  const Forwarding forwarding(config, request, peer);
  Opening opening{.status = Opening::Status::kAccepted,
                  .identity = FindName(request),
                  .address = forwarding.address};
  if (answers) opening.to_client = AcceptRequest(request, carried_);
  if (plain) {
    // With one request on each connection, no later one can miss the hook or the routes.
    opening.to_upstream = RewriteRequest(request, forwarding,
                                         {"Connection", "Keep-Alive", "Proxy-Connection", "Upgrade",
                                          "HTTP2-Settings"})
                              .append("Connection: close\r\n\r\n");
  } else if (config.relayed()) {
    std::vector<std::string_view> removed;
    if (answers || ReadsMessages(config)) removed.emplace_back("Sec-WebSocket-Extensions");
    opening.to_upstream = RewriteRequest(request, forwarding, removed).append("\r\n");
  }
  if (config.auth) {
    opening.fields.emplace_back("path", request.target);
    if (plain) opening.fields.emplace_back("method", request.method);
    for (const HttpHead::Field& field : forwarding.kept) {
      opening.headers.emplace_back(AsciiLower(field.name), field.value);
    }
    for (const auto& [name, value] : forwarding.added) {
      opening.headers.emplace_back(AsciiLower(name), value);
    }
  }
  return opening;
}

void SetRequestHeaders(const Headers& headers, std::string& request) {
  const size_t size = HttpHead::FindEnd(request, 0);
  auto head = HttpHead::Parse(HttpHead::Kind::kRequest, std::string_view(request).substr(0, size));
  if (!head) return;
  std::set<std::string> names;
  for (const auto& [name, value] : headers) names.insert(PlainHeaderName(name));
  const auto is_set = [&](std::string_view name) { return names.contains(PlainHeaderName(name)); };
  std::erase_if(head->fields, [&](const HttpHead::Field& field) { return is_set(field.name); });
  // A further proxy would drop the headers that Connection names.
  std::string text = std::ranges::any_of(head->List("Connection"), is_set)
                         ? head->Without({"Connection"}).append("Connection: Upgrade\r\n")
                         : head->Without({});
  for (const auto& [name, value] : headers) {
    if (!value.empty()) text.append(name).append(": ").append(value).append("\r\n");
  }
  request.replace(0, size, text.append("\r\n"));
}

std::string WithAgreedSubprotocol(std::string_view request, std::string_view response) {
  // Interim responses may come before the last.
  const size_t interim_end = response.rfind("\r\n\r\nHTTP/");
  if (interim_end != std::string_view::npos) response.remove_prefix(interim_end + 4);
  const auto asked = HttpHead::Parse(HttpHead::Kind::kRequest, request);
  const auto answered = HttpHead::Parse(HttpHead::Kind::kResponse, response);
  if (!asked || !answered) return std::string(request);
  const std::optional<std::string_view> agreed = answered->Only(kSubprotocolHeader);
  // Some clients pass a token as a second subprotocol, so the others stay, behind the agreed one.
  const std::vector<std::string_view> offered = asked->List(kSubprotocolHeader);
  if (!agreed || offered.empty() || offered.front() == *agreed ||
      std::ranges::count(offered, *agreed) == 0) {
    return std::string(request);
  }
  std::string text = asked->Without(std::vector{kSubprotocolHeader});
  text.append(kSubprotocolHeader).append(": ").append(*agreed);
  for (const std::string_view other : offered) {
    if (other != *agreed) text.append(", ").append(other);
  }
  return text.append("\r\n\r\n");
}

std::string MarkedResumed(std::string_view request, std::string_view session) {
  std::string text(request.substr(0, request.size() - 2));
  return text.append(kResumedHeader).append(": ").append(session).append("\r\n\r\n");
}

std::string PlainHttpResponse(std::string_view status, std::string_view text,
                              std::string_view fields) {
  std::string response = "HTTP/1.1 ";
  response.append(status).append("\r\n").append(fields);
  response.append("Connection: close\r\nContent-Type: text/plain\r\nContent-Length: ");
  return response.append(std::to_string(text.size() + 1)).append("\r\n\r\n").append(text) += '\n';
}

std::string RefusalResponse(CloseReason reason, const Rejection& rejection) {
  using enum CloseReason;
  std::string_view status = "502 Bad Gateway";
  if (reason == kDenied || reason == kKicked || reason == kReplaced) status = "403 Forbidden";
  if (rejection.kind == Rejection::Kind::kUnauthenticated) status = "401 Unauthorized";
  if (reason == kShutdown || reason == kShed || reason == kOverloaded ||
      rejection.kind == Rejection::Kind::kHookFailed) {
    status = "503 Service Unavailable";
  }
  if (reason == kUpstreamStalled || reason == kHandshakeTimeout) status = "504 Gateway Timeout";
  const std::string& challenge = rejection.challenge;
  return PlainHttpResponse(status, rejection.Word(reason),
                           challenge.empty() ? "" : "WWW-Authenticate: " + challenge + "\r\n");
}

Opening AnswerHealthCheck(const HttpHead& request, bool ready) {
  std::string answer = ready ? PlainHttpResponse("200 OK", "ready")
                             : PlainHttpResponse("503 Service Unavailable", "draining");
  if (request.method == "HEAD") answer.resize(HttpHead::FindEnd(answer, 0));
  return {.status = Opening::Status::kProbe, .to_client = std::move(answer)};
}

Opening RefuseUpgrade(std::string_view status, std::string_view cause, std::string_view fields) {
  return Malformed(cause, PlainHttpResponse(status, cause, fields));
}

}  // namespace idlegate
