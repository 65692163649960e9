// The number types of tensors, and conversions between them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hone {

// Programs compute in f32 and bf16, index with i32 and keep codes in u8. e4m3 (base/fp8.h) is for the factors
// of products, and f16 occurs in files alone.
enum class DType : uint8_t { f32, bf16, f16, i32, u8, e4m3 };

constexpr int64_t size_of(DType type) {
  if (type == DType::u8 || type == DType::e4m3) return 1;
  return type == DType::bf16 || type == DType::f16 ? 2 : 4;
}

// As PyTorch spells it: "float32", "bfloat16".
std::string_view name_of(DType type);

constexpr float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Rounds to the nearest value, ties to even.
constexpr uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return static_cast<uint16_t>((bits >> 16) | 0x40U);  // NaN
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

// Rounds away from zero with a probability equal to the dropped fraction, so that the mean is exact.
// It uses the low 16 bits of `random`.
constexpr uint16_t to_bf16_stochastic(float value, uint32_t random) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7f800000U) == 0x7f800000U) return to_bf16(value);
  return static_cast<uint16_t>((bits + (random & 0xffffU)) >> 16);
}

float from_f16(uint16_t bits);
uint16_t to_f16(float value);

// Copies `count` floating-point values, rounding to nearest. Neither address need be aligned.
void convert(const void* source, DType from, void* destination, DType to, int64_t count);

// The same as to_bf16_stochastic, for either type of 16 bits. A value beyond the type's range is infinite.
uint16_t narrow_stochastically(float value, DType to, uint32_t random);

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

}  // namespace hone
