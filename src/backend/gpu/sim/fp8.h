// Models of the instructions in kernels/platform/fp8.h, in the encoding of the card that is simulated.
#pragma once

#include <cstdint>

namespace hone::gpu::sim::codes {

using Quad = float __attribute__((vector_size(16)));

uint32_t pack(Quad values);
Quad unpack(uint32_t four);

// RDNA4's v_wmma_f32_16x16x16_fp8_fp8, and CDNA's v_mfma_f32_16x16x32_fp8_fp8.
void multiply_16x16(float (&d)[8], const uint32_t* a, const uint32_t* b);
void multiply_16x16(float (&d)[4], const uint32_t* a, const uint32_t* b);

void mma_m16n8k32(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);

// For the other models.
float value_of(uint8_t code);

}  // namespace hone::gpu::sim::codes

namespace hone::gpu {
namespace codes = sim::codes;
}
