#include "backend/gpu/gemm.h"

#include <algorithm>
#include <set>

#include "backend/gpu/hopper.h"
#include "backend/gpu/matrix.h"
#include "backend/gpu/watchdog.h"
#include "base/error.h"

namespace hone::gpu {
namespace {

int64_t tiles_of(const Matmul& op, const GemmTile& tile) {
  return ceil_div(op.out.rows, tile.rows) * ceil_div(op.out.cols, tile.cols);
}

// Into how many parts to split the depth, if the result has too few tiles to fill the card.
int64_t parts_for(const Matmul& op, const Target& target, const GemmTile& tile) {
  // Below this many steps, the second launch costs more than it saves.
  constexpr int64_t fewest_steps = 16;
  if (op.depth() < fewest_steps * tile.depth) return 1;
  const int64_t filling = tile.blocks * target.multiprocessors / tiles_of(op, tile);
  // Each part should read far more than it writes.
  const int64_t least_depth = 4 * std::max<int64_t>(tile.depth, std::min(op.out.rows, op.out.cols));
  return std::max<int64_t>(
      1, std::min({filling, op.depth() / least_depth, op.workspace.size() / op.out.size()}));
}

int64_t parts_for(const Matmul& op, const Target& target, const GemmTile& tile, Split split) {
  if (split == Split::none) return 1;
  const int64_t usual = parts_for(op, target, tile);
  if (split == Split::usual || tiles_of(op, tile) >= tile.blocks * target.multiprocessors) return usual;
  return std::max(usual,
                  std::min({2 * usual, op.depth() / (4 * tile.depth), op.workspace.size() / op.out.size()}));
}

bool is_hoppers(GemmSize size) { return size == GemmSize::broad || size == GemmSize::square; }

// The size that ends first, if the result has the tiles for either: they do not split the depth. Square tiles
// load a third more for the same work.
std::optional<GemmSize> hopper_size_for(const Matmul& op, const Target& target) {
  const auto tiles = [&](int cols) {
    return ceil_div(op.out.rows, hopper_tile_rows) * ceil_div(op.out.cols, cols);
  };
  const auto rounds = [&](int cols) { return ceil_div(tiles(cols), target.multiprocessors); };
  if (!hopper::takes({op}, target) || std::min(op.out.rows, op.out.cols) <= loaded_rows ||
      2 * tiles(128) < target.multiprocessors)
    return std::nullopt;
  return 20 * rounds(256) <= 12 * rounds(128) ? GemmSize::broad : GemmSize::square;
}

GemmSize size_for(const Matmul& op, const Target& target) {
  if (const std::optional<GemmSize> size = hopper_size_for(op, target)) return *size;
  const auto tile = [&](GemmSize size) { return gemm_tile(target.family, op.a.dtype, size); };
  const int64_t side = std::min(op.out.rows, op.out.cols);
  if (op.a.dtype == DType::bf16) {
    if (op.depth() <= tile(GemmSize::shallow).depth) return GemmSize::shallow;
    if (side <= tile(GemmSize::slim).rows) return GemmSize::slim;
  }
  const GemmTile large = tile(GemmSize::large);
  const bool is_thin = side <= large.rows / 2 || op.depth() <= large.depth;
  const bool fills = 4 * tiles_of(op, large) * parts_for(op, target, large) >= 3 * target.multiprocessors;
  return fills && !is_thin ? GemmSize::large : GemmSize::small;
}

// A product in FP8 as the portable kernel sees it.
Matmul in_pairs(Matmul op, const Target& target) {
  if (op.a.dtype != DType::e4m3) return op;
  for (Tensor* factor : {&op.a, &op.b}) {
    factor->dtype = DType::bf16;
    factor->cols /= 2;
    factor->stride /= 2;
  }
  if (target.extras.fp8 == Fp8Unit::fnuz) op.form.scale *= 4;
  return op;
}

std::vector<Launch> launches_of(const std::string& kernel, const GemmTile& tile, int64_t most_parts,
                                const Matmul& op, const Target& target) {
  const Result result = result_of(op);
  const int64_t part_depth = round_up(ceil_div(op.depth(), most_parts), tile.depth);
  const int64_t count = ceil_div(op.depth(), part_depth);
  const SlowBlocks slow{slow_seconds(2.0 * tile.rows * tile.cols * part_depth, op.a.dtype, target),
                        offsetof(GemmParameters, first_block)};
  const auto product_into = [&](const Result& destination) {
    return launch_of(
        kernel, {tiles_of(op, tile), count}, tile.waves() * target.wave, tile.shared_bytes(op.a.dtype),
        GemmParameters{matrix_of(op.a), matrix_of(op.b), destination, static_cast<int>(op.depth()),
                       static_cast<int>(part_depth), floats_of(op.a_scales), floats_of(op.b_scales)},
        slow);
  };
  if (count == 1) return {product_into(result)};
  const Tensor parts = parts_of(op.out, count, op.workspace);
  return {product_into(result_of(parts.row_range(0, op.out.rows))),
          sum_parts({sum_of(parts, result)}, op.a.dtype)};
}

}  // namespace

std::vector<GemmPlan> all_plans(const Matmul& op, const Target& target) {
  std::vector<GemmSize> sizes{GemmSize::large, GemmSize::small};
  if (op.a.dtype == DType::bf16) sizes.insert(sizes.end(), {GemmSize::slim, GemmSize::shallow});
  std::vector<GemmPlan> plans;
  for (const GemmSize size : sizes) {
    for (const Split split : {Split::usual, Split::none, Split::finer}) plans.push_back({size, split});
  }
  if (hopper::takes({op}, target)) plans.insert(plans.end(), {{GemmSize::broad}, {GemmSize::square}});
  return plans;
}

std::string_view name_of(GemmSize size) {
  constexpr const char* names[] = {"large", "small", "slim", "shallow", "broad", "square"};
  return names[static_cast<int>(size)];
}

std::string name_of(const GemmPlan& plan) {
  constexpr const char* splits[] = {"no", "the usual", "a finer"};
  return fmt::format("{} tiles with {} split", name_of(plan.size), splits[static_cast<int>(plan.split)]);
}

std::optional<GemmPlan> plan_named(std::string_view name, const Matmul& op, const Target& target) {
  for (const GemmPlan& plan : all_plans(op, target)) {
    if (name_of(plan) == name) return plan;
  }
  return std::nullopt;
}

GemmPlan usual_plan(const Matmul& op, const Target& target) { return {size_for(op, target)}; }

std::vector<GemmPlan> other_plans(const Matmul& op, const Target& target) {
  const int64_t side = std::min(op.out.rows, op.out.cols);
  const auto tile_of = [&](GemmSize size) { return gemm_tile(target.family, op.a.dtype, size); };
  const auto effect_of = [&](GemmPlan plan) {
    return std::pair(plan.size,
                     is_hoppers(plan.size) ? 1 : parts_for(op, target, tile_of(plan.size), plan.split));
  };
  std::set seen{effect_of(usual_plan(op, target))};
  std::vector<GemmPlan> plans;
  for (const GemmPlan& plan : all_plans(op, target)) {
    const bool suits = is_hoppers(plan.size)            ? side > loaded_rows
                       : plan.size == GemmSize::large   ? side > tile_of(plan.size).rows / 2
                       : plan.size == GemmSize::slim    ? side <= 4 * tile_of(plan.size).rows
                       : plan.size == GemmSize::shallow ? op.depth() <= 4 * tile_of(plan.size).depth
                                                        : true;
    if (suits && seen.insert(effect_of(plan)).second) plans.push_back(plan);
  }
  return plans;
}

std::vector<Launch> launches(const Matmul& op, const Target& target, const GemmPlan& plan) {
  if (is_hoppers(plan.size)) return {hopper::product({op}, plan.size == GemmSize::broad, target)};
  const GemmTile tile = gemm_tile(target.family, op.a.dtype, plan.size);
  return launches_of(fmt::format("gemm_{}_{}", name_of(plan.size), form_in_name(op)), tile,
                     parts_for(op, target, tile, plan.split), in_pairs(op, target), target);
}

std::vector<Launch> joined_launches(const UpdatedMatmul& op, const Target& target) {
  const std::optional<GemmSize> size = hopper_size_for(op.base, target);
  if (!size || !hopper::takes(op, target)) return {};
  return {hopper::product(op, size == GemmSize::broad, target)};
}

}  // namespace hone::gpu
