#include "formats/gguf_blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/dtype.h"
#include "base/error.h"

namespace hone {
namespace {

// A quantized block is an fp16 scale, and then a code for each of these values.
constexpr size_t values_per_scale = 32;
using ScaledValues = std::span<const float, values_per_scale>;

// With its sign. Of equals, the first.
float farthest_from_zero(std::span<const float> values) {
  float farthest = 0;
  for (const float value : values) {
    if (std::fabs(value) > std::fabs(farthest)) farthest = value;
  }
  return farthest;
}

// Gives the factor from values to codes. A scale too small to invert is 0 in fp16, where codes do not matter.
float store_block_scale(float scale, std::byte* block) {
  const uint16_t bits = to_f16(scale);
  std::memcpy(block, &bits, sizeof(bits));
  return std::isnormal(scale) ? 1 / scale : 0;
}

// A value is its scale times a signed byte.
void encode_q8_0(ScaledValues values, std::byte* block) {
  const float factor = store_block_scale(std::fabs(farthest_from_zero(values)) / 127, block);
  for (size_t i = 0; i < values_per_scale; ++i)
    block[2 + i] = static_cast<std::byte>(static_cast<int>(std::round(values[i] * factor)));
}

// A value is its scale times (code - 8). The codes reach -8 but only +7, so the scale takes the sign that
// puts the farthest value at -8. The first half of the values go in the low four bits of the bytes.
void encode_q4_0(ScaledValues values, std::byte* block) {
  const float factor = store_block_scale(farthest_from_zero(values) / -8, block);
  const auto code = [&](size_t i) { return std::min(static_cast<int>(values[i] * factor + 8.5F), 15); };
  constexpr size_t half = values_per_scale / 2;
  for (size_t i = 0; i < half; ++i) block[2 + i] = static_cast<std::byte>(code(i) | (code(half + i) << 4));
}

bool stays_finite(float magnitude, GgmlType type) {
  const auto in_f16 = [](float value) { return std::isfinite(from_f16(to_f16(value))); };
  if (type == GgmlType::f32) return true;
  if (type == GgmlType::bf16) return std::isfinite(from_bf16(to_bf16(magnitude)));
  if (type == GgmlType::f16) return in_f16(magnitude);
  return in_f16(type == GgmlType::q8_0 ? magnitude / 127 : magnitude / 8);
}

}  // namespace

GgmlBlock block_of(GgmlType type) {
  switch (type) {
    case GgmlType::f16: return {"F16", 1, 2};
    case GgmlType::bf16: return {"BF16", 1, 2};
    case GgmlType::q8_0: return {"Q8_0", values_per_scale, 2 + values_per_scale};
    case GgmlType::q4_0: return {"Q4_0", values_per_scale, 2 + values_per_scale / 2};
    default: return {"F32", 1, 4};
  }
}

bool encode_blocks(std::span<const float> values, GgmlType type, std::span<std::byte> blocks) {
  const GgmlBlock block = block_of(type);
  const int64_t count = std::ssize(values) / block.values;
  expect(count * block.values == std::ssize(values) && count * block.bytes == std::ssize(blocks),
         "whole blocks, and room for them");
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return false;
  if (!stays_finite(std::fabs(farthest_from_zero(values)), type)) return false;

  if (block.values == 1) {
    const DType to = type == GgmlType::f32 ? DType::f32 : type == GgmlType::f16 ? DType::f16 : DType::bf16;
    convert(values.data(), DType::f32, blocks.data(), to, count);
    return true;
  }
  const auto encode = type == GgmlType::q8_0 ? encode_q8_0 : encode_q4_0;
  for (int64_t i = 0; i < count; ++i)
    encode(values.subspan(i * block.values).first<values_per_scale>(), &blocks[i * block.bytes]);
  return true;
}

}  // namespace hone
