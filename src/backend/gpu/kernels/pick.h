#pragma once

#include "backend/gpu/kernels/device.h"

namespace hone::gpu::HONE_TARGET {

// all[index], for an array among a kernel's parameters. An index would make the compiler copy them to memory.
template <typename T, int count>
HONE_DEVICE T pick(const T (&all)[count], int index) {
  struct Words {
    uint32_t at[sizeof(T) / 4];
  };
  auto chosen = bit_cast<Words>(all[0]);
#pragma unroll
  for (int i = 1; i < count; ++i) {
    const auto words = bit_cast<Words>(all[i]);
#pragma unroll
    for (unsigned j = 0; j < sizeof(T) / 4; ++j) chosen.at[j] = i == index ? words.at[j] : chosen.at[j];
  }
  return bit_cast<T>(chosen);
}

}  // namespace hone::gpu::HONE_TARGET
