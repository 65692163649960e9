// Flash attention: the scores of a tile of queries never leave the registers.
#pragma once

#include "backend/gpu/kernels/attention_sweep.h"

namespace hone::gpu::HONE_TARGET {

// A softmax whose scores come a few columns at a time. The weights that it hands out are relative to a base
// for each row, near its largest score so far. When the base rises, the sums of earlier weights shrink.
template <typename Unit, typename Scores, typename Sums>
class RunningSoftmax {
 public:
  // `scale` is positive, and takes products to scores of base 2.
  HONE_DEVICE RunningSoftmax(float scale, float sink) : scale_(scale) {
#pragma unroll
    for (int i = 0; i < Scores::lane_rows; ++i) {
      base_[i] = sink;
      total_[i] = Scores::col(0) == 0 ? 1 : 0;
    }
  }

  HONE_DEVICE void weigh(Scores& products, Sums& sums) {
    float most[Scores::lane_rows];
    bool outgrows = false;
#pragma unroll
    for (int i = 0; i < Scores::lane_rows; ++i) {
      most[i] = products.at(i, 0);
#pragma unroll
      for (int j = 1; j < Scores::lane_cols; ++j) most[i] = max(most[i], products.at(i, j));
      outgrows |= most[i] * scale_ - base_[i] > slack;
    }
    if (ballot(outgrows) != 0) {
#pragma unroll
      for (int i = 0; i < Scores::lane_rows; ++i)
        raise_base(sums, i, Unit::over_row(most[i], Max{}) * scale_);
    }
#pragma unroll
    for (int j = 0; j < Scores::lane_cols; ++j) {
#pragma unroll
      for (int i = 0; i < Scores::lane_rows; ++i) {
        products.at(i, j) = fast_exp2(products.at(i, j) * scale_ - base_[i]);
        total_[i] += products.at(i, j);
      }
    }
  }

  // Divides a row's sums by the total of its weights, and returns the natural log of the true denominator.
  HONE_DEVICE float finish(Sums& sums, int i) const {
    const float total = Unit::over_row(total_[i], Sum{});
    scale_row(sums, i, fast_reciprocal(total));
    return (base_[i] + fast_log2(total)) * ln_2;
  }

 private:
  // Weights of up to 2^8 are as precise as any, and with this slack few steps but the first raise a base.
  static constexpr float slack = 8;

  HONE_DEVICE void raise_base(Sums& sums, int i, float score) {
    const float base = max(base_[i], score);
    const float shrink = fast_exp2(base_[i] - base);
    base_[i] = base;
    total_[i] *= shrink;
    scale_row(sums, i, shrink);
  }

  static HONE_DEVICE void scale_row(Sums& sums, int i, float factor) {
#pragma unroll
    for (int j = 0; j < Sums::lane_cols; ++j) sums.at(i, j) *= factor;
  }

