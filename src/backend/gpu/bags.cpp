#include <algorithm>
#include <bit>

#include "backend/gpu/kernels/bag_parameters.h"
#include "backend/gpu/rows.h"

namespace hone::gpu {
namespace {

BagsView bags_view(const Bags& bags) {
  return {ints_of(bags.ids), ints_of(bags.bounds), static_cast<int>(bags.ids.cols),
          static_cast<int>(bags.count())};
}

RowGradientsView gradients_view(const RowGradients& gradients) {
  const RowUses& uses = gradients.uses;
  return {{ints_of(uses.rows), ints_of(uses.bags)},
          view_of(gradients.of_bags),
          view_of(gradients.partials),
          static_cast<int>(uses.rows.rows),
          static_cast<int>(uses.table_rows),
          static_cast<int>(gradients.of_bags.cols)};
}

Pieces pieces_of(const RowGradients& gradients) {
  return Pieces::of({gradients.of_bags, gradients.partials}, gradients.of_bags.cols);
}

std::vector<Launch> chunk_launches(const RowGradients& gradients, const Target& target) {
  const int64_t chunks = gradients.uses.rows.rows / row_chunk;
  if (chunks == 0) return {};
  return over("row_chunks", pieces_of(gradients), chunks, gradients.of_bags.cols, target,
              RowChunksParameters{Extent(), gradients_view(gradients)});
}

}  // namespace

std::vector<Launch> launches(const SumBags& op, const Target& target) {
  return over("sum_bags", Pieces::of({op.out, op.table}, op.table.cols), op.out.rows, op.out.cols, target,
              SumBagsParameters{Extent(), view_of(op.table), view_of(op.out), bags_view(op.bags),
                                static_cast<int>(op.table.cols)});
}

// It starts on the side from which it ends in the result.
std::vector<Launch> launches(const SortUses& op, const Target& target) {
  const auto uses = static_cast<int>(op.bags.ids.size());
  const auto row_bits = static_cast<int>(std::bit_width(static_cast<uint32_t>(op.out.table_rows)));
  const auto passes = static_cast<int>(ceil_div(row_bits, std::countr_zero(unsigned{sort_digits})));
  const auto tile = static_cast<int>(round_up(ceil_div(uses, op.counts.cols - 1), target.wave));
  SortPassParameters pass{.from = {ints_of(op.out.rows), ints_of(op.out.bags)},
                          .to = {ints_of(op.spare), ints_of(op.spare) + uses},
                          .counts = ints_of(op.counts) + sort_digits,
                          .totals = ints_of(op.counts),
                          .uses = uses,
                          .tile = tile,
                          .tiles = static_cast<int>(ceil_div(uses, tile)),
                          .bits = static_cast<int>(ceil_div(row_bits, passes))};
  if (passes % 2 == 1) std::swap(pass.from, pass.to);

  const int waves = row_threads / target.wave,
            shared_bytes = waves * sort_digits * static_cast<int>(sizeof(int));
  std::vector<Launch> all{launch_of(
      "list_uses", {ceil_div(uses, row_threads)}, row_threads, 0,
      ListUsesParameters{bags_view(op.bags), pass.from, uses, static_cast<int>(op.out.table_rows)})};
  for (int i = 0; i < passes; ++i, pass.shift += pass.bits, std::swap(pass.from, pass.to)) {
    all.push_back(launch_of("sort_counts", {ceil_div(pass.tiles, waves)}, row_threads, shared_bytes, pass));
    all.push_back(launch_of("sort_totals", {ceil_div(1 << pass.bits, waves)}, row_threads, 0, pass));
    all.push_back(launch_of("sort_moves", {ceil_div(pass.tiles, waves)}, row_threads, shared_bytes, pass));
  }
  return all;
}

std::vector<Launch> launches(const RowNorms& op, const Target& target) {
  const Pieces pieces = pieces_of(op.gradients);
  const int team = std::min(
      static_cast<int>(std::bit_ceil(static_cast<uint64_t>(op.gradients.of_bags.cols / pieces.elements()))),
      target.wave);
  const int64_t blocks =
      std::min(ceil_div(op.out.rows * team, row_threads), int64_t{128} * target.multiprocessors);
  std::vector<Launch> all = chunk_launches(op.gradients, target);
  all.push_back(launch_of(pieces.kernel("row_norms"), {blocks}, row_threads, 0,
                          RowNormsParameters{gradients_view(op.gradients), floats_of(op.out), team}));
  return all;
}

std::vector<Launch> launches(const RowStep& op, const Target& target) {
  const bool is_by_rows = op.rule == RowRule::rowwise_adagrad;
  const RowStepParameters parameters{Extent(),
                                     gradients_view(op.gradients),
                                     view_of(op.table),
                                     view_of(op.moment1),
                                     view_of(op.moment2),
                                     floats_of(op.norms),
                                     floats_of(op.schedule),
                                     floats_of(op.sum_squares),
                                     op.rule,
                                     op.form.beta1,
                                     op.form.beta2,
                                     op.form.epsilon,
                                     op.form.max_norm};
  std::vector<Launch> all = chunk_launches(op.gradients, target);
  if (is_by_rows)
    all.push_back(
        launch_of("row_squares", {ceil_div(op.norms.rows, row_threads)}, row_threads, 0, parameters));
  const Pieces pieces = Pieces::of(
      {op.gradients.of_bags, op.gradients.partials, op.table, op.moment1, is_by_rows ? Tensor{} : op.moment2},
      op.table.cols);
  all.push_back(over("row_step", pieces, op.norms.rows, op.table.cols, target, parameters).front());
  return all;
}

}  // namespace hone::gpu
