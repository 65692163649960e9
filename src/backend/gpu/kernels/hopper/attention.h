// What the passes of attention on Hopper share. They are those of attention_forward.h and
// attention_backward.h, but a block takes one tile after another, and its feeding warp is at the next while
// the last is finished.
#pragma once

#include "backend/gpu/kernels/attention_spans.h"
#include "backend/gpu/kernels/hopper/warpgroup.h"

namespace hone::gpu::HONE_TARGET {

template <int width, Pass pass>
struct HopperSweep {
  static constexpr bool by_keys = pass == Pass::key_gradient;
  static constexpr int own_tensors = pass == Pass::forward ? 1 : 2;
  static constexpr int step = by_keys && width == wide_head ? 64 : 128;
  static constexpr int stages = width == narrow_head ? 4 : by_keys ? 3 : 2;

  using Own = Panels<loaded_rows, width / box_cols>;
  using Cols = Panels<step, width / box_cols>;
  using Scores = float[step / 2];
  using Weights = uint32_t[step / 4];
  using Sums = float[width / 2];

  // One tile of rows in one head.
  struct Task {
    int top;
    int head, part;   // of the results
    int left, steps;  // with no steps, the block is done
    int repeats;
    int first_met;  // by this thread's group
  };
  struct Row {
    Span span;
    float log_sum;  // in the pass by queries; in the forward one, of the sink alone
    float mean_d_weight;
  };

  struct Memory {
    Own own[working_groups][own_tensors];
    Cols cols[2][stages];  // scoring and mixing
    Writer::Memory results;
    QueryNote notes[by_keys ? stages : 1][by_keys ? step : 1];  // they come with the scoring columns
    Row rows[hopper_tile_rows];
    Task task;
    Ring<stages> col_ring[2];
    Ring<1> own_ring[working_groups];
    Ring<1> task_ring;
  };
  static_assert(sizeof(Memory) <= hopper_shared_bytes);

  const HopperAttentionParameters& all;
  const TensorMap* maps;
  const AttentionParameters& p = all.backward.forward;
  Memory& memory = shared<Memory>();
  typename Ring<stages>::Cursor col_cursor[2] = {};
  Ring<1>::Cursor own_cursor = {}, task_cursor = {};

  HONE_DEVICE void start() {
    if (thread_index() == 0) {
      for (auto& ring : memory.col_ring) ring.init(working_warps);
      for (auto& ring : memory.own_ring) ring.init(group_warps);
      memory.task_ring.init(working_warps);
    }
    ptx::cluster_barrier();
  }

  // The feeding warp. Tiles differ in their work, so the next goes to whichever block is ready.
  HONE_DEVICE void feed() {
    const unsigned count = p.schedule.strips * p.schedule.strip_tiles;
#pragma unroll 1
    for (unsigned index = block_x(); index < count;) {
      feed_tile(assignment_of(index, p.schedule, !by_keys));
      index = blocks_x() + shuffle(lane_index() == 0 ? ptx::take_ticket(count - 1) : 0, 0);
    }
    publish({});
  }

  // The rest is for the warpgroups. Calls work(task, this thread's two rows) for each tile.
  template <typename Work>
  HONE_DEVICE void for_each_task(Work work) {
#pragma unroll 1
    for (;;) {
      memory.task_ring.take(task_cursor);
      const Task& sent = memory.task;
      if (uniform(sent.steps) == 0) return;
      const Task task{uniform(sent.top),
                      uniform(sent.head),
                      uniform(sent.part),
                      uniform(sent.left),
                      uniform(sent.steps),
                      uniform(sent.repeats),
                      uniform(memory.rows[warp_top() / loaded_rows * loaded_rows].span.first)};
      const Row rows[2] = {memory.rows[warp_top() + row_in_warp(0)],
                           memory.rows[warp_top() + row_in_warp(1)]};
      wave_barrier();
      memory.task_ring.release(0);
      work(task, rows);
    }
  }

  // Starts the product of a group's own rows and the next columns of a side, and returns their slot.
  HONE_DEVICE int start_scores(Scores& scores, int group, int side) {
    const int slot = memory.col_ring[side].take(col_cursor[side]);
    const Own& own = memory.own[opaque(group)][side];
    ptx::wgmma_fence();
#pragma unroll
    for (int k = 0; k < width / 16; ++k) {
      ptx::wgmma_bf16<false, false>(scores, own.template slice<false>(k),
                                    memory.cols[side][slot].template slice<false>(k), k > 0);
    }
    ptx::wgmma_commit();
    return slot;
  }

