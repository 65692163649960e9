// The dictionaries of tensors that torch.save writes, such as pytorch_model.bin.
#pragma once

#include <vector>

#include "formats/safetensors.h"

namespace hone::torch {

// Tensors stay in the mapped file, but for those whose strides are not dense. Throws InputError for a file
// that holds anything else than tensors.
std::vector<StoredTensor> read_checkpoint(const Path& file, const MappedFile& mapping);

}  // namespace hone::torch
