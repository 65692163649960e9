#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/fp8.h"

namespace hone {
namespace {

constexpr int64_t block = 1024;

void widen(const std::byte* source, DType from, float* values, int64_t count) {
  if (from == DType::f32) {
    std::memcpy(values, source, count * sizeof(float));
    return;
  }
  if (from == DType::e4m3) {
    std::transform(source, source + count, values,
                   [](std::byte code) { return fp8::decode(static_cast<uint8_t>(code)); });
    return;
  }
  std::array<uint16_t, block> halves{};
  std::memcpy(halves.data(), source, count * sizeof(uint16_t));
  if (from == DType::bf16) {
    std::transform(halves.begin(), halves.begin() + count, values, from_bf16);
  } else {
    std::transform(halves.begin(), halves.begin() + count, values, from_f16);
  }
}

void narrow(const float* values, std::byte* destination, DType to, int64_t count) {
  if (to == DType::f32) {
    std::memcpy(destination, values, count * sizeof(float));
    return;
  }
  if (to == DType::e4m3) {
    std::transform(values, values + count, destination,
                   [](float value) { return std::byte{fp8::encode(value)}; });
    return;
  }
  std::array<uint16_t, block> halves{};
  if (to == DType::bf16) {
    std::transform(values, values + count, halves.begin(), to_bf16);
  } else {
    std::transform(values, values + count, halves.begin(), to_f16);
  }
  std::memcpy(destination, halves.data(), count * sizeof(uint16_t));
}

}  // namespace

std::string_view name_of(DType type) {
  constexpr std::array<std::string_view, 6> names{"float32", "bfloat16", "float16",
                                                  "int32",   "uint8",    "float8_e4m3fn"};
  return names.at(static_cast<size_t>(type));
}

float from_f16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t rest = uint32_t{bits & 0x7fffU} << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | rest);
  // The product moves the exponent from a bias of 15 to one of 127, and normalises subnormals.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(rest) * 0x1p112F));
}

uint16_t to_f16(float value) {
  const auto sign = static_cast<uint16_t>((std::bit_cast<uint32_t>(value) >> 16) & 0x8000U);
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24F));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | static_cast<uint16_t>((bits + 0xfffU + ((bits >> 13) & 1U)) >> 13);
}

uint16_t narrow_stochastically(float value, DType to, uint32_t random) {
  if (to == DType::bf16) return to_bf16_stochastic(value, random);
  const uint16_t nearest = to_f16(value);
  const float error = std::fabs(value) - std::fabs(from_f16(nearest));
  if (error == 0 || !std::isfinite(error)) return nearest;
  const auto other = static_cast<uint16_t>(error > 0 ? nearest + 1 : nearest - 1);
  const float spacing = std::fabs(from_f16(other) - from_f16(nearest));
  return static_cast<float>(random & 0xffffU) * 0x1p-16F < std::fabs(error) / spacing ? other : nearest;
}

void convert(const void* source, DType from, void* destination, DType to, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(destination, source, count * size_of(from));
    return;
  }
  expect(from != DType::i32 && to != DType::i32, "floating-point types in a conversion");
  std::array<float, block> values{};
  for (int64_t done = 0; done < count; done += block) {
    const int64_t size = std::min(block, count - done);
    widen(static_cast<const std::byte*>(source) + done * size_of(from), from, values.data(), size);
    narrow(values.data(), static_cast<std::byte*>(destination) + done * size_of(to), to, size);
  }
}

}  // namespace hone
