#pragma once

#include <optional>

#include "backend/gpu/kernels/gemm_parameters.h"
#include "backend/gpu/launch.h"
#include "graph/ops/low_rank.h"

namespace hone::gpu {

// Of the depth among blocks, where the result has too few tiles to fill the card.
enum class Split { none, usual, finer };

// A way to do a product with our kernels. Each of a product's plans is right for all sizes of it.
struct GemmPlan {
  GemmSize size;
  Split split = Split::usual;
};

std::vector<GemmPlan> all_plans(const Matmul& op, const Target& target);
std::string_view name_of(GemmSize size);
std::string name_of(const GemmPlan& plan);
std::optional<GemmPlan> plan_named(std::string_view name, const Matmul& op, const Target& target);

// By rules of thumb; and the few others that might be faster on some card.
GemmPlan usual_plan(const Matmul& op, const Target& target);
std::vector<GemmPlan> other_plans(const Matmul& op, const Target& target);

std::vector<Launch> launches(const Matmul& op, const Target& target, const GemmPlan& plan);
inline std::vector<Launch> launches(const Matmul& op, const Target& target) {
  return launches(op, target, usual_plan(op, target));
}

// Empty where its parts are best run alone.
std::vector<Launch> joined_launches(const UpdatedMatmul& op, const Target& target);

}  // namespace hone::gpu
