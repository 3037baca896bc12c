// Chooses a seed's clients and backends: when they come, under which names, and how they behave.
#pragma once

#include <vector>

#include "tests/sim/script.h"

namespace idlegate::sim {

// By time. `script` has its settings already.
std::vector<Visit> ChooseVisits(const Script& script, Random& random);

}  // namespace idlegate::sim
