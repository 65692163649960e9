#include "backend/gpu/sim/fp8.h"

#include <algorithm>
#include <cmath>

#include "backend/gpu/sim/matrix.h"

namespace hone::gpu::sim::codes {
namespace {

bool is_fnuz() {
  require(card().extras.fp8 != Fp8Unit::none, "it uses FP8 on a card that has none");
  return card().extras.fp8 == Fp8Unit::fnuz;
}

std::array<float, 256> values_with(int bias, bool has_one_nan) {
  std::array<float, 256> values{};
  for (int code = 0; code < 256; ++code) {
    const int exponent = code >> 3 & 15;
    const float size =
        std::ldexp(static_cast<float>(code % 8) / 8 + (exponent > 0 ? 1 : 0), std::max(exponent, 1) - bias);
    const bool is_nan = has_one_nan ? code == 0x80 : code % 128 == 127;
    values[code] = is_nan ? NAN : code < 128 ? size : -size;
  }
  return values;
}

const std::array<float, 256>& card_values() {
  static const std::array<float, 256> ocp = values_with(7, false), fnuz = values_with(8, true);
  return is_fnuz() ? fnuz : ocp;
}

// Out of range it gives NaN, as AMD's cards do. NVIDIA's would saturate, but no kernel may count on that.
uint32_t code_of(float value) {
  const std::array<float, 256>& values = card_values();
  const int last = is_fnuz() ? 127 : 126;
  const float size = std::abs(value);
  if (!(size <= values[last])) return is_fnuz() ? 0x80 : 0x7f;
  auto code =
      static_cast<uint32_t>(std::lower_bound(values.begin(), values.begin() + last, size) - values.begin());
  if (code > 0) {
    const float middle = (values[code - 1] + values[code]) / 2;
    if (size < middle || (size == middle && code % 2 == 1)) --code;
  }
  return std::signbit(value) && (code > 0 || !is_fnuz()) ? code | 0x80 : code;
}

template <size_t words>
std::array<float, 4 * words> values_in(const uint32_t* registers) {
  std::array<float, 4 * words> values;
  for (size_t i = 0; i < values.size(); ++i) values[i] = value_of(registers[i / 4] >> (i % 4 * 8) & 255);
  return values;
}

// In both of AMD's, lane 16 (k / 8) + i holds A[i][k] and B[k][i]. Each group of 16 lanes has a run of D's
// rows.
template <int lanes>
void multiply_by_runs(float* d, const uint32_t* a, const uint32_t* b) {
  const auto* wave = exchange(std::array{values_in<2>(a), values_in<2>(b)});
  const int lane = thread_index() % lanes;
  constexpr int run = 256 / lanes;
  for (int element = 0; element < run; ++element) {
    float sum = 0;
    for (int k = 0; k < lanes / 2; ++k)
      sum +=
          wave[16 * (k / 8) + lane / 16 * run + element][0][k % 8] * wave[16 * (k / 8) + lane % 16][1][k % 8];
    d[element] += sum;
  }
}

}  // namespace

float value_of(uint8_t code) { return card_values()[code]; }

uint32_t pack(Quad values) {
  return code_of(values[0]) | code_of(values[1]) << 8 | code_of(values[2]) << 16 | code_of(values[3]) << 24;
}

Quad unpack(uint32_t four) {
  const std::array<float, 4> values = values_in<1>(&four);
  return Quad{values[0], values[1], values[2], values[3]};
}

void multiply_16x16(float (&d)[8], const uint32_t* a, const uint32_t* b) { multiply_by_runs<32>(d, a, b); }
void multiply_16x16(float (&d)[4], const uint32_t* a, const uint32_t* b) { multiply_by_runs<64>(d, a, b); }

// "Matrix Fragments for mma.m16n8k32": a lane has four steps of the depth in each register.
void mma_m16n8k32(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  struct Operands {
    std::array<float, 16> a;
    std::array<float, 8> b;
  };
  const Operands* wave = exchange(Operands{values_in<4>(a), values_in<2>(b)});
  const int lane = thread_index() % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, col = lane % 4 * 2 + i % 2;
    d[i] = 0;
    for (int k = 0; k < 32; ++k) {
      d[i] += wave[row % 8 * 4 + k % 16 / 4].a[k / 16 * 8 + row / 8 * 4 + k % 4] *
              wave[col * 4 + k % 16 / 4].b[k / 16 * 4 + k % 4];
    }
  }
}

}  // namespace hone::gpu::sim::codes
