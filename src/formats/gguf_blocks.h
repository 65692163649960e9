// The number types of GGUF tensors, and the rounding of values to them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace hone {

// The values are those that files hold.
enum class GgmlType : uint8_t { f32 = 0, f16 = 1, q4_0 = 2, q8_0 = 8, bf16 = 30 };

// Each row of a tensor is a whole number of blocks.
struct GgmlBlock {
  std::string_view name;  // as llama.cpp prints it
  int64_t values;
  int64_t bytes;
};

GgmlBlock block_of(GgmlType type);

// Rounds whole blocks as llama.cpp's own quantizer does. False if a value is not finite, or would not be.
[[nodiscard]] bool encode_blocks(std::span<const float> values, GgmlType type, std::span<std::byte> blocks);

}  // namespace hone
