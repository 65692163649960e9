// The gradient of flash attention, in two passes that each compute the weights again: one by tiles of queries
// for d_q, and one by tiles of keys for d_k and d_v. That is seven products where five would do, but no two
// blocks add to one result, so every run gives the same bits.
//
// The passes are transposes of each other, and share their code. Each side has two tensors:
//
//              scoring    mixing
//   queries    q          d_out
//   keys       k          v
//
// The product of the scoring ones gives the weights, and that of the mixing ones the weights' gradient.
#pragma once

#include "backend/gpu/kernels/attention_sweep.h"

namespace hone::gpu::HONE_TARGET {

template <typename T, int width, AttentionTile tile, Pass pass>
class AttentionGradient {
 public:
  static HONE_DEVICE void run(const AttentionBackwardParameters& backward) {
    if constexpr (tile.sweeps_twice) {
      sweep<false, true>(backward);
      barrier();
      sweep<true, false>(backward);
    } else {
      sweep<true, pass == Pass::key_gradient>(backward);
    }
  }

 private:
  // For the gradient of the rows' scoring tensor, of their mixing one, or of both.
  template <bool of_scoring, bool of_mixing>
  static HONE_DEVICE void sweep(const AttentionBackwardParameters& backward) {
    const AttentionParameters& p = backward.forward;
    const Side row_side = by_keys ? keys(backward) : queries(backward);
    const int rows = row_side.scoring.rows;
    const Assignment mine = assignment_of_block(p.schedule, !by_keys);
    const int block_top = mine.tile * tile.rows();
    if (block_top >= rows) return;
    const int top = uniform(block_top + Base::wave_top());
    const Heads heads = heads_of(backward, mine.head, by_keys);

    auto& memory = shared<Memory>();
    Tiles<tile.rows()>& own = memory.tiles.own;
    Base::fetch(own.scoring, {row_side.scoring, heads.of_rows, p.width, rows}, block_top);
    Base::fetch(own.mixing, {row_side.mixing, heads.of_rows, Base::value_cols(p), rows}, block_top);
    if constexpr (!by_keys)
      Base::template fetch<NotesCopy<tile.rows()>>(own.notes, notes_of(backward, heads.of_rows, rows),
                                                   block_top);

    const auto span_of = [&](int row) {
      return by_keys ? backward.viewers[min(row, rows - 1)] : keys_seen_by(p, row);
    };
    const Reach block = Reach::of(span_of, block_top, tile.rows(), rows);
    const Reach wave = Reach::of(span_of, top, tile.wave_rows, rows);
    const Cursor start{block.some.first, heads.count};
    Feed feed{backward, heads.first_of_cols, block.some.end, start};
    const int steps = block.steps(tile.step) * heads.count;
    Pipeline<Unit, Feed, tile.stages> pipeline(memory.tiles.ring, feed, steps);
    const typename Base::template Rows<width> scoring(own.scoring);
    const typename Base::template Rows<Base::value_width> mixing(own.mixing);

    typename Base::template Sums<width> d_scoring;
    typename Base::template Sums<Base::value_width> d_mixing;
    const bool may_be_steady =
        !p.key && !p.slopes && col_side(backward).scoring.aligned && col_side(backward).mixing.aligned;
    Base::run(pipeline, start, block, wave, may_be_steady, [&](Cursor at, bool is_steady) HONE_INLINE {
      const int left = at.left;
      Tiles<tile.step>& stage = pipeline.current();
      Scores weights;
      Scores d_scores;
      weights.template add_product<Depth::across>(scoring, stage.scoring);
      if constexpr (of_scoring) d_scores.template add_product<Depth::across>(mixing, stage.mixing);
      if (is_steady) {
        pipeline.prefetch_aligned();
      } else if (!wave.covers(left, tile.step)) {
        for_each_hidden<Scores>(span_of, top, left, [&](int i, int j) {
          weights.at(i, j) = -infinity;
          d_scores.at(i, j) = 0;
        });
      }
      const QueryNote* notes = by_keys ? first_of(stage.notes) : first_of(own.notes) + Base::wave_top();
      const int first_key = by_keys ? top : left;
      if (!is_steady && p.slopes) {
        add_slope(p, by_keys ? heads.first_of_cols + at.repeat : heads.of_rows, weights,
                  [&](int i, int j) { return first_key + key_at(i, j) - notes[query_at(i, j)].own_key; });
      }
      if (!is_steady && p.key) {
        differentiate<true>(p, weights, d_scores, notes, first_key);
      } else {
        differentiate<false>(p, weights, d_scores, notes, 0);
      }
      if constexpr (of_mixing) Base::collect(d_mixing, weights, stage.mixing);
      if constexpr (of_scoring) Base::collect(d_scoring, d_scores, stage.scoring);
    });
    if (steps == 0) barrier();  // other waves may still be reading their rows

    const int above = heads.part * rows;
    const auto write = [&](const Result& result, int cols, auto& sums) {
      Base::write({result.out, heads.of_rows, cols, above + rows}, result.is_f32, result.scale, above + top,
                  sums, memory.slabs[wave_index()]);
    };
    if constexpr (of_scoring) write(by_keys ? backward.d_k : backward.d_q, p.width, d_scoring);
    if constexpr (of_mixing) write(backward.d_v, Base::value_cols(p), d_mixing);
  }

