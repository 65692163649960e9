// The ranks of a run, and the control channel between them. It carries short texts and heartbeats; tensors
// go through a device's collectives.
//
// When a rank fails, dies or hangs, a thread of the team ends every other process with a message that names
// it. So no call here has to report that.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ranks/launch.h"

namespace hone {

class Copies;

namespace control {
class Channel;
}

class Team {
 public:
  // One rank alone, with no channel.
  Team();

  // Starts the node's other ranks with the same `arguments`, if the launch says so, and returns when all
  // have met. A run in which no rank makes progress for `patience` seconds has hung.
  //
  // `arguments` follow the program's name. It also divides the node's cores among its ranks, and leaves the
  // console to rank 0. Throws RunError if this rank cannot get as far as the others.
  Team(const Launch& launch, std::span<const std::string> arguments, double patience);

  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] Ranks ranks() const { return launch_.ranks; }
  [[nodiscard]] bool leads() const { return ranks().leads(); }

  // For messages: "rank 3 (on node7)".
  [[nodiscard]] std::string name_of(int rank) const;

  // All ranks make these calls, and each returns when all have. Calls on one topic are matched in their
  // order, and threads may wait on different topics at once. A text may hold any bytes.
  //
  // The text of each rank.
  std::vector<std::string> exchange(std::string_view topic, std::string_view text);
  // The first text that is not empty, in the order of the ranks.
  std::string first_of(std::string_view topic, std::string_view text);
  void meet(std::string_view topic) { first_of(topic, ""); }

  // The last call of a rank that has done its part. It returns when all have, and the ranks that it
  // started have ended. They should have the `status` that it will exit with.
  void leave(int status = 0);

  // The last call of one that has failed, unless it is alone. Every rank exits with the status, and the
  // message is printed once on each node.
  [[noreturn]] void abandon(int status, std::string_view message);

 private:
  Launch launch_;
  std::unique_ptr<Copies> copies_;
  std::unique_ptr<control::Channel> channel_;
};

}  // namespace hone
