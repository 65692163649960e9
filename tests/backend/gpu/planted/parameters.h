// What the kernels with planted faults take.
#pragma once

namespace hone::gpu::planted {

struct Parameters {
  float* out;
  int choice;
};

constexpr int threads = 192;

// The `choice` of those for Hopper.
enum class Slip { none, reads_early, overwrites_early, lacks_an_arrival };

// What stands between two accesses to shared memory.
enum class Between { nothing, shuffle, wave_barrier, barrier };

struct Pair {
  float* out;
  int first, second;  // threads
  bool first_writes, second_writes;
  Between between;
};

}  // namespace hone::gpu::planted
