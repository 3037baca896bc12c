// A broadcast keeps to its budget.
#include "server/control/broadcaster.h"
#include "tests/sim/scenario.h"

namespace idlegate::sim {
namespace {

TEST_CASE("a broadcast leaves each turn of the loop room for heartbeats") {
  for (const auto& [size, each_turn] : {std::pair(10, 128), std::pair(100 << 10, 3)}) {
    Scenario s(kRelay + "name: devices, timeouts: {heartbeat: 1m}", "workers: 1");
    std::vector<FakeSocket*> clients(300);
    for (FakeSocket*& client : clients) client = &s.Join();
    Worker& worker = s.rig.worker(0);
    const auto broadcast = std::make_shared<const Broadcast>(std::vector<Broadcast::Message>{
        {Broadcast::Message::To::kListener, {"devices"}, std::string(size, 'x')}});
    size_t reached = 0;
    StartBroadcast(worker,
                   std::make_shared<BroadcastFrames>(broadcast, worker.shared().memory.buffered),
                   nullptr, [&](const Reaches& reaches) { reached = reaches[0].sessions; });
    for (const int turns : {1, 2}) {
      clients.back()->PeerWrite("PING\n");
      worker.loop().Turn();
      CHECK(clients.back()->PeerRead() == "PONG\n");
      CHECK(std::ranges::count_if(clients, [](const FakeSocket* client) {
              return !client->received.empty();
            }) == turns * each_turn);
    }
    s.rig.Run();
    CHECK(reached == clients.size());
  }
}

}  // namespace
}  // namespace idlegate::sim