  static constexpr bool by_keys = pass == Pass::key_gradient;
  using Base = Sweep<T, width, tile>;
  using Unit = typename Base::Unit;
  using Scores = typename Base::Scores;

  struct Side {
    const Matrix &scoring, &mixing;
  };
  static HONE_DEVICE Side queries(const AttentionBackwardParameters& p) { return {p.forward.q, p.d_out}; }
  static HONE_DEVICE Side keys(const AttentionBackwardParameters& p) { return {p.forward.k, p.forward.v}; }

  static HONE_DEVICE Side col_side(const AttentionBackwardParameters& p) {
    return by_keys ? queries(p) : keys(p);
  }

  // Where a lane's score stands among the patch's queries, and among its keys.
  static HONE_DEVICE int query_at(int i, int j) { return by_keys ? Scores::col(j) : Scores::row(i); }
  static HONE_DEVICE int key_at(int i, int j) { return by_keys ? Scores::row(i) : Scores::col(j); }

  // Notes travel as rows of a matrix.
  static constexpr int note_cols = sizeof(QueryNote) / sizeof(float);
  template <int count>
  using Notes =
      Tile<float, count, note_cols, Layout::swizzled>;  // which leaves rows of one chunk as they are
  template <int count>
  using NotesCopy = typename Base::template Copy<Notes<count>>;

  static HONE_DEVICE Head notes_of(const AttentionBackwardParameters& p, int head, int end) {
    const Matrix notes{{p.notes + head * p.forward.q.rows, note_cols}, end, note_cols, true};
    return {notes, 0, note_cols, end};
  }
  template <int count>
  static HONE_DEVICE const QueryNote* first_of(Notes<count>& notes) {
    return reinterpret_cast<const QueryNote*>(notes.at(0, 0));
  }

  template <int count>
  struct Tiles {
    typename Base::template HeadTile<count, width> scoring;
    typename Base::template HeadTile<count, Base::value_width> mixing;
    Notes<count> notes;  // if they are queries
  };

  struct Feed {
    using Stage = Tiles<tile.step>;

    HONE_DEVICE void start(Stage& stage, int /*index*/, bool is_aligned = false) {
      const int head = first_head + next.repeat;
      Head(col_side(p).scoring, head, p.forward.width, end)
          .start(scoring_copy, stage.scoring, next.left, is_aligned);
      Head(col_side(p).mixing, head, Base::value_cols(p.forward), end)
          .start(mixing_copy, stage.mixing, next.left, is_aligned);
      if constexpr (by_keys) notes_of(p, head, end).start(notes_copy, stage.notes, next.left);
      next.advance(tile.step);
    }
    HONE_DEVICE void land(Stage& stage) {
      scoring_copy.land(stage.scoring);
      mixing_copy.land(stage.mixing);
      if constexpr (by_keys) notes_copy.land(stage.notes);
    }

    const AttentionBackwardParameters& p;
    int first_head, end;
    Cursor next;
    typename Base::template HeadCopy<tile.step> scoring_copy = {}, mixing_copy = {};
    NotesCopy<tile.step> notes_copy = {};
  };

  union Memory {
    struct {
      Tiles<tile.rows()> own;
      Tiles<tile.step> ring[tile.stages];
    } tiles;
    Slab<Base::panel_width> slabs[tile.waves];
  };
  static_assert(sizeof(Memory) == attention_shared_bytes(tile, dtype_of<T>, width, pass));

  // Turns the two products into the weights, after dropout, and the gradient of the scores.
  template <bool drops>
  static HONE_DEVICE void differentiate(const AttentionParameters& p, Scores& weights, Scores& d_scores,
                                        const QueryNote* notes, int first_key) {
    const float scale = p.scale * log2_e;
#pragma unroll
    for (int j = 0; j < Scores::lane_cols; ++j) {
#pragma unroll
      for (int i = 0; i < Scores::lane_rows; ++i) {
        const QueryNote& note = notes[query_at(i, j)];
        const float kept = drops ? dropout_factor(p, note.stream, first_key + key_at(i, j)) : 1;
        const float weight = fast_exp2(weights.at(i, j) * scale - note.log_sum);
        d_scores.at(i, j) = weight * (kept * d_scores.at(i, j) - note.mean_d_weight);
        weights.at(i, j) = kept * weight;
      }
    }
  }
};

}  // namespace hone::gpu::HONE_TARGET
