#include "nn/weight.h"

#include <algorithm>
#include <numeric>

#include "base/mxfp4.h"
#include "base/nf4.h"

namespace hone {
namespace {

int64_t bytes_as_kept(const Parameter& parameter, DType type) {
  if (parameter.packing == Packing::none) return parameter.size() * size_of(type);
  if (parameter.packing == Packing::mxfp4) return mxfp4::bytes_of(parameter.size());
  return nf4::Layout(parameter.size(), parameter.packing == Packing::nested).bytes;
}

}  // namespace

int64_t Parameter::size() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::vector<PackedPart> Weight::packed_parts(DType type) const {
  std::vector<PackedPart> parts;
  if (std::ranges::count(parameters, Packing::none, &Parameter::packing) == std::ssize(parameters))
    return parts;
  int64_t offset = 0;
  for (const Parameter& parameter : parameters) {
    const int64_t bytes = bytes_as_kept(parameter, type);
    parts.push_back({parameter.size() / cols, parameter.packing, offset, bytes});
    offset += round_up(bytes, 128);
  }
  return parts;
}

int64_t Weight::bytes(DType type) const {
  const std::vector<PackedPart> parts = packed_parts(type);
  return parts.empty() ? size() * size_of(type) : parts.back().offset + parts.back().bytes;
}

}  // namespace hone
