// Where each named buffer lies in its home's one allocation of state, which all programs of a run share.
#pragma once

#include <array>
#include <map>
#include <string>

#include "base/ranges.h"
#include "base/ranks.h"
#include "graph/graph.h"

namespace hone {

// A value for each member of an enum.
template <typename Enum, Enum last, typename T>
struct EnumArray : std::array<T, static_cast<size_t>(last) + 1> {
  T& operator[](Enum key) { return this->at(static_cast<size_t>(key)); }
  const T& operator[](Enum key) const { return this->at(static_cast<size_t>(key)); }
};

template <typename T>
using ByHome = EnumArray<Home, Home::disk, T>;

// What memory is used for. `activations` is all that programs need only while they run.
enum class Kind : uint8_t { weights, gradients, optimizer, activations, other };
using Breakdown = EnumArray<Kind, Kind::other, int64_t>;

int64_t total_of(const Breakdown& bytes);

class StateLayout {
 public:
  struct Slot {
    Home home;
    Kind kind;
    int64_t offset;  // at which its first byte lies, or would if this rank held it
    int64_t bytes;
    Ranges::Run held;  // those of its bytes that this rank has
    bool is_divided;
    std::string row;  // the buffer that it is a part of, or else itself
    int64_t offset_in_row;
  };

  explicit StateLayout(Ranks ranks = {}) : ranks_(ranks) {}

  [[nodiscard]] Ranks ranks() const { return ranks_; }

  // Appends room for a buffer. A program may use less of it, as one for fewer tokens does.
  void add(const std::string& name, int64_t bytes, Kind kind = Kind::other, Home home = Home::device);

  // The same for one of which each rank holds an equal part. That part has a name of its own too.
  void add_divided(const std::string& name, int64_t bytes, Kind kind, Home home);
  static std::string own_part_of(const std::string& name) { return "own part of " + name; }

  // Names a part of an earlier buffer, as a weight is part of the flat row that the optimizer sees.
  void add_within(const std::string& name, const std::string& row, int64_t offset, int64_t bytes);

  // Appends, on the device, the graph's named buffers that have no place yet.
  void add_missing(const Graph& graph);

  [[nodiscard]] const Slot* find(const std::string& name) const;
  [[nodiscard]] const Slot& at(const std::string& name) const;
  [[nodiscard]] Home home_of(const std::string& name) const;  // the device, if it has no place yet
  [[nodiscard]] const ByHome<Breakdown>& breakdown() const { return bytes_; }
  [[nodiscard]] int64_t bytes(Home home) const { return total_of(bytes_[home]); }

 private:
  void name_slot(const std::string& name, const Slot& slot);

  Ranks ranks_;
  std::map<std::string, Slot> slots_;
  ByHome<Breakdown> bytes_{};
};

}  // namespace hone
