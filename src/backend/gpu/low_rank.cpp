#include "backend/gpu/low_rank.h"

#include <algorithm>
#include <utility>

#include "backend/gpu/kernels/low_rank_parameters.h"
#include "backend/gpu/matrix.h"

namespace hone::gpu {
namespace {

static_assert(low_rank_modules == most_joined_modules);

// The op on some of its tokens. All but the first add to d_up.
LowRankBackward for_rows(LowRankBackward op, int64_t first, int64_t count) {
  for (auto& [d_low, d_up] : op.modules) {
    for (Tensor* tensor : {&d_low.a, &d_low.out, &d_up.a, &d_up.b}) *tensor = tensor->row_range(first, count);
    d_up.form.accumulate |= first > 0;
  }
  return op;
}

std::vector<Launch> both_launches(const LowRankBackward& op, int64_t strips, int64_t most_parts,
                                  const Target& target) {
  const Tensor& first_low = op.modules.front().d_low.out;
  const int64_t part_rows = round_up(ceil_div(first_low.rows, most_parts), low_rank_step);
  const int64_t parts = ceil_div(first_low.rows, part_rows);

  LowRankParameters parameters{.part_rows = static_cast<int>(part_rows)};
  for (auto& module : parameters.modules) module.first_strip = static_cast<int>(strips);
  std::vector<SumPartsParameters> sums;
  float* room = floats_of(op.workspace);
  const auto room_for = [&](const Matmul& product, int64_t terms) {
    sums.push_back({room, static_cast<int>(terms), result_of(product)});
    return std::exchange(room, room + terms * product.out.size());
  };
  int first_strip = 0;
  for (size_t i = 0; i < op.modules.size(); ++i) {
    const auto& [d_low, d_up] = op.modules[i];
    const int64_t own_strips = ceil_div(d_low.a.cols, low_rank_strip(target.family));
    parameters.modules[i] = {matrix_of(d_low.a),          matrix_of(d_up.b),     matrix_of(d_low.b),
                             room_for(d_low, own_strips), room_for(d_up, parts), first_strip};
    first_strip += static_cast<int>(own_strips);
  }
  return {launch_of("low_rank_gradients_bf16", {strips, parts, ceil_div(first_low.cols, fragment_side)},
                    low_rank_waves * target.wave, low_rank_shared_bytes(target.family), parameters),
          sum_parts(sums, DType::bf16)};
}

}  // namespace

std::vector<Launch> joined_launches(const LowRankBackward& op, const Target& target) {
  int64_t strips = 0;
  int64_t d_up_floats = 0;
  for (const auto& [d_low, d_up] : op.modules) {
    if (!matrix_of(d_low.a).aligned || !matrix_of(d_low.b).aligned || !matrix_of(d_up.b).aligned) return {};
    strips += ceil_div(d_low.a.cols, low_rank_strip(target.family));
    d_up_floats += d_up.out.size();
  }
  const Tensor& low = op.modules.front().d_low.out;
  const int64_t room = op.workspace.size();
  const int64_t left_by_d_low = std::max(room - strips * low.size(), room / 4);
  const int64_t parts =
      std::max<int64_t>(std::min(2 * target.multiprocessors / strips, left_by_d_low / d_up_floats), 1);
  const int64_t most_rows = (room - parts * d_up_floats) / (strips * low.cols);
  if (most_rows <= 0) return {};

  std::vector<Launch> all;
  const int64_t each = ceil_div(low.rows, ceil_div(low.rows, most_rows));
  for (int64_t first = 0; first < low.rows; first += each) {
    std::ranges::move(
        both_launches(for_rows(op, first, std::min(each, low.rows - first)), strips, parts, target),
        std::back_inserter(all));
  }
  return all;
}

}  // namespace hone::gpu
