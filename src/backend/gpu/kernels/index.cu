#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

template <typename T, int n>
HONE_DEVICE void gather(const GatherParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const int source = *p.index.at<int>(row);
    store_piece(p.out.at<T>(row, col),
                source < 0 ? Piece<T, n>{} : load_piece<n>(p.table.at<T>(source, col)));
  });
}
HONE_ROW_KERNELS(gather, GatherParameters, row_threads, 4)

template <typename T, int n>
HONE_DEVICE void scatter_piece(const ScatterParameters& p, int target, int64_t row, int64_t col) {
  const auto x = load_piece<n>(p.x.at<T>(row, col));
  put<n>(p.table, target, col, [&](int i) { return x[i]; }, p.accumulate);
}

// For indices that all differ.
template <typename T, int n>
HONE_DEVICE void scatter(const ScatterParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const int target = *p.index.at<int>(row);
    if (target >= 0) scatter_piece<T, n>(p, target, row, col);
  });
}
HONE_ROW_KERNELS(scatter, ScatterParameters, row_threads, 4)

// A bit for each of `targets` that is among the indices [begin, end). The whole block looks, 16 bytes at a
// time where it can.
HONE_DEVICE uint32_t occurring(View index, const int (&targets)[scatter_rows], int begin, int end) {
  bool found[scatter_rows] = {};
  const auto look_at = [&](const auto& indices) {
#pragma unroll
    for (const uint32_t word : indices.words) {
#pragma unroll
      for (int i = 0; i < scatter_rows; ++i) found[i] |= static_cast<int>(word) == targets[i];
    }
  };
  constexpr int n = piece_bytes / sizeof(int);
  const int skew = reinterpret_cast<uintptr_t>(index.at<int>(begin)) / sizeof(int) % n;
  const int aligned = index.stride == 1 ? min(begin + (n - skew) % n, end) : end;
#pragma unroll 4
  for (int row = begin + thread_index(); row < aligned; row += row_threads) {
    look_at(load_piece<1>(index.at<int>(row)));
  }
  scan_row<n>(index.at<int>(aligned), end - aligned, thread_index(), row_threads, look_at);
  uint32_t bits = 0;
#pragma unroll
  for (int i = 0; i < scatter_rows; ++i) bits |= found[i] ? 1U << i : 0;
  return block_reduce(
      bits, [](uint32_t a, uint32_t b) { return a | b; }, shared<uint32_t[row_threads / wave_width]>());
}

// Adds to `sums` this lane's pieces, from `first_piece` on, of some of the rows from `base` on.
template <typename T, int n>
HONE_DEVICE void sum_rows(const ScatterParameters& p, int base, uint64_t rows, int first_piece,
                          float (&sums)[scatter_pieces][n]) {
  constexpr int batch = 4;  // rows in flight
  while (rows != 0) {
    Piece<T, n> loaded[batch][scatter_pieces] = {};
#pragma unroll
    for (auto& pieces : loaded) {
      if (rows == 0) continue;
      const T* x = p.x.at<T>(base + __builtin_ctzll(rows), p.extent.first);
      rows &= rows - 1;
#pragma unroll
      for (int j = 0; j < scatter_pieces; ++j) {
        const int piece = first_piece + j * wave_width + lane_index();
        if (piece < p.extent.pieces) pieces[j] = load_piece<n>(x + piece * n);
      }
    }
#pragma unroll
    for (const auto& pieces : loaded) {
#pragma unroll
      for (int i = 0; i < scatter_pieces * n; ++i) sums[i / n][i % n] += pieces[i / n][i % n];
    }
  }
}

// The same for the rows in this wave's share that go where row `first` does.
template <typename T, int n>
HONE_DEVICE void sum_matching_rows(const ScatterParameters& p, int first, int first_piece,
                                   float (&sums)[scatter_pieces][n]) {
  constexpr int batch = 16;  // indices in flight
  const int target = *p.index.at<int>(first);
  const auto rows = static_cast<int>(p.extent.rows);
  for (int base = first + wave_index() * wave_width; base < rows; base += batch * row_threads) {
    uint32_t matches = 0;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int row = base + i * row_threads + lane_index();
      matches |= *p.index.at<int>(min(row, rows - 1)) == target && row < rows ? 1U << i : 0;
    }
#pragma unroll 1
    for (int i = 0; ballot(matches >> i != 0) != 0; ++i)
      sum_rows<T, n>(p, base + i * row_threads, ballot((matches >> i & 1) != 0), first_piece, sums);
  }
}

template <typename T, int n>
HONE_DEVICE void scatter_all_like(const ScatterParameters& p, int row) {
  constexpr int waves = row_threads / wave_width;
  constexpr int slab = scatter_pieces * wave_width;  // pieces
  auto& wave_sums = shared<float[waves][slab * n]>();
  for (int first_piece = 0; first_piece < p.extent.pieces; first_piece += slab) {
    float sums[scatter_pieces][n] = {};
    sum_matching_rows<T, n>(p, row, first_piece, sums);
#pragma unroll
    for (int j = 0; j < scatter_pieces; ++j) {
      put<n>(&wave_sums[wave_index()][(j * wave_width + lane_index()) * n],
             [&](int i) { return sums[j][i]; });
    }
    barrier();
    const int cols = min(slab, static_cast<int>(p.extent.pieces) - first_piece) * n;
    for (int col = thread_index(); col < cols; col += row_threads) {
      float sum = 0;
      for (const auto& of_wave : wave_sums) sum += of_wave[col];
      put<1>(
          p.table, *p.index.at<int>(row), p.extent.first + first_piece * n + col, [&](int) { return sum; },
          true);
    }
    barrier();
  }
}

// A block for each few indices. That of an index's first occurrence sums all of them, in a fixed order and
// with no atomics, so the result is the same on every run. Every block reads all the indices, from its cache.
template <typename T, int n>
HONE_DEVICE void scatter_sum(const ScatterParameters& p) {
  const auto rows = static_cast<int>(p.extent.rows);
  const int first = block_x() * scatter_rows;
  const int end = min(first + scatter_rows, rows);
  int targets[scatter_rows];
  uint32_t passed = 0, repeated = 0;
#pragma unroll
  for (int i = 0; i < scatter_rows; ++i) {
    targets[i] = first + i < end ? *p.index.at<int>(first + i) : -1;
    passed |= targets[i] < 0 ? 1U << i : 0;
#pragma unroll
    for (int j = 0; j < i; ++j) {
      passed |= targets[j] == targets[i] ? 1U << i : 0;
      repeated |= targets[j] == targets[i] ? 1U << j : 0;
    }
  }
  passed |= occurring(p.index, targets, 0, first);
  if (passed == (1U << scatter_rows) - 1) return;
  repeated |= occurring(p.index, targets, end, rows);

#pragma unroll 1
  for (int row = first; row < end; ++row, passed >>= 1, repeated >>= 1) {
    if ((passed & 1) != 0) continue;
    if ((repeated & 1) != 0) {
      scatter_all_like<T, n>(p, row);
      continue;
    }
#pragma unroll 1
    for (int piece = thread_index(); piece < p.extent.pieces; piece += row_threads) {
      scatter_piece<T, n>(p, *p.index.at<int>(row), row, p.extent.first + piece * n);
    }
  }
}
HONE_ROW_KERNELS(scatter_sum, ScatterParameters, row_threads, 2)

}  // namespace hone::gpu::HONE_TARGET
