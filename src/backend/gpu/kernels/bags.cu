// The threads of a row's first use sum its gradient, in the order of the uses, and update it. So there are no
// atomics, and each run gives the same bits.
#include "backend/gpu/kernels/bag_parameters.h"
#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

// Adds a piece of each row that `rows` names, with several loads in flight.
template <typename T, int n>
HONE_DEVICE void add_named_rows(View source, const int* rows, int count, int col, float (&sums)[n]) {
  constexpr int batch = 4;
#pragma unroll 1
  for (int first = 0; first < count; first += batch) {
    Piece<T, n> loaded[batch] = {};
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int row = first + i < count ? rows[first + i] : -1;
      if (row >= 0) loaded[i] = load_piece<n>(source.at<T>(row, col));
    }
#pragma unroll
    for (int i = 0; i < batch * n; ++i) sums[i % n] += loaded[i / n][i % n];
  }
}

template <typename T, int n>
HONE_DEVICE void sum_bags(const SumBagsParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t sample, int64_t col) {
    const int bag = static_cast<int>(col) / p.width, first = p.bags.bounds[bag];
    float sums[n] = {};
    add_named_rows<float>(p.table, p.bags.ids + sample * p.bags.slots + first, p.bags.bounds[bag + 1] - first,
                          static_cast<int>(col) - bag * p.width, sums);
    put<n>(p.out.at<T>(sample, col), [&](int i) { return sums[i]; });
  });
}
HONE_ROW_KERNELS(sum_bags, SumBagsParameters, row_threads, 4)

HONE_DEVICE bool is_first_use(const RowGradientsView& g, int64_t use) {
  return use < g.uses && g.list.rows[use] < g.table_rows &&
         (use == 0 || g.list.rows[use - 1] != g.list.rows[use]);
}

// For the chunks that one row has to itself.
template <typename T, int n>
HONE_DEVICE void row_chunks(const RowChunksParameters& p) {
  const RowGradientsView& g = p.gradients;
  for_each_piece<n>(p.extent, [&](int64_t chunk, int64_t col) {
    const int* const rows = g.list.rows + chunk * row_chunk;
    if (rows[0] == g.table_rows || rows[0] != rows[row_chunk - 1]) return;
    float sums[n] = {};
    add_named_rows<T>(g.of_bags, g.list.bags + chunk * row_chunk, row_chunk, static_cast<int>(col), sums);
    put<n>(g.partials.at<float>(chunk, col), [&](int i) { return sums[i]; });
  });
}
HONE_ROW_KERNELS(row_chunks, RowChunksParameters, row_threads, 4)

// The first use after those of its row. Most rows have few, so it looks in steps that double.
HONE_DEVICE int end_of_uses(const RowGradientsView& g, int use) {
  const int row = g.list.rows[use];
  const auto reaches = [&](int step) { return step < g.uses - use && g.list.rows[use + step] == row; };
  int step = 1;
  for (; reaches(step); step *= 2) use += step;
  for (step /= 2; step > 0; step /= 2) use += reaches(step) ? step : 0;
  return use + 1;
}

template <typename T, int n>
HONE_DEVICE void add_gradient(const RowGradientsView& g, int first, int end, int col, float (&sums)[n]) {
  const int first_chunk = (first + row_chunk - 1) / row_chunk, end_chunk = end / row_chunk;
  const bool has_chunks = first_chunk < end_chunk;
  add_named_rows<T>(g.of_bags, g.list.bags + first, (has_chunks ? first_chunk * row_chunk : end) - first, col,
                    sums);
  if (!has_chunks) return;
#pragma unroll 2
  for (int chunk = first_chunk; chunk < end_chunk; ++chunk) {
    const auto partial = load_piece<n>(g.partials.at<float>(chunk, col));
#pragma unroll
    for (int i = 0; i < n; ++i) sums[i] += partial[i];
  }
  add_named_rows<T>(g.of_bags, g.list.bags + end_chunk * row_chunk, end % row_chunk, col, sums);
}