  // Between a fence and a commit.
  HONE_DEVICE void add_weighted(Sums& sums, const Weights& weights, int side, int slot) {
#pragma unroll
    for (int k = 0; k < step / 16; ++k)
      ptx::wgmma_bf16_from_registers<true>(sums, &weights[4 * k],
                                           memory.cols[side][slot].template slice<true>(k), true);
  }

  static HONE_DEVICE bool hides_some(const Row (&rows)[2], int left) {
    return ballot(left < rows[1].span.first || left + step > rows[0].span.end) != 0;
  }
  static HONE_DEVICE void hide(Scores& scores, const Row (&rows)[2], int left, float value) {
#pragma unroll
    for (int i = 0; i < step / 2; ++i) {
      const Span span = rows[i / 2 % 2].span;
      const unsigned from_first = (left + first_col() - span.first) + col_step(i);
      if (from_first >= static_cast<unsigned>(span.end - span.first)) scores[i] = value;
    }
  }

  HONE_DEVICE void write(Writer& writer, const Sums& sums, int which, const Task& task) const {
    Result result = all.results[which];
    const int above = by_keys ? task.part * p.k.rows : 0;
    result.out.rows = above + (by_keys ? p.k.rows : p.q.rows);
    result.is_f32 &= by_keys;
    writer.write(sums, result, maps + 4 + which, {above + task.top + warp_top(), task.head, 0}, p.width);
  }

 private:
  HONE_DEVICE Row row_of(int row, int head) const {
    if constexpr (by_keys) return {all.backward.viewers[min(row, p.k.rows - 1)], 0, 0};
    if constexpr (pass == Pass::forward) return {keys_seen_by(p, row), sink_of<Bf16>(p.sinks, head), 0};
    const QueryNote& note = all.backward.notes[head * p.q.rows + min(row, p.q.rows - 1)];
    return {keys_seen_by(p, row), note.log_sum, note.mean_d_weight};
  }

  HONE_DEVICE void publish(const Task& task) {
    memory.task_ring.await_empty(task_cursor);
    if (lane_index() == 0) memory.task = task;
    wave_barrier();
    memory.task_ring.fill(task_cursor, 0, [](int, uint64_t&) {});
  }

  HONE_DEVICE void feed_tile(Assignment mine) {
    const int top = mine.tile * hopper_tile_rows;
    if (top >= (by_keys ? p.k.rows : p.q.rows)) return;
    const Heads heads = heads_of(all.backward, mine.head, by_keys);
    memory.task_ring.await_empty(task_cursor);
#pragma unroll
    for (int row = 0; row < hopper_tile_rows; row += wave_width)
      memory.rows[row + lane_index()] = row_of(top + row + lane_index(), heads.of_rows);
    wave_barrier();

    // Keys that no query sees get one step too, in which all is hidden.
    const int cols = by_keys ? p.q.rows : p.k.rows;
    const int left = uniform(min(memory.rows[0].span.first, cols - 1));
    const int end = uniform(max(memory.rows[hopper_tile_rows - 1].span.end, left + 1));
    publish(
        {top, heads.of_rows, heads.part, left, (end - left + step - 1) / step * heads.count, heads.count, 0});

#pragma unroll 1
    for (Cursor at{left, heads.count}; at.left < end; at.advance(step)) {
      load_cols(at.left, heads.first_of_cols + at.repeat);
      if (at.left == left && at.repeat == 0) load_own(top, heads.of_rows);
    }
  }

  HONE_DEVICE void load_own(int top, int head) {
#pragma unroll
    for (int group = 0; group < working_groups; ++group) {
      auto cursor = own_cursor;
      memory.own_ring[group].fill(cursor, own_tensors * Own::bytes, [&](int, uint64_t& barrier) {
#pragma unroll
        for (int side = 0; side < own_tensors; ++side)
          memory.own[group][side].load(maps + side, top + group * loaded_rows, head, barrier);
      });
    }
    own_cursor.advance();
  }

  HONE_DEVICE void load_cols(int left, int head) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int note_bytes = by_keys && side == 0 ? min(step, p.q.rows - left) * int{sizeof(QueryNote)} : 0;
      memory.col_ring[side].fill(
          col_cursor[side], Cols::bytes + note_bytes, [&](int slot, uint64_t& barrier) {
            memory.cols[side][slot].load(maps + 2 + side, left, head, barrier);
            if (note_bytes > 0)
              ptx::load_bytes(memory.notes[slot], all.backward.notes + head * p.q.rows + left, note_bytes,
                              barrier);
          });
    }
  }
};

}  // namespace hone::gpu::HONE_TARGET
