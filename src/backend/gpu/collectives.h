#pragma once

#include <map>

#include "backend/collectives/engine.h"
#include "backend/gpu/driver.h"

namespace hone::gpu {

// The work of collectives. They have a queue of their own, beside that of the kernels.
class Collectives {
 public:
  explicit Collectives(Driver& driver) : driver_(driver), started_(driver.make_event()) {}

  // As Device's.
  std::string join(Team& team);
  void leave();

  // For the ops of one segment, in their order.
  Work work_of(const Collective& op);
  Work work_of(const AwaitCollective& op);

 private:
  void run(const Collective& op);

  Driver& driver_;
  std::unique_ptr<Event> started_;
  std::map<int, std::shared_ptr<Event>> done_;  // by ticket
  std::unique_ptr<CollectiveEngine> engine_;    // null for one rank alone
};

}  // namespace hone::gpu
