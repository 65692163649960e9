// What the portable passes of flash attention share: which rows a block and a wave have, and their loop.
#pragma once

#include "backend/gpu/kernels/attention_spans.h"
#include "backend/gpu/kernels/result.h"
#include "backend/gpu/kernels/wide_tile.h"

namespace hone::gpu::HONE_TARGET {

// It counts all the keys, rather than those of the row.
HONE_DEVICE random::Key dropout_stream(const AttentionParameters& p, const Place& place, int head) {
  const random::Key of_row =
      random::draw(random::token_key(*p.key, p.site, place.example, place.position), head);
  return random::skip(of_row, static_cast<random::Key>(-place.begin));
}

// The factor on the weight of a key.
HONE_DEVICE float dropout_factor(const AttentionParameters& p, random::Key stream, int key) {
  return random::draw(stream, key) >= p.drop_threshold ? p.kept_scale : 0;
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

// Adds ALiBi's term to products that are not yet scaled. ahead(i, j) is the key's position less the query's.
template <typename Scores, typename Ahead>
HONE_DEVICE void add_slope(const AttentionParameters& p, int head, Scores& products, Ahead ahead) {
  const float slope = *p.slopes.at<float>(0, head) * p.inverse_scale;
#pragma unroll
  for (int i = 0; i < Scores::lane_rows; ++i) {
#pragma unroll
    for (int j = 0; j < Scores::lane_cols; ++j) products.at(i, j) += slope * static_cast<float>(ahead(i, j));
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

  static constexpr int value_width = value_width_of(width);
  static constexpr int panel_width = panel_width_of(width);
  static constexpr bool has_panels = panel_width < width;

  template <int rows>
  using Panel = Tile<T, rows, panel_width, tile.layout>;
  template <int rows, int cols>
  using HeadTile = std::conditional_t<has_panels, WideTile<Panel<rows>, cols / panel_width>, Panel<rows>>;

  template <typename Tile>
  using Copy = typename Unit::template Copy<Tile, threads>;
  template <int rows>
  using HeadCopy = std::conditional_t<has_panels, WideCopy<Copy<Panel<rows>>>, Copy<Panel<rows>>>;

  using Scores = Patch<Unit, down, tile.step / fragment_side>;
  template <int cols>
  using Sums = Patch<Unit, down, cols / fragment_side>;

  // The width of the values, without the padding.
  static HONE_DEVICE int value_cols(const AttentionParameters& p) {
    return width == latent_head ? p.value_width : p.width;
  }

  // For tiles that stay. The next pipeline waits for it.
  template <typename TileCopy = HeadCopy<tile.rows()>, typename Tile>
  static HONE_DEVICE void fetch(Tile& destination, const Head& head, int top) {
    TileCopy copy;
    head.start(copy, destination, top);
    copy.land(destination);
  }

  static HONE_DEVICE int wave_top() { return wave_index() * tile.wave_rows; }

  // A wave's rows, as a left operand.
  template <int cols>
  class Rows {
   public:
    using RowTile = HeadTile<tile.rows(), cols>;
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
    static constexpr int slices = cols / Unit::depth;

    [[nodiscard]] HONE_DEVICE typename Unit::Left read(int i, int k) const {
      return Unit::template left<Depth::across>(source_, wave_top() + i * fragment_side, k);
    }

    RowTile& source_;
    typename Unit::Left held_[tile.holds_rows ? down * slices : 1];
  };

  // Calls work(cursor, is_steady) for each step that the wave's rows meet.
  //
  // Most steps are steady: nothing is hidden, dropped or sloped, and the next tiles are aligned. They get a
  // loop with no branch inside, where the compiler can put copies and exponentials between the products. In
  // them, `work` calls prefetch_aligned().
  template <typename Pipeline, typename Work>
  static HONE_DEVICE void run(Pipeline& pipeline, Cursor cursor, const Reach& block, const Reach& wave,
                              bool may_be_steady, Work work) {
    static_assert(tile.stages > 1 || !tile.has_steady_loop);
#pragma unroll 1
    for (; cursor.left < block.some.end; cursor.advance(tile.step)) {
      if (tile.has_steady_loop && may_be_steady) {
#pragma unroll 1
        for (; pipeline.has_more() && block.covers(cursor.left, tile.step); cursor.advance(tile.step)) {
          work(cursor, true);
          pipeline.advance();
        }
      }
      pipeline.prefetch();
      if (wave.touches(cursor.left, tile.step)) work(cursor, false);
      pipeline.advance();
    }
  }

  // sums += scores * columns. A panel at a time, or the compiler would load all of them ahead, and spill.
  template <typename AllSums, typename Tile>
  static HONE_DEVICE void collect(AllSums& sums, const Scores& scores, Tile& columns) {
    if constexpr (has_panels) {
      for_each_panel(sums, [&](Sums<panel_width>& part, int index) HONE_INLINE {
        wave_barrier();
        part.template add_product<Depth::down>(scores, columns.panels[index]);
      });
    } else {
      sums.template add_product<Depth::down>(scores, columns);
    }
  }

  // Writes a wave's sums to one head, from row `top` on.
  template <typename AllSums>
  static HONE_DEVICE void write(const Head& head, bool is_f32, float scale, int top, AllSums& sums,
                                Slab<panel_width>& slab) {
    for_each_panel(sums, [&](const Sums<panel_width>& part, int index) HONE_INLINE {
      write_patch<T>({head.matrix, is_f32, false, scale, {}}, top, head.left + index * panel_width, part,
                     slab);
    });
  }

 private:
  // The copies only rename registers.
  template <typename AllSums, typename Visit>
  static HONE_DEVICE void for_each_panel(AllSums& sums, Visit visit) {
    constexpr int across = panel_width / fragment_side;
#pragma unroll
    for (int index = 0; index < AllSums::across / across; ++index) {
      Sums<panel_width> part;
      const auto whole = [&](int n) -> auto& { return sums.sums[n / across][index * across + n % across]; };
#pragma unroll
      for (int n = 0; n < down * across; ++n) part.sums[n / across][n % across] = whole(n);
      visit(part, index);
#pragma unroll
      for (int n = 0; n < down * across; ++n) whole(n) = part.sums[n / across][n % across];
    }
  }
};

}  // namespace hone::gpu::HONE_TARGET
