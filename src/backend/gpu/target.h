// What host code knows of a GPU when it picks kernels and tiles.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hone::gpu {

// Targets that share their matrix instructions. cmake/targets.cmake says which target is of which.
enum class Family {
  plain,   // none: AMD's GCN, RDNA1 and RDNA2, and NVIDIA's cards before sm_80
  mma,     // NVIDIA, from sm_80 on
  wmma,    // AMD's RDNA3
  wmma12,  // RDNA4, which is gfx12
  mfma,    // CDNA
};

enum class Fp8Unit {
  none,
  ocp,
  fnuz,  // gfx942's. It reads a code as half of its value, and that of -0 as NaN.
};

// What some targets have beyond their family. Each has a folder of kernels.
struct Extras {
  Fp8Unit fp8 = Fp8Unit::none;
  bool is_hopper = false;
};

struct Target {
  std::string_view name;  // what the kernels were compiled for: "sm_80", even on a later card
  Family family;
  int wave;
  int multiprocessors;
  int shared_bytes;  // the most that a block may have
  Extras extras = {};
  bool has_clusters = false;  // of blocks, which the simulator cannot run
};

// The limits of a launch that hold on every target.
constexpr int most_block_threads = 1024;
constexpr int most_blocks_yz = 65535;

// The kernels that this program holds for one target.
struct CompiledTarget {
  std::string_view name;
  Family family;
  int wave;
  Extras extras;
  std::string_view packed_images;  // a zstd frame for each source; see images.h
};

// The command that adds a target to those of a build.
inline std::string build_command(std::string_view target, std::span<const CompiledTarget> built) {
  std::string targets(target);
  for (const CompiledTarget& code : built) targets.append(" ").append(code.name);
  return "make build TARGETS=" + (built.empty() ? targets : '"' + targets + '"');
}

// cmake/kernels.cmake writes the source of these. Only the embedded targets have images.
std::span<const CompiledTarget> known_targets();  // all that there are kernels for, in this build or another
std::span<const CompiledTarget> embedded_targets();
std::span<const CompiledTarget> simulated_targets();

}  // namespace hone::gpu
