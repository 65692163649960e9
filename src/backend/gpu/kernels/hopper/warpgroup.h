// What Hopper's kernels share: tiles in shared memory, the rings that they pass through, and results.
#pragma once

#include "backend/gpu/kernels/device.h"
#include "backend/gpu/kernels/hopper/parameters.h"

#if defined(HONE_SIMULATED)
#include "backend/gpu/sim/hopper.h"
#else
#include "backend/gpu/kernels/platform/hopper.h"
#endif

namespace hone::gpu::HONE_TARGET {

constexpr int box_cols = box_bytes / sizeof(Bf16);
constexpr int group_warps = group_threads / wave_width;
constexpr int working_warps = working_groups * group_warps;

// Calls feed() in one warp, and work(group) in the warpgroups that multiply, which get most of the registers.
template <typename Feed, typename Work>
HONE_DEVICE void split_roles(Feed feed, Work work) {
  const int warp = uniform(wave_index());
  if (warp >= working_warps) {
    ptx::shed_registers<40>();
    if (warp == working_warps) feed();
  } else {
    ptx::gain_registers<232>();
    work(warp / group_warps);
  }
}

// Columns of boxes, side by side.
template <int rows, int count>
struct alignas(1024) Panels {
  static constexpr int bytes = count * rows * box_bytes;
  unsigned char at[count][rows][box_bytes];

  // From one tensor of bf16.
  HONE_DEVICE void load(const TensorMap* map, int top, int head, uint64_t& barrier) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
#pragma unroll
      for (int row = 0; row < rows; row += loaded_rows)
        ptx::load_box(at[i][row], map, {top + row, head, i * box_cols}, barrier);
    }
  }

  // The descriptor of the factor that is slice `k` of the depth, of 32 bytes across or 16 rows down. Its
  // fields are the address, the bytes between panels and between runs of 8 rows, and the kind of swizzle.
  template <bool is_turned>
  [[nodiscard]] HONE_DEVICE uint64_t slice(int k) const {
    const int offset = is_turned ? k * 16 * box_bytes : k / 4 * rows * box_bytes + k % 4 * 32;
    return ptx::descriptor(
        ptx::shared_address(this) % (1 << 18) / 16 + (offset / 16 + (rows * box_bytes / 16 << 16)),
        8 * box_bytes / 16 | 1 << 30);
  }
};

// Slots that one side fills and the other empties, in turn.
template <int slots>
struct Ring {
  // Each side has its own.
  struct Cursor {
    HONE_DEVICE void advance() {
      if (++slot < slots) return;
      slot = 0;
      parity ^= 1;
    }
    int slot = 0;
    int parity = 0;
  };

  HONE_DEVICE void init(int readers) {
    for (int slot = 0; slot < slots; ++slot) {
      ptx::mbarrier_init(full[slot], 1);
      ptx::mbarrier_init(empty[slot], readers);
    }
  }

  // These take a whole warp. `load` is called in one lane, with the slot and its barrier.
  HONE_DEVICE void await_empty(Cursor at) { ptx::mbarrier_wait(empty[at.slot], at.parity ^ 1); }
  template <typename Load>
  HONE_DEVICE void fill(Cursor& at, int bytes, Load load) {
    await_empty(at);
    if (ptx::elect()) {
      ptx::mbarrier_arrive_expecting(full[at.slot], bytes);
      load(at.slot, full[at.slot]);
    }
    at.advance();
  }
  HONE_DEVICE int take(Cursor& at) {
    const int slot = at.slot;
    ptx::mbarrier_wait(full[slot], at.parity);
    at.advance();
    return slot;
  }
  HONE_DEVICE void release(int slot) {
    if (ptx::elect()) ptx::mbarrier_arrive(empty[slot]);
  }

  uint64_t full[slots], empty[slots];
};

// A thread's value i of a product is in row `i / 2 % 2` of its two, and this many columns after its first.
constexpr int col_step(int i) { return i / 4 * 8 + i % 2; }
HONE_DEVICE int first_col() { return lane_index() % 4 * 2; }
HONE_DEVICE int row_in_warp(int which) { return lane_index() / 4 + 8 * which; }
HONE_DEVICE int warp_top() { return uniform(wave_index()) * stored_rows; }

template <int count>
HONE_DEVICE void scale_rows(float (&sums)[count], float upper, float lower) {
#pragma unroll
  for (int i = 0; i < count; ++i) sums[i] *= i / 2 % 2 == 0 ? upper : lower;
}

template <int count>
HONE_DEVICE void pack_pairs(uint32_t (&pairs)[count / 2], const float (&values)[count]) {
#pragma unroll
  for (int i = 0; i < count; i += 2) pairs[i / 2] = pack_bf16(values[i], values[i + 1]);
}

// Writes a warp's rows of results. Those in bf16 wait in shared memory for the copy engine, while the warp
// goes on to its next tile.
class Writer {
 public:
  static constexpr int slabs = 2;
  using Memory = Panels<stored_rows, slabs>[working_warps];

  HONE_DEVICE explicit Writer(Memory& memory) : mine_(memory[uniform(wave_index())]) {}
  HONE_DEVICE ~Writer() {
    if (ptx::elect()) ptx::await_stores<0>();
  }

  // The result's scale and bias are the caller's to apply. The corner is the warp's.
  template <int count>
  HONE_DEVICE void write(const float (&sums)[count], const Result& result, const TensorMap* map,
                         BoxCorner corner, int head_width) {
    if (result.is_f32) return write_floats(sums, result, corner, head_width);
    const unsigned lane = opaque(lane_index());
#pragma unroll
    for (int first = 0; first < count; first += box_cols / 2) {
      auto& slab = mine_.at[next_];
      next_ = (next_ + 1) % slabs;
      if (ptx::elect()) ptx::await_stores<slabs - 1>();
      wave_barrier();
#pragma unroll
      for (int i = 0; i < box_cols / 2; i += 2) {
        store_bits(&slab[i / 2 % 2 * 8 + lane / 4][(lane * 4) ^ (i / 4 * chunk_bytes)],
                   pack_bf16(sums[first + i], sums[first + i + 1]));
      }
      ptx::fence_for_stores();
      wave_barrier();
      if (ptx::elect())
        ptx::store_box(map, {corner.row, corner.head, corner.col + 2 * first}, slab, result.accumulate);
    }
  }

 private:
  template <int count>
  static HONE_DEVICE void write_floats(const float (&sums)[count], const Result& result, BoxCorner corner,
                                       int head_width) {
    using Pair = float __attribute__((vector_size(8)));
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int row = corner.row + row_in_warp(which);
      const int cols = row < result.out.rows ? head_width - corner.col - first_col() : 0;
      float* const line = result.out.view.at<float>(row, corner.head * head_width + corner.col + first_col());
#pragma unroll
      for (int i = 2 * which; i < count; i += 4) {
        if (col_step(i) >= cols) continue;
        const Pair before = result.accumulate ? load_bits<Pair>(line + col_step(i)) : Pair{};
        store_bits(line + col_step(i), before + Pair{sums[i], sums[i + 1]});
      }
    }
  }

  Panels<stored_rows, slabs>& mine_;
  unsigned next_ = 0;
};

}  // namespace hone::gpu::HONE_TARGET
