#include "base/progress.h"

#include <atomic>

namespace hone::progress {
namespace {

std::atomic<uint64_t> notes;
std::atomic<int> waits;

}  // namespace

void note() { notes.fetch_add(1, std::memory_order_relaxed); }
uint64_t count() { return notes.load(std::memory_order_relaxed); }

Waiting::Waiting() { ++waits; }
Waiting::~Waiting() { --waits; }

bool is_waiting() { return waits > 0; }

}  // namespace hone::progress
