// MXFP4 on the host: GPT-OSS's files, which hold a tensor as NAME_blocks and NAME_scales, and the form of
// base/mxfp4.h.
#pragma once

#include <optional>
#include <vector>

#include "base/random.h"
#include "formats/safetensors.h"

namespace hone::mxfp4 {

struct Stored {
  // Empty if there is no such tensor. Throws InputError if its parts do not fit each other.
  static std::optional<Stored> find(const TensorFiles& files, const std::string& name);

  [[nodiscard]] std::vector<std::byte> packed() const;
  [[nodiscard]] std::vector<float> values() const;

  std::vector<int64_t> shape;
  const StoredTensor* blocks;
  const StoredTensor* scales;
};

// Packed values of about that deviation.
std::vector<std::byte> random_values(int64_t elements, random::Key key, float deviation);

}  // namespace hone::mxfp4
