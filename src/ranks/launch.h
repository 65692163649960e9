// Which rank this process is, from --gpus and from what a launcher has put in the environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/ranks.h"

namespace hone {

struct Launch {
  enum class Launcher : uint8_t { none, open_mpi, mpich, slurm, torchrun, variables };

  Launcher launcher = Launcher::none;  // `variables` is RANK and WORLD_SIZE, or NODE_RANK and NNODES
  Ranks ranks;
  Ranks on_node;
  bool starts_node = false;  // this process has yet to start the node's other ranks
  std::string address;       // of rank 0
  int port = 0;              // of the control channel; 0 is any that is free
  int spare_ports = 0;       // those after it, for when it is taken
  std::string job;           // tells the ranks of this run from those of another
  bool knows_node = true;    // if not, `on_node` is known only when the ranks have met
};

// `gpus` is the number that --gpus comes to. Throws InputError for variables that make no sense.
Launch read_launch(std::optional<int> gpus);

// NAME=value. A process that has it in its environment reads this launch, whatever else it is given.
std::string variable_for(const Launch& launch);

}  // namespace hone
