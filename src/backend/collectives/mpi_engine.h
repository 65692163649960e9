// Collectives in the host's memory. MPI only moves bytes. Sums are ours: in f32, in the order of the ranks,
// and rounded once, so that they come out the same with any library.
#pragma once

#include <memory>

#include "backend/collectives/engine.h"

namespace hone {

// All ranks call it, and a process may do so once. Throws InputError if no library suits the launcher.
std::unique_ptr<CollectiveEngine> open_mpi_engine(Team& team);

}  // namespace hone
