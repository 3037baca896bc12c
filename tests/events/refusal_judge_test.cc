#include "server/events/refusal_judge.h"

#include <doctest/doctest.h>

#include "server/events/refusal_run.h"

namespace idlegate {
namespace {

using enum RefusalJudge::Step;

TEST_CASE("a receiver that refuses everything has nothing set aside") {
  for (const size_t events : {1, 100}) {
    RefusalJudge judge;
    int probes = 0;
    for (int attempt = 0; attempt < 1000; ++attempt) {
      RefusalJudge::Step step = judge.Refused(events);
      probes += step == kProbe ? 1 : 0;
      if (step == kProbe) step = judge.Probed(false, events);
      REQUIRE(step == kWait);
    }
    CHECK(probes == 998);
  }
}

TEST_CASE("a batch is halved once a probe is accepted") {
  RefusalJudge judge;
  CHECK(judge.Refused(8) == kWait);
  CHECK(judge.Refused(8) == kWait);
  CHECK(judge.Refused(8) == kProbe);
  CHECK(judge.Probed(true, 8) == kHalve);
  CHECK(judge.Refused(4) == kHalve);
  CHECK(judge.Refused(2) == kHalve);
  CHECK(judge.Refused(1) == kProbe);
}

TEST_CASE("an event is set aside only after four accepted probes in a row") {
  RefusalJudge judge;
  judge.Refused(1);
  judge.Refused(1);
  for (const bool accepted : {true, true, true, false, true, true, true}) {
    REQUIRE(judge.Refused(1) == kProbe);
    REQUIRE(judge.Probed(accepted, 1) == kWait);
  }
  CHECK(judge.Refused(1) == kProbe);
  CHECK(judge.Probed(true, 1) == kSetAside);
}

TEST_CASE("a run of refusals lasts only while the receiver accepts something new after each") {
  const TimePoint now{std::chrono::hours(1)};
  RefusalRun run;
  run.Accepted(now);
  CHECK(!run.Includes(400, now));
  run.SetAside(400);
  CHECK(!run.Includes(400, now));
  run.Accepted(now);
  CHECK(run.Includes(400, now));
  CHECK(!run.Includes(500, now));

  SUBCASE("the next event is set aside") { run.SetAside(400); }
  SUBCASE("a probe fails") {
    run.End();
    run.Accepted(now);
  }
  CHECK(!run.Includes(400, now));
}

TEST_CASE("a run of refusals ends in a lull, however much is accepted") {
  const TimePoint now{std::chrono::hours(1)};
  RefusalRun run;
  run.SetAside(400);
  run.Accepted(now);
  run.Accepted(now + RefusalRun::kLongestLull / 2);
  CHECK(!run.Includes(400, now + RefusalRun::kLongestLull));
}

}  // namespace
}  // namespace idlegate
