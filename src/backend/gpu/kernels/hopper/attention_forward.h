// Attention's forward pass on Hopper. While a warpgroup takes the softmax of one step, the tensor cores mix
// the values of its last, and then serve the other group.
#pragma once

#include "backend/gpu/kernels/hopper/attention.h"

namespace hone::gpu::HONE_TARGET {

template <int width>
class HopperForward : HopperSweep<width, Pass::forward> {
 public:
  static HONE_DEVICE void run(const HopperAttentionParameters& all, const TensorMap* maps) {
    HopperForward kernel(all, maps);
    kernel.start();
    split_roles([&] { kernel.feed(); },
                [&](int group) {
                  Writer writer(kernel.memory.results);
                  kernel.for_each_task([&](const Task& task, const Row(&rows)[2]) {
                    kernel.attend(group, task, rows, writer);
                  });
                });
  }

 private:
  using Base = HopperSweep<width, Pass::forward>;
  using Base::memory, Base::p, Base::step;
  using typename Base::Row, typename Base::Scores, typename Base::Sums, typename Base::Task,
      typename Base::Weights;

  HONE_DEVICE HopperForward(const HopperAttentionParameters& parameters, const TensorMap* all_maps)
      : Base{parameters, all_maps} {}

  // As RunningSoftmax, but the sums are in use during a step, and shrink after it.
  struct Softmax {
    // Returns whether the sums must shrink.
    HONE_DEVICE bool weigh(Scores& scores) {
      constexpr float slack = 8;
      float most[4] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
      for (int i = 4; i < step / 2; ++i) most[i % 4] = max(most[i % 4], scores[i]);
      const float tops[2] = {max(most[0], most[1]) * scale, max(most[2], most[3]) * scale};
      const bool outgrows = ballot(tops[0] - base[0] > slack || tops[1] - base[1] > slack) != 0;
      if (outgrows) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          const float raised = max(base[row], wave_reduce(tops[row], Max{}, 4));
          shrink[row] = fast_exp2(base[row] - raised);
          base[row] = raised;
        }
        scale_rows(totals, shrink[0], shrink[1]);
      }
#pragma unroll
      for (int i = 0; i < step / 2; ++i) {
        scores[i] = fast_exp2(scores[i] * scale - base[i / 2 % 2]);
        totals[i % 4] += scores[i];
      }
      return outgrows;
    }

    float scale;
    float base[2];
    float shrink[2] = {};
    float totals[4] = {0.25F, 0, 0.25F, 0};  // two for each row, whose four lanes share the sink's weight
  };

  HONE_DEVICE int start_mixing(Sums& sums, Weights& weights) {
    const int slot = memory.col_ring[1].take(this->col_cursor[1]);
    ptx::wgmma_fence();
    this->add_weighted(sums, weights, 1, slot);
    ptx::wgmma_commit();
    return slot;
  }

  HONE_DEVICE void attend(int group, const Task& task, const Row (&rows)[2], Writer& writer) {
    Softmax softmax{p.scale * log2_e, {rows[0].log_sum, rows[1].log_sum}};
    Sums sums = {};
    Weights weights;
    const auto weigh = [&](Scores& scores, int index, int slot) {
      ptx::pin(scores);
      memory.col_ring[0].release(slot);
      if (index + 1 == task.steps) memory.own_ring[group].release(0);
      if (Base::hides_some(rows, task.left + index * step))
        Base::hide(scores, rows, task.left + index * step, -infinity);
      return softmax.weigh(scores);
    };

    memory.own_ring[group].take(this->own_cursor);
    {
      Scores scores;
      const int keys = this->start_scores(scores, group, 0);
      ptx::wgmma_wait<0>();
      weigh(scores, 0, keys);
      pack_pairs(weights, scores);
    }
#pragma unroll 1
    for (int index = 1; index < task.steps; ++index) {
      Scores scores;
      ptx::pin(sums);
      ptx::pin(weights);
      const int keys = this->start_scores(scores, group, 0);
      const int values = start_mixing(sums, weights);
      ptx::wgmma_wait<1>();
      const bool shrinks = weigh(scores, index, keys);
      ptx::pin(scores);
      if (shrinks) {  // the branch also keeps ptxas from moving the wait above the exponentials
        ptx::wgmma_wait<0>();
        ptx::pin(sums);
        scale_rows(sums, softmax.shrink[0], softmax.shrink[1]);
      }
      ptx::wgmma_wait<0>();
      ptx::pin(sums);
      memory.col_ring[1].release(values);
      pack_pairs(weights, scores);
    }
    ptx::pin(sums);
    ptx::pin(weights);
    const int values = start_mixing(sums, weights);

    float inverses[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = wave_reduce(softmax.totals[2 * row] + softmax.totals[2 * row + 1], Sum{}, 4);
      inverses[row] = fast_reciprocal(total);
      const int query = task.top + warp_top() + row_in_warp(row);
      if (lane_index() % 4 == 0 && query < p.q.rows)
        *p.log_sums.template at<float>(task.head, query) = (softmax.base[row] + fast_log2(total)) * ln_2;
    }
    ptx::wgmma_wait<0>();
    ptx::pin(sums);
    memory.col_ring[1].release(values);
    scale_rows(sums, inverses[0], inverses[1]);
    this->write(writer, sums, 0, task);
  }
};

}  // namespace hone::gpu::HONE_TARGET
