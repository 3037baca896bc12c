#include "tests/sim/visits.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

constexpr Duration kZero = Duration::zero();

void AddSends(Habits& habits, Duration unit, Duration longest_pause, bool bulk, Random& random) {
  Duration at{};
  for (size_t count = random.Between(bulk ? 1 : 0, 5); count != 0; --count) {
    at += random.OneIn(3) ? kZero : random.Between(kZero, unit);
    const size_t size = bulk && random.OneIn(2) ? random.Between(10'000, kLargestMessage)
                                                : random.Between(0, random.Pick({8, 40, 400}));
    const Duration pause = random.OneIn(4) ? random.Between(Duration(1), longest_pause) : kZero;
    habits.sends.push_back({at, size, pause});
  }
}

// The peer's own buffer empties within a small part of the time that it has to answer a ping.
void SlowDown(Habits& habits, Duration unit, Random& random) {
  habits.tick = unit / 16;
  habits.bytes_per_tick = random.Between(4096, 8192);
  habits.slow_link = random.OneIn(2);
}

void ChooseEnd(Habits& habits, Duration unit, size_t rarity, Random& random) {
  habits.finishes_after_other = !random.OneIn(4);
  if (!random.OneIn(rarity)) return;
  Duration Habits::* const end =
      random.Pick({&Habits::mute_at, &Habits::mute_at, &Habits::deaf_at, &Habits::vanish_at,
                   &Habits::reset_at, &Habits::finish_at, &Habits::finish_at, &Habits::close_at});
  habits.*end = random.OneIn(8) ? kZero : random.Between(kZero, 5 * unit);
}

// It sends half of a large message and stops for a long time, in which it may reset or vanish.
void Hoard(Habits& habits, Duration unit, Random& random) {
  const Duration at = random.Between(kZero, unit);
  habits.sends = {
      {at, random.Between(20'000, kLargestMessage), random.Between(unit / 2, 6 * unit)}};
  if (random.OneIn(3)) return;
  habits.*random.Pick({&Habits::reset_at, &Habits::reset_at, &Habits::vanish_at}) =
      at + random.Between(kZero, unit);
}

void ChooseHabits(const Script& script, Visit& visit, Side side, Random& random) {
  const Duration unit = script.unit;
  const Manners& manners = script.dialect.manners();
  const bool client = side == Side::kClient;
  Habits& habits = visit.habits[side];
  const Duration longest_pause = client || visit.calm ? unit / 16 : 3 * unit;
  AddSends(habits, unit, longest_pause, !visit.calm && random.OneIn(2), random);
  if (!visit.calm && random.OneIn(2)) SlowDown(habits, unit, random);
  const bool may_ping = manners.framed && (client || manners.upstream_pings);
  if (may_ping && ((client && !script.pings) || random.OneIn(2))) {
    habits.beat_every = random.Between(unit / 4, unit / 2);
  }
  ChooseEnd(habits, unit, client ? 2 : 4, random);
  if (!client) {
    habits.answers_pings = script.backends_answer_pings;
    return;
  }
  if (script.pressed && !visit.calm && random.OneIn(3)) Hoard(habits, unit, random);
  if (!visit.calm && random.OneIn(script.pressed ? 4 : 8)) {
    habits.upload_tick = unit / random.Pick({8, 32});
  }
  if (script.dialect.greets() && random.OneIn(4)) {
    habits.patience = random.Between(kZero, random.Pick({unit / 8, 2 * unit}));
    habits.gives_up_by_reset = random.OneIn(2);
  }
}

bool ChooseCalm(const Script& script, Random& random) {
  if (script.crowded) return !random.OneIn(script.pressed ? 3 : 12);
  return script.pressed ? random.OneIn(4) : !random.OneIn(4);
}

}  // namespace

std::vector<Visit> ChooseVisits(const Script& script, Random& random) {
  const Duration unit = script.unit;
  std::vector<Visit> visits(script.crowded   ? random.Between(12, 48)
                            : script.pressed ? random.Between(2, 6)
                                             : random.Between(1, 4));
  const size_t names = 1 + visits.size() / 4;
  for (size_t index = 0; index < visits.size(); ++index) {
    Visit& visit = visits[index];
    visit.dialect = script.dialect;
    visit.dialect.name =
        script.dialect.speech().Name(script.named ? random.Between(1, names) : index);
    visit.at = random.Between(kZero, 3 * unit);
    if (index != 0 && random.OneIn(4)) {
      // It races an earlier one, often for the same name.
      visit.at = visits[index - 1].at + random.Between(kZero, random.Pick({kZero, unit / 8}));
      if (script.named && random.OneIn(2)) visit.dialect.name = visits[index - 1].dialect.name;
    }
    visit.connect_delay = random.OneIn(3) ? random.Between(kZero, unit / 8) : kZero;
    visit.auth_delay = random.Between(kZero, random.Pick({unit / 8, 2 * unit}));
    visit.denied = random.OneIn(6);
    visit.calm = ChooseCalm(script, random);
    for (const Side side : kSides) ChooseHabits(script, visit, side, random);
  }
  std::ranges::stable_sort(visits, {}, &Visit::at);
  return visits;
}

}  // namespace idlegate::sim
