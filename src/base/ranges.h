// A set of integers, kept as the runs that it is made of.
#pragma once

#include <cstdint>
#include <vector>

namespace hone {

class Ranges {
 public:
  struct Run {
    int64_t begin;
    int64_t end;

    [[nodiscard]] int64_t size() const { return end - begin; }

    // What it has of the `count` integers from `first` on, counted from there.
    [[nodiscard]] Run within(int64_t first, int64_t count) const {
      const auto clamped = [&](int64_t at) {
        return at < first ? 0 : at - first < count ? at - first : count;
      };
      return {clamped(begin), clamped(end)};
    }
  };

  void add(Run run);

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] bool meets(Run run) const { return first_gap(run.begin, run.end - run.begin) != run.begin; }

  // The parts of `run` that are not in the set.
  [[nodiscard]] std::vector<Run> gaps_in(Run run) const;

  // The lowest start, from `from` on, of `size` integers that are not in the set.
  [[nodiscard]] int64_t first_gap(int64_t from, int64_t size) const;

 private:
  std::vector<Run> runs_;  // in order, and no two touch
};

}  // namespace hone
