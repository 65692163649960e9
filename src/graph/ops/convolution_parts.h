// A convolution as simpler ops: its weight is sorted, and each band of pixels is unfolded and multiplied.
#pragma once

#include <vector>

#include "graph/op.h"

namespace hone {

std::vector<Op> parts_of(const Convolution& op);
std::vector<Op> parts_of(const ConvolutionWeightBackward& op);

}  // namespace hone
