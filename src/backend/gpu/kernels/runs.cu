// Modulation and group norm. Each sum over a run goes through partial sums, which column_sum adds up.
#include "backend/gpu/kernels/picture_parameters.h"
#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

template <typename T, int n>
HONE_DEVICE void modulate(const ModulateParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const int run = static_cast<unsigned>(row) / p.run_rows;
    const auto x = load_piece<n>(p.x.at<T>(row, col));
    const auto residual = load_optional<T, n>(p.residual, row, col);
    const auto scale = load_optional<T, n>(p.scale, run, col), shift = load_optional<T, n>(p.shift, run, col);
    put<n>(p.out.at<T>(row, col),
           [&](int i) { return x[i] * (p.offset + scale[i]) + shift[i] + residual[i]; });
  });
}
HONE_ROW_KERNELS(modulate, ModulateParameters, row_threads, 4)

// terms_of(run, col) gives a function that adds a row's two terms to a thread's sums.
template <int n, typename TermsOf>
HONE_DEVICE void sum_part(const RunShape& shape, TermsOf terms_of) {
  constexpr int depth = row_threads / columns_pieces, width = columns_pieces * n;
  const int across = thread_index() % columns_pieces * n, down = thread_index() / columns_pieces;
  const int first_col = block_x() * width, run = block_y() / shape.parts, part = block_y() % shape.parts;
  float firsts[n] = {}, seconds[n] = {};
  if (first_col + across < shape.cols) {
    const auto add = terms_of(run, first_col + across);
    const int each = (shape.rows + shape.parts - 1) / shape.parts, end = min((part + 1) * each, shape.rows);
#pragma unroll 2
    for (int row = part * each + down; row < end; row += depth)
      add(int64_t{run} * shape.rows + row, firsts, seconds);
  }
  auto& all = shared<float[depth][2 * width]>();
  put<n>(&all[down][across], [&](int i) { return firsts[i]; });
  put<n>(&all[down][width + across], [&](int i) { return seconds[i]; });
  barrier();
  const int col = first_col + thread_index() % width;
  if (thread_index() >= 2 * width || col >= shape.cols) return;
  float sum = 0;
  for (const auto& row : all) sum += row[thread_index()];
  *shape.partials.at<float>(block_y(), thread_index() / width * shape.cols + col) = sum;
}

template <typename T, int n>
HONE_DEVICE void run_sums(const RunSumsParameters& p) {
  sum_part<n>(p.shape, [&](int /*run*/, int col) {
    return [&p, col](int64_t row, float* sums, float* products) {
      const auto a = load_piece<n>(p.a.at<T>(row, col)), b = load_optional<T, n>(p.b, row, col);
#pragma unroll
      for (int i = 0; i < n; ++i) {
        sums[i] += a[i];
        products[i] += a[i] * b[i];
      }
    };
  });
}
HONE_ROW_KERNELS(run_sums, RunSumsParameters, row_threads, 3)

// Each column is summed about its first value in the run, so that a large mean costs no digits.
template <typename T, int n>
HONE_DEVICE void group_norm_sums(const GroupNormParameters& p) {
  sum_part<n>(p.shape, [&](int run, int col) {
    return [&p, col, pivot = load_piece<n>(p.x.at<T>(int64_t{run} * p.shape.rows, col))](
               int64_t row, float* sums, float* squares) {
      const auto x = load_piece<n>(p.x.at<T>(row, col));
#pragma unroll
      for (int i = 0; i < n; ++i) {
        sums[i] += x[i] - pivot[i];
        squares[i] += (x[i] - pivot[i]) * (x[i] - pivot[i]);
      }
    };
  });
}
HONE_ROW_KERNELS(group_norm_sums, GroupNormParameters, row_threads, 3)

