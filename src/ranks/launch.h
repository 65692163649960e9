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
  int port = 0;              // of the control channel
};

// `gpus` is the number that --gpus comes to. Throws InputError for variables that make no sense.
Launch read_launch(std::optional<int> gpus);

}  // namespace hone
