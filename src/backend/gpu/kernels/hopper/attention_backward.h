// The two passes of attention's gradient on Hopper. attention_backward.h names their parts.
#pragma once

#include "backend/gpu/kernels/hopper/attention.h"

namespace hone::gpu::HONE_TARGET {

template <int width, Pass pass>
class HopperGradient : HopperSweep<width, pass> {
 public:
  static HONE_DEVICE void run(const HopperAttentionParameters& all, const TensorMap* maps) {
    HopperGradient kernel(all, maps);
    kernel.start();
    split_roles([&] { kernel.feed(); },
                [&](int group) {
                  Writer writer(kernel.memory.results);
                  kernel.for_each_task([&](const Task& task, const Row(&rows)[2]) {
                    kernel.sweep(group, task, rows, writer);
                  });
                });
  }

 private:
  using Base = HopperSweep<width, pass>;
  using Base::by_keys, Base::memory, Base::p, Base::step;
  using typename Base::Row, typename Base::Scores, typename Base::Sums, typename Base::Task,
      typename Base::Weights;

  HONE_DEVICE HopperGradient(const HopperAttentionParameters& parameters, const TensorMap* all_maps)
      : Base{parameters, all_maps} {}

  // The columns that the products of sums read.
  HONE_DEVICE void release_summed(int slot) {
    memory.col_ring[0].release(slot);
    if constexpr (by_keys) memory.col_ring[1].release(slot);
  }

  // A step's scores are under way before the sums of the last have ended, and the exponentials are taken
  // while the gradient of the weights is.
  HONE_DEVICE void sweep(int group, const Task& task, const Row (&rows)[2], Writer& writer) {
    const float scale = p.scale * log2_e;
    Sums d_scoring = {};
    Sums d_mixing = {};
    Weights packed_weights, packed_d_scores;
    Cursor at{task.left, task.repeats};
    int left_to_do = task.steps;
#pragma unroll 1
    for (; by_keys && left_to_do > 1 && at.left + step <= task.first_met; --left_to_do, at.advance(step)) {
#pragma unroll
      for (int side = 0; side < 2; ++side)
        memory.col_ring[side].release(memory.col_ring[side].take(this->col_cursor[side]));
    }

    int slot = -1;
    memory.own_ring[group].take(this->own_cursor);
    ptx::assume(left_to_do > 0);
#pragma unroll 1
    for (; left_to_do > 0; --left_to_do, at.advance(step)) {
      Scores weights, d_scores;
      const int previous = slot;
      slot = this->start_scores(weights, group, 0);
      ptx::wgmma_wait<1>();
      this->start_scores(d_scores, group, 1);
      if (previous >= 0) release_summed(previous);

      const QueryNote* const notes = by_keys ? memory.notes[slot] + first_col() : nullptr;
      ptx::wgmma_wait<1>();
      ptx::pin(weights);
#pragma unroll
      for (int i = 0; i < step / 2; ++i)
        weights[i] =
            fast_exp2(weights[i] * scale - (by_keys ? notes[col_step(i)].log_sum : rows[i / 2 % 2].log_sum));
      ptx::pin(weights);
      // The branch also keeps ptxas from moving the wait above the exponentials.
      const bool hides = Base::hides_some(rows, at.left);
      if (hides) Base::hide(weights, rows, at.left, 0);
      ptx::pin(weights);

      ptx::wgmma_wait<0>();
      ptx::pin(d_scores);
      if constexpr (!by_keys) memory.col_ring[1].release(slot);
      if (left_to_do == 1) memory.own_ring[group].release(0);
#pragma unroll
      for (int i = 0; i < step / 2; ++i)
        d_scores[i] = weights[i] * (d_scores[i] - (by_keys ? notes[col_step(i)].mean_d_weight
                                                           : rows[i / 2 % 2].mean_d_weight));
      if (hides) Base::hide(d_scores, rows, at.left, 0);  // what is hidden may not be finite

      pack_pairs(packed_d_scores, d_scores);
      ptx::pin(packed_d_scores);
      if constexpr (by_keys) {
        pack_pairs(packed_weights, weights);
        ptx::pin(packed_weights);
      }
      ptx::wgmma_fence();
      this->add_weighted(d_scoring, packed_d_scores, 0, slot);
      if constexpr (by_keys) this->add_weighted(d_mixing, packed_weights, 1, slot);
      ptx::wgmma_commit();
    }
    ptx::wgmma_wait<0>();
    release_summed(slot);

    ptx::pin(d_scoring);
    if constexpr (by_keys) ptx::pin(d_mixing);
    scale_rows(d_scoring, this->all.results[0].scale, this->all.results[0].scale);
    this->write(writer, d_scoring, 0, task);
    if constexpr (by_keys) this->write(writer, d_mixing, 1, task);
  }
};

}  // namespace hone::gpu::HONE_TARGET
