#include "data/census.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/dtype.h"
#include "base/units.h"
#include "base/words.h"

namespace hone {
namespace {

constexpr std::array<const char*, static_cast<size_t>(RowKind::bad)> kind_names{
    "text",
    "prompt and completion",
    "prompt and completion in messages",
    "Alpaca instructions",
    "messages",
    "token ids",
    "Megatron documents"};

}  // namespace

void Lengths::add(int64_t length) {
  if (length >= std::ssize(counts_)) counts_.resize(length + 1);
  ++counts_[length];
  ++count_;
}

int64_t Lengths::quantile(double share) const {
  auto left = std::max<int64_t>(1, std::llround(std::ceil(share * static_cast<double>(count_))));
  int64_t length = 0;
  while (length < longest() && (left -= counts_[length]) > 0) ++length;
  return length;
}

int64_t Lengths::count_within(int64_t least, int64_t most) const {
  return std::accumulate(counts_.begin() + least, counts_.begin() + std::min(most, longest()) + 1,
                         int64_t{0});
}

int64_t Lengths::sum_of_longest(int64_t how_many) const {
  int64_t sum = 0;
  for (int64_t length = longest(); length > 0 && how_many > 0; how_many -= counts_[length--])
    sum += length * std::min(how_many, counts_[length]);
  return sum;
}

void Census::add(const Entry& entry, int64_t number) {
  if (entry.kind == RowKind::bad) {
    skipped.add(number);
    return;
  }
  if (!entry.continues) {
    ++rows;
    ++rows_of_kind.at(static_cast<size_t>(entry.kind));
  }
  tokens += entry.size;
  targets += entry.targets;
  tokens_cut += entry.tokens_cut;
  pictures += entry.pictures;
  lengths.add(entry.size);
  if (entry.tokens_cut > 0) cut.add(number);
  if (entry.targets == 0) dropped.add(number);
  for (size_t kind = 0; kind < omission_kinds; ++kind) {
    if (Omissions(entry.omissions)[kind]) omitted.at(kind).add(number);
  }
}

bool Census::has_conversations() const {
  using enum RowKind;
  return std::ranges::any_of(std::array{chat_completion, alpaca, messages},
                             [&](RowKind kind) { return rows_of_kind.at(static_cast<size_t>(kind)) > 0; });
}

std::string Census::summary() const {
  std::vector<std::string> kinds;
  for (size_t kind = 0; kind < kind_names.size(); ++kind) {
    const int64_t count = rows_of_kind.at(kind);
    if (count == 0) continue;
    kinds.push_back(count == rows ? kind_names.at(kind)
                                  : fmt::format("{} ({})", kind_names.at(kind), format_count(count)));
  }
  const auto at = [&](double share) { return format_count(lengths.quantile(share)); };
  return fmt::format(
      "{}{}{}, {}, {} of them targets{}\n"
      "  lengths: shortest {}, median {}, 90% up to {}, 99% up to {}, longest {}\n"
      "  {} cut, {} dropped for having no target, {} skipped as bad",
      count_of(rows, "row"), kinds.empty() ? "" : " of " + list_of(kinds),
      lengths.count() > rows ? ", split into " + count_of(lengths.count(), "piece") : "",
      count_of(tokens, "token"), format_count(targets),
      pictures > 0 ? ", and " + count_of(pictures, "image") : "", at(0), at(0.5), at(0.9), at(0.99), at(1),
      format_count(cut.count), format_count(dropped.count), format_count(skipped.count));
}

std::string Census::histogram() const {
  constexpr int64_t full_bar = 40;
  std::string text;
  for (int64_t least = lengths.quantile(0); least <= lengths.longest() && lengths.count() > 0;) {
    const int64_t most =
        std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least))), lengths.longest());
    const int64_t count = lengths.count_within(least, most);
    text += fmt::format("{:>9} to {:>7} tokens: {:>11}{}{}\n", format_count(least), format_count(most),
                        format_count(count), count > 0 ? " " : "",
                        std::string(ceil_div(full_bar * count, lengths.count()), '#'));
    least = most + 1;
  }
  return text;
}

}  // namespace hone
