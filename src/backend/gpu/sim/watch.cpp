#include "backend/gpu/sim/watch.h"

#include <algorithm>
#include <cstring>

#include "backend/gpu/sim/lane.h"
#include "base/dtype.h"
#include "base/error.h"

namespace hone::gpu::sim {
namespace {

constinit thread_local Watch* watching = nullptr;

constexpr uint32_t stamps_in_tick = most_block_threads;
constexpr size_t history_bytes = 2;

int64_t offset_in(Region region, const void* address) {
  return reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(region.data());
}

bool holds(Region region, const void* address, size_t bytes) {
  const auto offset = static_cast<size_t>(offset_in(region, address));
  return offset < region.size() && bytes <= region.size() - offset;
}

// Nothing returns from a fault, so its text cannot be on the lane's stack.
template <typename... Args>
[[noreturn]] void fault_with(fmt::format_string<Args...> text, Args&&... args) {
  thread_local std::string cause;
  cause = fmt::format(text, std::forward<Args>(args)...);
  fault(cause.c_str());
}

}  // namespace

void Watch::start_block(Region shared, std::span<const Region> allocations, Region parameters) {
  shared_ = shared;
  allocations_ = allocations;
  parameters_ = parameters;
  last_allocation_ = {};
  history_.assign(ceil_div(shared.size(), history_bytes), {});
  clock_ = 0;
  pass_barrier();
}

void Watch::start_wave(int first_thread, int lanes) {
  wave_ = &waves_.at(first_thread / lanes);
  first_thread_ = first_thread;
  lanes_ = lanes;
}

void Watch::acquire(uint32_t time) { wave_->barrier = std::max(wave_->barrier, time); }

void Watch::enter(int thread, Region stack) {
  now_ = clock_ + thread;
  stack_ = stack;
  watching = this;
}

void Watch::leave() { watching = nullptr; }

void Watch::read(const void* address, size_t bytes) {
  if (holds(stack_, address, bytes) || holds(parameters_, address, bytes)) return;
  if (!holds(shared_, address, bytes)) return check_allocated("reads", address, bytes);
  for (History& place : history_of(address, bytes)) {
    if (!is_ordered(place.write)) race("reads", place, place.write, "wrote");
    (is_ordered(place.read) ? place.read : place.other_read) = now_;
  }
}

void Watch::write(const void* address, size_t bytes) {
  if (holds(stack_, address, bytes)) return;
  if (!holds(shared_, address, bytes)) return check_allocated("writes", address, bytes);
  for (History& place : history_of(address, bytes)) {
    if (!is_ordered(place.write)) race("writes", place, place.write, "wrote");
    for (const Stamp read : {place.read, place.other_read}) {
      if (!is_ordered(read)) race("writes", place, read, "read");
    }
    place.write = now_;
  }
}

Watch::Stamp Watch::tick() {
  clock_ += stamps_in_tick;
  expect(clock_ != 0, "a simulated block with fewer than four million barriers");
  return clock_;
}

bool Watch::is_ordered(Stamp earlier) const {
  const uint32_t thread = earlier % stamps_in_tick;
  return earlier < wave_->barrier || thread == now_ % stamps_in_tick ||
         (earlier < wave_->wave_barrier && thread - first_thread_ < lanes_);
}

std::span<Watch::History> Watch::history_of(const void* address, size_t bytes) {
  const size_t offset = offset_in(shared_, address);
  return {&history_[offset / history_bytes], &history_[(offset + bytes - 1) / history_bytes] + 1};
}

void Watch::check_allocated(const char* verb, const void* address, size_t bytes) {
  if (holds(last_allocation_, address, bytes)) return;
  for (const Region allocation : allocations_) {
    last_allocation_ = allocation;
    if (holds(allocation, address, bytes)) return;
  }
  const auto distance = [&](Region region) {
    const int64_t offset = offset_in(region, address);
    return std::max(-offset, offset - std::ssize(region));
  };
  Region nearest = shared_;
  for (const Region allocation : allocations_) nearest = std::ranges::min(nearest, allocation, {}, distance);
  fault_with("it {} out of bounds: {} bytes at offset {} of {}, which has {}", verb, bytes,
             offset_in(nearest, address),
             nearest.data() == shared_.data() ? "shared memory" : "an allocation", nearest.size());
}

void Watch::race(const char* verb, const History& place, Stamp other, const char* other_verb) const {
  fault_with("a barrier is missing: it {} byte {} of shared memory, which thread {} {}", verb,
             (&place - history_.data()) * history_bytes, other % stamps_in_tick, other_verb);
}

// An inline function that kernels share with host code may call these from anywhere.
void note_read(const void* address, size_t bytes) {
  if (watching != nullptr && bytes > 0) watching->read(address, bytes);
}
void note_write(const void* address, size_t bytes) {
  if (watching != nullptr && bytes > 0) watching->write(address, bytes);
}

// NOLINTBEGIN(readability-identifier-naming): the compilers' names
#define HONE_HOOKS(bytes)                                                         \
  void __tsan_read##bytes(void* address) { note_read(address, bytes); }           \
  void __tsan_write##bytes(void* address) { note_write(address, bytes); }         \
  void __tsan_unaligned_read##bytes(void* address) { note_read(address, bytes); } \
  void __tsan_unaligned_write##bytes(void* address) { note_write(address, bytes); }

extern "C" {
HONE_HOOKS(1)
HONE_HOOKS(2)
HONE_HOOKS(4)
HONE_HOOKS(8)
HONE_HOOKS(16)
void __tsan_read_range(void* address, size_t bytes) { note_read(address, bytes); }
void __tsan_write_range(void* address, size_t bytes) { note_write(address, bytes); }

void* __tsan_memmove(void* destination, const void* source, size_t bytes) {
  note_read(source, bytes);
  note_write(destination, bytes);
  return std::memmove(destination, source, bytes);
}
void* __tsan_memcpy(void* destination, const void* source, size_t bytes) {
  return __tsan_memmove(destination, source, bytes);
}
void* __tsan_memset(void* destination, int value, size_t bytes) {
  note_write(destination, bytes);
  return std::memset(destination, value, bytes);
}

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace hone::gpu::sim
