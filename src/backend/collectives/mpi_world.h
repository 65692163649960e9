// Finding and starting MPI, and messages of bytes between its ranks.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "backend/collectives/mpi_api.h"
#include "base/line_server.h"
#include "ranks/team.h"

namespace hone::mpi {

// A process can make only one, and one thread at a time may use it.
class World {
 public:
  // Throws InputError if there is no library that suits the launcher.
  explicit World(Team& team);

  // "Open MPI v4.1.4".
  [[nodiscard]] std::string name() const;

  // These start a message of under 2 GiB, unless it is empty. Those between two ranks keep their order.
  void send(int to, std::span<const std::byte> bytes);
  void receive(int from, std::span<std::byte> bytes);

  // Returns when all messages have ended.
  void wait();

  // As CollectiveEngine's.
  void interrupt() { is_interrupted_ = true; }
  void leave();

 private:
  void check_ranks() const;

  Team& team_;
  std::unique_ptr<LineServer> manager_;  // where no launcher is one
  std::unique_ptr<const Api> api_;
  std::vector<Object> requests_;
  std::atomic<bool> is_interrupted_ = false;
};

}  // namespace hone::mpi