  float scale_;
  float base_[Scores::lane_rows];
  float total_[Scores::lane_rows];  // of this lane's columns
};

template <typename T, int width, AttentionTile tile, Pass pass>
class AttentionForward {
 public:
  static HONE_DEVICE void run(const AttentionParameters& p) {
    const Assignment mine = assignment_of_block(p.schedule, true);
    const int block_top = mine.tile * tile.rows();
    if (block_top >= p.q.rows) return;
    const int top = uniform(block_top + Base::wave_top());
    auto& memory = shared<Memory>();
    Base::fetch(memory.tiles.q, {p.q, mine.head, p.width, p.q.rows}, block_top);

    const auto span_of = [&](int query) { return keys_seen_by(p, query); };
    const Reach block = Reach::of(span_of, block_top, tile.rows(), p.q.rows);
    const Reach wave = Reach::of(span_of, top, tile.wave_rows, p.q.rows);
    const int kv_head = mine.head / p.group;
    Feed feed{{p.k, kv_head, p.width, block.some.end},
              {p.v, kv_head, Base::value_cols(p), block.some.end},
              block.some.first};
    Pipeline<Unit, Feed, tile.stages> pipeline(memory.tiles.ring, feed, block.steps(tile.step));
    const typename Base::template Rows<width> q(memory.tiles.q);

    Sums sums;
    RunningSoftmax<Unit, Scores, Sums> softmax(p.scale * log2_e, sink_of<T>(p.sinks, mine.head));
    const bool may_be_steady = !p.key && !p.slopes && p.k.aligned && p.v.aligned;
    Base::run(
        pipeline, {block.some.first}, block, wave, may_be_steady, [&](Cursor at, bool is_steady) HONE_INLINE {
          const int left = at.left;
          Scores scores;
          scores.template add_product<Depth::across>(q, pipeline.current().k);
          if (is_steady) {
            pipeline.prefetch_aligned();
          } else if (!wave.covers(left, tile.step)) {
            for_each_hidden<Scores>(span_of, top, left, [&](int i, int j) { scores.at(i, j) = -infinity; });
          }
          if (!is_steady && p.slopes) slope(p, scores, mine.head, top, left);
          softmax.weigh(scores, sums);
          if (!is_steady && p.key) drop(p, scores, mine.head, top, left);
          sums.template add_product<Depth::down>(scores, pipeline.current().v);
        });

#pragma unroll
    for (int i = 0; i < Sums::lane_rows; ++i) {
      const float log_sum = softmax.finish(sums, i);
      const int query = top + Sums::row(i);
      if (Sums::col(0) == 0 && query < p.q.rows) *p.log_sums.at<float>(mine.head, query) = log_sum;
    }
    Base::write({p.out, mine.head, Base::value_cols(p), p.q.rows}, std::is_same_v<T, float>, 1, top, sums,
                memory.slabs[wave_index()]);
  }

 private:
  using Base = Sweep<T, width, tile>;
  using Unit = typename Base::Unit;
  using Scores = typename Base::Scores;
  using Sums = typename Base::template Sums<Base::value_width>;

  struct Feed {
    struct Stage {
      typename Base::template HeadTile<tile.step, width> k;
      typename Base::template HeadTile<tile.step, Base::value_width> v;
    };

    HONE_DEVICE void start(Stage& stage, int index, bool is_aligned = false) {
      k.start(k_copy, stage.k, first + index * tile.step, is_aligned);
      v.start(v_copy, stage.v, first + index * tile.step, is_aligned);
    }
    HONE_DEVICE void land(Stage& stage) {
      k_copy.land(stage.k);
      v_copy.land(stage.v);
    }

    Head k, v;
    int first;
    typename Base::template HeadCopy<tile.step> k_copy = {}, v_copy = {};
  };

  union Memory {
    struct {
      typename Base::template HeadTile<tile.rows(), width> q;
      typename Feed::Stage ring[tile.stages];
    } tiles;
    Slab<Base::panel_width> slabs[tile.waves];
  };
  static_assert(sizeof(Memory) == attention_shared_bytes(tile, dtype_of<T>, width, pass));

  static HONE_DEVICE void slope(const AttentionParameters& p, Scores& products, int head, int top, int left) {
    add_slope(p, head, products, [&](int i, int j) {
      const Place place = place_of(p, top + Scores::row(i));
      return left + Scores::col(j) - (place.begin + place.position);
    });
  }

  static HONE_DEVICE void drop(const AttentionParameters& p, Scores& weights, int head, int top, int left) {
#pragma unroll
    for (int i = 0; i < Scores::lane_rows; ++i) {
      const Place place = place_of(p, top + Scores::row(i));
      const random::Key stream = dropout_stream(p, place, head);
#pragma unroll
      for (int j = 0; j < Scores::lane_cols; ++j) {
        weights.at(i, j) *= dropout_factor(p, stream, left + Scores::col(j));
      }
    }
  }
};

}  // namespace hone::gpu::HONE_TARGET
