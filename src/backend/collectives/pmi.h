// MPICH learns where the other ranks are from a process manager, in the lines of text of PMI-1. Where no
// mpirun is there to be one, each rank answers its own MPICH, and asks the team for what it does not know.
#pragma once

#include <memory>

#include "base/line_server.h"
#include "ranks/team.h"

namespace hone::mpi {

// All ranks call it. It sets the variables that lead MPI_Init to the result.
std::unique_ptr<LineServer> serve_pmi(Team& team);

}  // namespace hone::mpi
