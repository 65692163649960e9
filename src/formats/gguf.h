// Writes version 3 of GGUF, llama.cpp's file of a model: metadata, a table of tensors, and their data.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/file.h"
#include "formats/gguf_blocks.h"

namespace hone {

// llama.cpp wants each key in one exact type.
using GgufValue = std::variant<bool, uint32_t, float, std::string, std::vector<int32_t>, std::vector<float>,
                               std::vector<std::string>>;
using GgufMetadata = std::map<std::string, GgufValue>;

struct GgufTensor {
  std::string name;
  std::vector<int64_t> shape;  // the last axis is contiguous, as in PyTorch; the file lists them in reverse
  GgmlType type;
  std::function<std::vector<float>()> values;  // called once, when the tensor's turn comes
};

// Refuses a tensor with a value that is not finite in its type. After any failure, `file` is as it was.
void write_gguf(const Path& file, const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors);

}  // namespace hone
