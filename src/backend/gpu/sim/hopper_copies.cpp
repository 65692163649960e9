// Hopper's barriers in memory, and its copy engine.
#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "backend/gpu/sim/hopper.h"

namespace hone::gpu::sim::ptx {
namespace {

struct Load {
  void* destination;
  std::vector<std::byte> bytes;
};

struct Mbarrier {
  int count = 0;
  int missing = 0;
  int64_t missing_bytes = 0;
  int phase = 0;
  uint32_t ended_at = 0;
  std::vector<Load> loads;

  void end_phase_if_due() {
    if (missing != 0 || missing_bytes != 0) return;
    missing = count;
    ++phase;
    ended_at = release_accesses();
  }
};

// By their addresses. Those of earlier blocks stay until a later one takes their place.
std::map<const void*, Mbarrier>& mbarriers() {
  thread_local std::map<const void*, Mbarrier> all;
  return all;
}

Mbarrier& mbarrier_at(const uint64_t& place) {
  require(place == 0, "it uses an mbarrier that is not initialised");
  return mbarriers().at(&place);
}

// It stays NaN, and counts as written by the thread that asked.
void start_load(void* destination, std::vector<std::byte> bytes, const uint64_t& barrier) {
  note_write(destination, bytes.size());
  std::memset(destination, 0xff, bytes.size());
  mbarrier_at(barrier).loads.push_back({destination, std::move(bytes)});
}

// Calls visit(its offset in the box, its address) for each chunk of 16 bytes that is inside the tensor.
template <typename Visit>
void for_each_chunk(const TensorMap& map, BoxCorner at, const void* box, Visit visit) {
  const int64_t each = size_of(map.type);
  require(shared_address(box) % 1024 == 0, "a box is not aligned in shared memory");
  require(
      map.data != nullptr &&
          (reinterpret_cast<uintptr_t>(map.data) | (map.stride | map.head_stride | map.width) * each) % 16 ==
              0,
      "a tensor map is absent, or its rows are not aligned");
  require(at.col * each % 16 == 0, "a box does not start at a whole chunk");
  for (int row = 0; row < map.box_rows; ++row) {
    for (int byte = 0; byte < box_bytes; byte += 16) {
      const int64_t col = at.col + byte / each;
      if (at.row + row < 0 || at.row + row >= map.rows || col < 0 || col >= map.width || at.head >= map.heads)
        continue;
      visit(swizzled(row * box_bytes + byte),
            static_cast<std::byte*>(map.data) +
                ((at.row + row) * map.stride + at.head * map.head_stride + col) * each);
    }
  }
}

struct Store {
  TensorMap map;
  BoxCorner at;
  const std::byte* source;
  bool adds;

  void finish() const {
    for_each_chunk(map, at, source, [&](int offset, std::byte* address) {
      note_write(address, 16);
      const auto* terms = reinterpret_cast<const uint16_t*>(source + offset);
      auto* values = reinterpret_cast<uint16_t*>(address);
      for (int i = 0; i < 8; ++i)
        values[i] = adds ? to_bf16(from_bf16(values[i]) + from_bf16(terms[i])) : terms[i];
    });
  }
};

std::deque<Store>& stores_of_lane() {
  thread_local std::vector<std::deque<Store>> all(most_block_threads);
  return all[thread_index()];
}

}  // namespace

unsigned take_ticket(unsigned last) {
  static std::atomic<unsigned> next;
  unsigned ticket = next;
  while (!next.compare_exchange_weak(ticket, ticket >= last ? 0 : ticket + 1)) {
  }
  return ticket;
}

bool elect() {
  wave_barrier();
  return thread_index() % 32 == 0;
}

uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(static_cast<const std::byte*>(pointer) -
                               static_cast<const std::byte*>(shared_memory(0)));
}

void mbarrier_init(uint64_t& barrier, int count) {
  note_write(&barrier, sizeof(barrier));
  barrier = 0;
  mbarriers()[&barrier] = {count, count};
}

void mbarrier_arrive_expecting(uint64_t& barrier, int bytes) {
  Mbarrier& state = mbarrier_at(barrier);
  require(state.missing-- > 0, "an mbarrier has more arrivals than its count");
  state.missing_bytes += bytes;
  state.end_phase_if_due();
}

void mbarrier_arrive_in_block(uint64_t& barrier, int rank) {
  require(rank == 0, "it signals to a block outside its cluster");
  mbarrier_arrive(barrier);
}

void mbarrier_wait(uint64_t& barrier, int parity) {
  for (wave_barrier();; yield_wave()) {
    Mbarrier& state = mbarrier_at(barrier);
    if (state.phase % 2 == parity && !state.loads.empty()) {
      for (const auto& [destination, bytes] : state.loads) {
        std::memcpy(destination, bytes.data(), bytes.size());
        state.missing_bytes -= std::ssize(bytes);
      }
      state.loads.clear();
      state.end_phase_if_due();
    }
    if (state.phase % 2 != parity) return acquire_accesses(state.ended_at);
  }
}

void load_bytes(void* destination, const void* source, int bytes, uint64_t& barrier) {
  require((shared_address(destination) | reinterpret_cast<uintptr_t>(source) | bytes) % 16 == 0,
          "a bulk copy is not aligned");
  note_read(source, bytes);
  const auto* first = static_cast<const std::byte*>(source);
  start_load(destination, {first, first + bytes}, barrier);
}

void load_box(void* destination, const TensorMap* map, BoxCorner at, uint64_t& barrier) {
  std::vector<std::byte> box(map->box_rows * box_bytes);
  for_each_chunk(*map, at, destination, [&](int offset, const std::byte* address) {
    note_read(address, 16);
    std::memcpy(&box[offset], address, 16);
  });
  start_load(destination, std::move(box), barrier);
}

void load_box_for_pair(void* /*destination*/, const TensorMap* /*map*/, BoxCorner /*at*/,
                       uint64_t& /*barrier*/) {
  fault("it loads for a block outside its cluster");
}

void store_box(const TensorMap* map, BoxCorner at, const void* source, bool adds) {
  note_read(source, map->box_rows * box_bytes);
  stores_of_lane().push_back({*map, at, static_cast<const std::byte*>(source), adds});
}

void await_stores(size_t pending) {
  for (std::deque<Store>& stores = stores_of_lane(); stores.size() > pending; stores.pop_front())
    stores.front().finish();
}

}  // namespace hone::gpu::sim::ptx
