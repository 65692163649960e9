#include "plan/state_layout.h"

#include <numeric>

#include "base/error.h"
#include "plan/arena.h"

namespace hone {

int64_t total_of(const Breakdown& bytes) { return std::accumulate(bytes.begin(), bytes.end(), int64_t{0}); }

void StateLayout::name_slot(const std::string& name, const Slot& slot) {
  expect(slots_.try_emplace(name, slot).second, "a new name for new state");
}

void StateLayout::add(const std::string& name, int64_t bytes, Kind kind, Home home) {
  name_slot(name, {home, kind, this->bytes(home), bytes, {0, bytes}, false, name, 0});
  bytes_[home][kind] += round_up(bytes, buffer_alignment);
}

void StateLayout::add_divided(const std::string& name, int64_t bytes, Kind kind, Home home) {
  expect(bytes % ranks_.count == 0, "equal parts");
  const Ranges::Run held = ranks_.part_of(bytes);
  name_slot(name, {home, kind, this->bytes(home) - held.begin, bytes, held, true, name, 0});
  add(own_part_of(name), held.size(), kind, home);
}

void StateLayout::add_within(const std::string& name, const std::string& row, int64_t offset, int64_t bytes) {
  const Slot outer = at(row);
  expect(offset % buffer_alignment == 0 && offset + bytes <= outer.bytes, "an aligned part inside its row");
  name_slot(name, {outer.home, outer.kind, outer.offset + offset, bytes, outer.held.within(offset, bytes),
                   outer.is_divided, row, offset});
}

void StateLayout::add_missing(const Graph& graph) {
  for (const Buffer& buffer : graph.buffers) {
    if (buffer.is_state() && !slots_.contains(buffer.name)) add(buffer.name, buffer.bytes());
  }
}

const StateLayout::Slot* StateLayout::find(const std::string& name) const {
  const auto found = name.empty() ? slots_.end() : slots_.find(name);
  return found == slots_.end() ? nullptr : &found->second;
}

const StateLayout::Slot& StateLayout::at(const std::string& name) const {
  const auto found = slots_.find(name);
  if (found == slots_.end()) expect(false, fmt::format("state named {}", name));
  return found->second;
}

Home StateLayout::home_of(const std::string& name) const {
  const Slot* slot = find(name);
  return slot == nullptr ? Home::device : slot->home;
}

}  // namespace hone
