#include "server/control/certificate_watch.h"

#include <spdlog/spdlog.h>

#include <set>
#include <stdexcept>
#include <utility>

namespace idlegate {
namespace {

constexpr Duration kLookAtCertificatesEvery = std::chrono::seconds(2);
constexpr Duration kRepeatWarningsEvery = std::chrono::hours(24);

}  // namespace

CertificateWatch::CertificateWatch(EventLoop& control, ListenerSet& listeners, RollCall roll_call)
    : control_(control),
      listeners_(listeners),
      roll_call_(std::move(roll_call)),
      alarm_(control, [this] { Tick(); }),
      background_(control) {}

void CertificateWatch::Follow() {
  ++generation_;
  watched_.clear();
  std::set<const TlsContext*> known;  // Routes may share one.
  const auto watch = [&](const Listener& listener) {
    for (const auto& [key, context] : listener.TlsContexts()) {
      if (!known.insert(context.get()).second) continue;
      watched_.push_back({fmt::format("{}: {}", listener.config->label(), key), context});
    }
  };
  for (const auto& listener : listeners_.current()) {
    watch(*listener);
    for (const auto& route : listener->routes) watch(*route);
  }
  WarnOfExpiry();
  if (watched_.empty()) return alarm_.Cancel();
  if (!alarm_.armed()) alarm_.SetIn(kLookAtCertificatesEvery);
}

void CertificateWatch::Tick() {
  alarm_.SetIn(kLookAtCertificatesEvery);
  listeners_.ticket_keys().Rotate(control_.Now());
  WarnOfExpiry();
  if (!looking_) Look();
}

// Files are read only when two looks in a row find them alike, since a chain or a bundle that is
// still being written can load and yet be incomplete.
CertificateWatch::Finding CertificateWatch::Examine(const TlsContext::Origin& origin,
                                                    const FileStamps& seen) {
  Finding finding{StampFiles(origin.files)};
  if (finding.stamps == origin.stamps || finding.stamps != seen) return finding;
  try {
    finding.renewed = origin.load();
  } catch (const std::runtime_error& error) {
    finding.failure = error.what();
  }
  FileStamps after = StampFiles(origin.files);
  return after == finding.stamps ? finding : Finding{std::move(after)};
}

void CertificateWatch::Look() {
  using Findings = std::vector<Finding>;
  std::vector<std::pair<TlsContext::Origin, FileStamps>> subjects;
  subjects.reserve(watched_.size());
  for (const Watched& each : watched_) subjects.emplace_back(each.context->origin(), each.seen);
  looking_ = true;
  background_.Run<Findings>(
      [subjects = std::move(subjects)] {
        Findings findings;
        for (const auto& [origin, seen] : subjects) findings.push_back(Examine(origin, seen));
        return findings;
      },
      [this, generation = generation_](std::future<Findings> result) {
        looking_ = false;
        if (generation != generation_) return;
        try {
          Findings findings = result.get();
          for (size_t i = 0; i < findings.size(); ++i) TakeUp(watched_[i], std::move(findings[i]));
        } catch (const std::exception& error) {
          spdlog::warn("cannot look for changed certificates: {}", error.what());
        }
      });
}

void CertificateWatch::TakeUp(Watched& watched, Finding finding) {
  watched.seen = std::move(finding.stamps);
  if (watched.seen == watched.context->origin().stamps) watched.failure.clear();
  if (!finding.failure.empty() && finding.failure != watched.failure) {
    watched.failure = finding.failure;
    spdlog::warn("{}: {}; the earlier files stay in use", watched.title, watched.failure);
  }
  if (!finding.renewed) return;
  watched.failure.clear();
  watched.context->Swap(*finding.renewed);
  // A worker may be about to begin a handshake with the earlier one.
  roll_call_([earlier = std::move(finding.renewed)] {});
  spdlog::info("{}: took up the changed files", watched.title);
  WarnOfExpiry();
}

void CertificateWatch::WarnOfExpiry() {
  if (control_.Now() >= warn_again_) {
    warn_again_ = control_.Now() + kRepeatWarningsEvery;
    warned_.clear();
  }
  for (const Watched& each : watched_) {
    for (const std::string& warning : each.context->ExpiryWarnings()) {
      const auto [line, is_new] = warned_.insert(each.title + ": " + warning);
      if (is_new) spdlog::warn("{}", *line);
    }
  }
}

}  // namespace idlegate
