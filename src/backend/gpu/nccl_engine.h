// Collectives between cards, by NVIDIA's NCCL or by AMD's RCCL, which has the same functions.
#pragma once

#include "backend/collectives/engine.h"
#include "backend/vendor_call.h"

namespace hone::gpu {

// All ranks call it. `name` is NCCL or RCCL. `stream` makes the card the calling thread's, and gives the
// stream of the present queue.
std::unique_ptr<CollectiveEngine> open_nccl(const Library& library, std::string name, Team& team,
                                            std::function<Handle()> stream);

}  // namespace hone::gpu
