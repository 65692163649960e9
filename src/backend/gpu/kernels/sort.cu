// A stable radix sort with no atomics. The place of a use is the sum of three counts: of the uses with lower
// digits, of those with its digit in earlier tiles, and of those before it in its own.
#include "backend/gpu/kernels/bag_parameters.h"
#include "backend/gpu/kernels/pieces.h"
#include "backend/gpu/kernels/scan.h"

namespace hone::gpu::HONE_TARGET {

HONE_KERNEL(list_uses, ListUsesParameters, row_threads, 4) {
  if (grid_thread() >= p.uses) return;
  const auto use = static_cast<int>(grid_thread());
  const int sample = use / p.bags.slots, slot = use % p.bags.slots, id = p.bags.ids[use];
  int bag = 0;
  for (int end = p.bags.count; end - bag > 1;) {
    const int middle = (bag + end) / 2;
    const bool is_earlier = slot < p.bags.bounds[middle];
    end = is_earlier ? middle : end;
    bag = is_earlier ? bag : middle;
  }
  p.out.rows[use] = id < 0 ? p.table_rows : id;
  p.out.bags[use] = id < 0 ? -1 : sample * p.bags.count + bag;
}

HONE_DEVICE int wave_in_grid() { return static_cast<int>(grid_thread() / wave_width); }

HONE_DEVICE int* counters_of_wave() {
  return shared<int[row_threads / wave_width][sort_digits]>()[wave_index()];
}

// Goes through a wave's tile in order. Each use takes the next number from its digit's counter, and
// take(use, row, number) is called.
template <typename Take>
HONE_DEVICE void count_off(const SortPassParameters& p, int* counters, Take take) {
  const int first = wave_in_grid() * p.tile, end = first + min(p.tile, p.uses - first);
  const uint64_t lower_lanes = (uint64_t{1} << lane_index()) - 1;
  int next_row = p.from.rows[min(first + lane_index(), end - 1)];
#pragma unroll 1
  for (int use = first + lane_index(); use - lane_index() < end; use += wave_width) {
    const int row = next_row, digit = (row >> p.shift) & ((1 << p.bits) - 1);
    next_row = p.from.rows[min(use + wave_width, end - 1)];
    uint64_t peers = ballot(use < end);
#pragma unroll 1
    for (int bit = 0; bit < p.bits; ++bit) {
      const bool is_set = ((digit >> bit) & 1) != 0;
      const uint64_t set = ballot(is_set);
      peers &= is_set ? set : ~set;
    }
    wave_barrier();
    const int counted = counters[digit];
    wave_barrier();
    if (use >= end) continue;
    if ((peers & lower_lanes) == 0) counters[digit] = counted + __builtin_popcountll(peers);
    take(use, row, counted + __builtin_popcountll(peers & lower_lanes));
  }
  wave_barrier();
}

HONE_KERNEL(sort_counts, SortPassParameters, row_threads, 4) {
  if (wave_in_grid() >= p.tiles) return;
  int* const counters = counters_of_wave();
  for (int digit = lane_index(); digit < 1 << p.bits; digit += wave_width) counters[digit] = 0;
  count_off(p, counters, [](int, int, int) {});
  for (int digit = lane_index(); digit < 1 << p.bits; digit += wave_width)
    p.counts[digit * p.tiles + wave_in_grid()] = counters[digit];
}

// A wave for each digit.
HONE_KERNEL(sort_totals, SortPassParameters, row_threads, 4) {
  if (wave_in_grid() >= 1 << p.bits) return;
  int* const counts = p.counts + wave_in_grid() * p.tiles;
  const int total = sum_before_each(counts, counts, p.tiles);
  if (lane_index() == 0) p.totals[wave_in_grid()] = total;
}

HONE_KERNEL(sort_moves, SortPassParameters, row_threads, 4) {
  if (wave_in_grid() >= p.tiles) return;
  int* const counters = counters_of_wave();
  sum_before_each(p.totals, counters, 1 << p.bits);
  wave_barrier();
  for (int digit = lane_index(); digit < 1 << p.bits; digit += wave_width)
    counters[digit] += p.counts[digit * p.tiles + wave_in_grid()];
  count_off(p, counters, [&](int use, int row, int place) {
    p.to.rows[place] = row;
    p.to.bags[place] = p.from.bags[use];
  });
}

}  // namespace hone::gpu::HONE_TARGET
