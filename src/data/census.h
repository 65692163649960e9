// What a data set holds, in numbers and in words.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "data/store.h"

namespace hone {

// How many examples or windows have each length.
class Lengths {
 public:
  void add(int64_t length);

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t longest() const { return std::ssize(counts_) - 1; }
  [[nodiscard]] int64_t quantile(double share) const;
  [[nodiscard]] int64_t count_within(int64_t least, int64_t most) const;
  [[nodiscard]] int64_t sum_of_longest(int64_t how_many) const;

 private:
  std::vector<int64_t> counts_{0};
  int64_t count_ = 0;
};

struct Census {
  struct Tally {
    int64_t count = 0;
    int64_t first = 0;  // the number of its example

    void add(int64_t number) { first = count++ == 0 ? number : first; }
  };

  void add(const Entry& entry, int64_t number);

  [[nodiscard]] bool has_conversations() const;

  // A few lines: the rows and tokens, the spread of lengths, and what was lost.
  [[nodiscard]] std::string summary() const;

  // A line for each power of two.
  [[nodiscard]] std::string histogram() const;

  std::array<int64_t, static_cast<size_t>(RowKind::bad)> rows_of_kind{};
  int64_t rows = 0;  // not those that were skipped
  int64_t tokens = 0;
  int64_t targets = 0;
  int64_t tokens_cut = 0;
  int64_t pictures = 0;
  Lengths lengths;
  Tally cut;
  Tally dropped;  // for having no target
  Tally skipped;
  std::array<Tally, omission_kinds> omitted;  // by the chat template
};

}  // namespace hone