// A thread for each column of each run, which goes through the totals of its whole group. Going backwards,
// its `stats` are the means.
template <typename T>
HONE_DEVICE void group_norm_stats(const GroupNormParameters& p) {
  for_each_piece<1>(p.extent, [&](int64_t run, int64_t col) {
    const int first = static_cast<int>(col) / p.width * p.width, cols = p.shape.cols;
    const float* const totals = p.totals.at<float>(run, first);
    const float per_row = fast_reciprocal(static_cast<float>(p.shape.rows)),
                per_col = fast_reciprocal(static_cast<float>(p.width));
    float first_sum = 0, second_sum = 0;
    if (p.d_out) {
#pragma unroll 1
      for (int j = 0; j < p.width; ++j) {
        const float weight = load(p.weight.at<T>(0, first + j));
        first_sum += weight * totals[j];
        second_sum += weight * totals[cols + j];
      }
      *p.stats.at<float>(run, col) = first_sum * per_row * per_col;
      *p.stats.at<float>(run, cols + col) = second_sum * per_row * per_col;
      return;
    }
    const T* const pivots = p.x.at<T>(run * p.shape.rows, first);
#pragma unroll 1
    for (int j = 0; j < p.width; ++j) first_sum += load(pivots + j) + totals[j] * per_row;
    const float mean = first_sum * per_col;
#pragma unroll 1
    for (int j = 0; j < p.width; ++j) {
      const float apart = load(pivots + j) - mean;
      second_sum += (totals[cols + j] + 2 * apart * totals[j]) * per_row + apart * apart;
    }
    *p.stats.at<float>(run, col) = mean;
    *p.stats.at<float>(run, cols + col) = fast_rsqrt((second_sum < 0 ? 0 : second_sum * per_col) + p.epsilon);
  });
}
HONE_KERNEL(group_norm_stats_f32_narrow, GroupNormParameters, row_threads, 4) { group_norm_stats<float>(p); }
HONE_KERNEL(group_norm_stats_bf16_narrow, GroupNormParameters, row_threads, 4) { group_norm_stats<Bf16>(p); }

// What a group norm does to some columns of a run.
template <typename T, int n>
struct Normaliser {
  HONE_DEVICE Normaliser(const GroupNormParameters& p, int run, int64_t col)
      : mean(load_piece<n>(p.stats.at<float>(run, col))),
        scale(load_piece<n>(p.stats.at<float>(run, p.shape.cols + col))),
        weight(load_piece<n>(p.weight.at<T>(0, col))),
        bias(load_piece<n>(p.bias.at<T>(0, col))),
        has_silu(p.silu) {}

  [[nodiscard]] HONE_DEVICE float normal(float x, int i) const { return (x - mean[i]) * scale[i]; }

  [[nodiscard]] HONE_DEVICE float result(float x, int i) const {
    const float y = normal(x, i) * weight[i] + bias[i];
    return has_silu ? y * fast_reciprocal(1 + fast_exp(-y)) : y;
  }

  // By what goes into the SiLU.
  [[nodiscard]] HONE_DEVICE float slope(float x, int i) const {
    const float y = normal(x, i) * weight[i] + bias[i], gate = fast_reciprocal(1 + fast_exp(-y));
    return has_silu ? gate * (1 + y * (1 - gate)) : 1;
  }

  Piece<float, n> mean, scale;
  Piece<T, n> weight, bias;
  bool has_silu;
};

template <typename T, int n>
HONE_DEVICE void group_norm(const GroupNormParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_piece<n>(p.x.at<T>(row, col));
    const Normaliser<T, n> norm(p, static_cast<unsigned>(row) / p.shape.rows, col);
    put<n>(p.out.at<T>(row, col), [&](int i) { return norm.result(x[i], i); });
  });
}
HONE_ROW_KERNELS(group_norm, GroupNormParameters, row_threads, 4)

template <typename T, int n>
HONE_DEVICE void group_norm_backward_sums(const GroupNormParameters& p) {
  sum_part<n>(p.shape, [&](int run, int col) {
    return [&p, col, norm = Normaliser<T, n>(p, run, col)](int64_t row, float* d_bias, float* d_weight) {
      const auto x = load_piece<n>(p.x.at<T>(row, col)), d_out = load_piece<n>(p.d_out.at<T>(row, col));
#pragma unroll
      for (int i = 0; i < n; ++i) {
        const float d_y = d_out[i] * norm.slope(x[i], i);
        d_bias[i] += d_y;
        d_weight[i] += d_y * norm.normal(x[i], i);
      }
    };
  });
}
HONE_ROW_KERNELS(group_norm_backward_sums, GroupNormParameters, row_threads, 2)

template <typename T, int n>
HONE_DEVICE void group_norm_backward(const GroupNormParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const int run = static_cast<unsigned>(row) / p.shape.rows;
    const auto x = load_piece<n>(p.x.at<T>(row, col)), d_out = load_piece<n>(p.d_out.at<T>(row, col));
    const Normaliser<T, n> norm(p, run, col);
    const auto shift = load_piece<n>(p.means.at<float>(run, col));
    const auto stretch = load_piece<n>(p.means.at<float>(run, p.shape.cols + col));
    put<n>(p.out.at<T>(row, col), [&](int i) {
      const float d_normal = d_out[i] * norm.slope(x[i], i) * norm.weight[i];
      return (d_normal - shift[i] - stretch[i] * norm.normal(x[i], i)) * norm.scale[i];
    });
  });
}
HONE_ROW_KERNELS(group_norm_backward, GroupNormParameters, row_threads, 3)

}  // namespace hone::gpu::HONE_TARGET
