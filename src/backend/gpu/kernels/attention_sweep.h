// What the portable passes of flash attention share: which rows a block and a wave have, and their loop.
#pragma once

#include "backend/gpu/kernels/attention_spans.h"
#include "backend/gpu/kernels/result.h"

namespace hone::gpu::HONE_TARGET {

HONE_DEVICE random::Key dropout_stream(const AttentionParameters& p, const Place& place, int head) {
  return random::draw(random::token_key(*p.key, p.site, place.example, place.position), head);
}

// The factor on the weight of a row's key `index`.
HONE_DEVICE float dropout_factor(const AttentionParameters& p, random::Key stream, int index) {
  return random::draw(stream, index) >= p.drop_threshold ? p.kept_scale : 0;
}

HONE_DEVICE Assignment assignment_of_block(const Schedule& schedule, bool last_is_heaviest) {
  return assignment_of(schedule.first_block + block_x(), schedule, last_is_heaviest);
}

// The columns that a run of rows meets.
struct Reach {
  Span some, all;

  template <typename SpanOf>
  static HONE_DEVICE Reach of(SpanOf span_of, int top, int count, int rows) {
    const Span first = span_of(top);
    const Span last = span_of(top + count - 1);
    return {{uniform(first.first), uniform(top < rows ? last.end : 0)},
            {uniform(last.first), uniform(first.end)}};
  }

  [[nodiscard]] HONE_DEVICE int steps(int step) const { return (some.end - some.first + step - 1) / step; }
  [[nodiscard]] HONE_DEVICE bool touches(int left, int step) const {
    return left < some.end && left + step > some.first;
  }
  [[nodiscard]] HONE_DEVICE bool covers(int left, int step) const {
    return left >= all.first && left + step <= all.end;
  }
};

// Calls hide(i, j) for this lane's values, in a patch at (top, left), whose row and column do not meet.
template <typename Scores, typename SpanOf, typename Hide>
HONE_DEVICE void for_each_hidden(SpanOf span_of, int top, int left, Hide hide) {
#pragma unroll
  for (int i = 0; i < Scores::lane_rows; ++i) {
    const Span span = span_of(top + Scores::row(i));
    const int skipped = span.first - left - Scores::col(0);
    const unsigned count = span.end - span.first;
#pragma unroll
    for (int j = 0; j < Scores::lane_cols; ++j) {
      if (static_cast<unsigned>(Scores::col(j) - Scores::col(0) - skipped) >= count) hide(i, j);
    }
  }
}

// One head of a tensor, up to a row.
struct Head {
  HONE_DEVICE Head(const Matrix& tensor, int head, int width, int end)
      : matrix(tensor.up_to(end, (head + 1) * width)), left(head * width) {}

  template <typename Copy, typename Tile>
  HONE_DEVICE void start(Copy& copy, Tile& tile, int top, bool is_aligned = false) const {
    copy.start(tile, {matrix.view, matrix.rows, matrix.cols, is_aligned || matrix.aligned}, top, left);
  }

  Matrix matrix;
  int left;
};

// The types and the loop of one pass.
template <typename T, int width, AttentionTile tile>
struct Sweep {
  using Unit = UnitFor<T>;
  static constexpr int threads = tile.waves * wave_width;
  static constexpr int down = tile.wave_rows / fragment_side;

  using RowTile = Tile<T, tile.rows(), width, tile.layout>;
  using ColTile = Tile<T, tile.step, width, tile.layout>;
  using Scores = Patch<Unit, down, tile.step / fragment_side>;
  using Sums = Patch<Unit, down, width / fragment_side>;

  template <typename Tile>
  using Copy = typename Unit::template Copy<Tile, threads>;

  // For tiles that stay. The next pipeline waits for it.
  template <typename Tile>
  static HONE_DEVICE void fetch(Tile& destination, const Head& head, int top) {
    Copy<Tile> copy;
    head.start(copy, destination, top);
    copy.land(destination);
  }

  static HONE_DEVICE int wave_top() { return wave_index() * tile.wave_rows; }

  // A wave's rows, as a left operand.
  class Rows {
   public:
    static constexpr bool is_in_registers = tile.holds_rows;

    HONE_DEVICE explicit Rows(RowTile& source) : source_(source) {
      if constexpr (tile.holds_rows) {
#pragma unroll
        for (int n = 0; n < down * slices; ++n) held_[n] = read(n / slices, n % slices * Unit::depth);
      }
    }

    [[nodiscard]] HONE_DEVICE typename Unit::Left left(int i, int k) const {
      return tile.holds_rows ? held_[i * slices + k / Unit::depth] : read(i, k);
    }

   private:
    static constexpr int slices = width / Unit::depth;

    [[nodiscard]] HONE_DEVICE typename Unit::Left read(int i, int k) const {
      return Unit::template left<Depth::across>(source_, wave_top() + i * fragment_side, k);
    }

    RowTile& source_;
    typename Unit::Left held_[tile.holds_rows ? down * slices : 1];
  };

  // Calls work(left, is_steady) for each step that the wave's rows meet.
  //
  // Most steps are steady: nothing is hidden or dropped, and the next tiles are aligned. They get a loop with
  // no branch inside, where the compiler can put copies and exponentials between the products. In them,
  // `work` calls prefetch_aligned().
  template <typename Pipeline, typename Work>
  static HONE_DEVICE void run(Pipeline& pipeline, Cursor cursor, const Reach& block, const Reach& wave,
                              bool may_be_steady, Work work) {
    static_assert(tile.stages > 1 || !tile.has_steady_loop);
#pragma unroll 1
    for (; cursor.left < block.some.end; cursor.advance(tile.step)) {
      if (tile.has_steady_loop && may_be_steady) {
#pragma unroll 1
        for (; pipeline.has_more() && block.covers(cursor.left, tile.step); cursor.advance(tile.step)) {
          work(cursor.left, true);
          pipeline.advance();
        }
      }
      pipeline.prefetch();
      if (wave.touches(cursor.left, tile.step)) work(cursor.left, false);
      pipeline.advance();
    }
  }

  // Writes a wave's sums to one head, from row `top` on.
  static HONE_DEVICE void write(const Head& head, bool is_f32, float scale, int top, const Sums& sums,
                                Slab<width>& slab) {
    write_patch<T>({head.matrix, is_f32, false, scale, {}}, top, head.left, sums, slab);
  }
};

}  // namespace hone::gpu::HONE_TARGET
