// The same for what Hopper does beside its threads.
#include "backend/gpu/kernels/hopper/warpgroup.h"
#include "parameters.h"

namespace hone::gpu::HONE_TARGET {

using namespace planted;

// The first wave writes, and the others read.
HONE_KERNEL(hand_over, Parameters, threads, 1) {
  struct Memory {
    uint64_t ready;
    float value;
  };
  Memory& memory = shared<Memory>();
  const auto slip = static_cast<Slip>(p.choice);
  if (thread_index() == 0) ptx::mbarrier_init(memory.ready, slip == Slip::lacks_an_arrival ? 2 : 1);
  barrier();
  if (thread_index() == 0) {
    memory.value = 7;
    ptx::mbarrier_arrive(memory.ready);
  }
  if (slip != Slip::reads_early) ptx::mbarrier_wait(memory.ready, 0);
  p.out[thread_index()] = memory.value;
}

// Each sum is of 16 ones.
HONE_KERNEL(multiply_ones, Parameters, group_threads, 1) {
  auto& tile = shared<Panels<loaded_rows, 1>>();
  const auto fill = [&](float value) {
    for (int i = 0; i < 16; ++i)
      store_bits(&tile.at[0][thread_index() / 2][thread_index() % 2 * 64 + 4 * i], pack_bf16(value, value));
    barrier();
  };
  fill(1);
  float sums[32] = {};
  ptx::wgmma_bf16<false, false>(sums, tile.slice<false>(0), tile.slice<false>(0), false);
  ptx::wgmma_commit();
  if (static_cast<Slip>(p.choice) == Slip::overwrites_early) fill(0);
  const float early = sums[5];
  ptx::wgmma_wait<0>();
  p.out[thread_index()] = static_cast<Slip>(p.choice) == Slip::reads_early ? early : sums[5];
}

}  // namespace hone::gpu::HONE_TARGET