template <typename T, int n>
HONE_DEVICE void row_norms(const RowNormsParameters& p) {
  const RowGradientsView& g = p.gradients;
  const int lane = thread_index() % p.team, teams = row_threads / p.team;
  for (int64_t first = int64_t{block_x()} * teams; first < g.uses; first += int64_t{blocks_x()} * teams) {
    const auto use = static_cast<int>(first) + thread_index() / p.team;
    float squares = 0;
    if (is_first_use(g, use)) {
      const int end = end_of_uses(g, use);
#pragma unroll 1
      for (int col = lane * n; col < g.width; col += p.team * n) {
        float sums[n] = {};
        add_gradient<T>(g, use, end, col, sums);
#pragma unroll
        for (const float sum : sums) squares += sum * sum;
      }
    }
    squares = wave_reduce(squares, Sum{}, p.team);
    if (lane == 0 && use < g.uses) p.out[use] = fast_sqrt(squares);
  }
}
HONE_ROW_KERNELS(row_norms, RowNormsParameters, row_threads, 4)

// NaN for a step that is skipped.
HONE_DEVICE float clip_of(const RowStepParameters& p) {
  const float norm = fast_sqrt(*p.sum_squares);
  if (!__builtin_isfinite(norm)) return __builtin_nanf("");
  return p.max_norm > 0 ? min(1.0F, p.max_norm * fast_reciprocal(norm + 1e-6F)) : 1;
}

// A thread for each use. It goes before the step of row-wise Adagrad, which then only reads its sums.
HONE_KERNEL(row_squares, RowStepParameters, row_threads, 4) {
  const float clip = clip_of(p);
  if (__builtin_isnan(clip) || !is_first_use(p.gradients, grid_thread())) return;
  const float length = clip * p.norms[grid_thread()];
  *p.moment2.at<float>(p.gradients.list.rows[grid_thread()]) +=
      length * length * fast_reciprocal(static_cast<float>(p.gradients.width));
}

template <typename T, int n>
HONE_DEVICE void row_step(const RowStepParameters& p) {
  const float clip = clip_of(p);
  if (__builtin_isnan(clip)) return;
  const bool is_adam = p.rule == RowRule::adam, is_by_rows = p.rule == RowRule::rowwise_adagrad;
  const float rate =
      p.schedule[0] * (is_adam ? fast_sqrt(p.schedule[2]) * fast_reciprocal(p.schedule[1]) : 1);
  for_each_piece<n>(p.extent, [&](int64_t use, int64_t col) {
    if (!is_first_use(p.gradients, use)) return;
    const int row = p.gradients.list.rows[use];
    float m[n] = {}, v[n];
    add_gradient<T>(p.gradients, static_cast<int>(use), end_of_uses(p.gradients, static_cast<int>(use)),
                    static_cast<int>(col), m);
    const auto weights = load_piece<n>(p.table.at<float>(row, col));
    const auto moment1 = load_optional<float, n>(p.moment1, row, col);
    const auto moment2 = load_optional<float, n>(is_by_rows ? View{} : p.moment2, row, col);
    const float of_row = is_by_rows ? *p.moment2.at<float>(row) : 0;
#pragma unroll
    for (int i = 0; i < n; ++i) {
      const float gradient = clip * m[i];
      m[i] = is_adam ? p.beta1 * moment1[i] + (1 - p.beta1) * gradient : gradient;
      v[i] = is_adam ? p.beta2 * moment2[i] + (1 - p.beta2) * gradient * gradient
                     : moment2[i] + gradient * gradient;
    }
    put<n>(p.table.at<float>(row, col), [&](int i) {
      return weights[i] -
             rate * m[i] *
                 (p.moment2 ? fast_reciprocal(fast_sqrt(is_by_rows ? of_row : v[i]) + p.epsilon) : 1);
    });
    if (p.moment1) put<n>(p.moment1.at<float>(row, col), [&](int i) { return m[i]; });
    if (p.moment2 && !is_by_rows) put<n>(p.moment2.at<float>(row, col), [&](int i) { return v[i]; });
  });
}
HONE_ROW_KERNELS(row_step, RowStepParameters, row_threads, 4)

}  // namespace hone::gpu::HONE_TARGET
