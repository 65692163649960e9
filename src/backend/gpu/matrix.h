// What the host code of products and of attention shares.
#pragma once

#include "backend/gpu/kernels/matrix.h"
#include "backend/gpu/launch.h"
#include "graph/ops/matmul.h"

namespace hone::gpu {

// The columns are `heads` runs, each of which kernels treat as a matrix of its own.
Matrix matrix_of(const Tensor& tensor, int heads = 1);

// A result that is written, and no more.
Result result_of(const Tensor& out, int heads = 1);

// With the product's scale, bias and sum.
Result result_of(const Matmul& op);

// As the names of kernels spell it: "nt_bf16".
std::string form_in_name(const Matmul& op);

// Room at the start of `workspace` for the f32 sums of several parts of `out`, one below the other.
Tensor parts_of(const Tensor& out, int64_t count, const Tensor& workspace);

// Adds such parts, for one or several results. `type` is that of the operands.
SumPartsParameters sum_of(const Tensor& parts, const Result& result);
Launch sum_parts(const std::vector<SumPartsParameters>& sums, DType type);

}  // namespace hone::gpu
