#include "train/recommenders/lookup.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/threads.h"

namespace hone {

std::vector<Lookup::Share> Lookup::shares_of(const Recommender& model, const TableStack& stack, int ranks) {
  const int64_t each = ceil_div(stack.rows(), ranks);
  std::vector<Share> shares(ranks);
  int64_t first_row = 0;
  for (int64_t i = 0; i < std::ssize(stack.tables); first_row += stack.tables[i++].rows) {
    for (int64_t rank = first_row / each; rank * each < first_row + stack.tables[i].rows; ++rank) {
      Share& share = shares[rank];
      share = {i - share.count, share.count + 1, share.slots + model.bag_sizes[stack.tables[i].feature]};
    }
  }
  return shares;
}

int64_t Lookup::uses_in_a_step(const Recommender& model, const TableStack& stack, Ranks ranks,
                               int64_t step_size) {
  return step_size * std::ranges::max(shares_of(model, stack, ranks.count), {}, &Share::slots).slots;
}

Lookup::Lookup(Network& network, const Recommender& model, const TableStack& stack, int64_t samples,
               int64_t turns)
    : network_(network),
      stack_(stack),
      ranks_(network.parameters.sharding().ranks),
      samples_(samples),
      turns_(turns),
      shares_(shares_of(model, stack, ranks_.count)),
      most_tables_(std::ranges::max(shares_, {}, &Share::count).count),
      most_slots_(std::ranges::max(shares_, {}, &Share::slots).slots),
      bounds_{0} {
  const Share& own = shares_[ranks_.own];
  int64_t shift = -ceil_div(stack.rows(), ranks_.count) * ranks_.own;
  for (int64_t i = 0; i < own.first + own.count; shift += stack.tables[i++].rows) {
    if (i < own.first) continue;
    const auto size = model.bag_sizes.begin() + stack.tables[i].feature;
    readings_.push_back({std::accumulate(model.bag_sizes.begin(), size, int64_t{0}), *size, shift});
    bounds_.push_back(static_cast<int32_t>(bounds_.back() + *size));
  }
  bounds_.resize(most_tables_ + 1, int32_t{bounds_.back()});
}

std::string Lookup::state(std::string_view what) const {
  return fmt::format("{} of {}", what, stack_.name());
}

Bags Lookup::bags_in(Graph& graph, int64_t turns) const {
  return {
      graph.state(state(turns > 1 ? "a step's ids" : "ids"), DType::i32, turns * in_a_turn(), most_slots_),
      graph.state(state("bounds"), DType::i32, most_tables_ + 1, 1)};
}

Tensor Lookup::kept_gradients(Graph& graph) const {
  return graph.state(state("the bags' gradients"), network_.form.storage.working, turns_ * in_a_turn(),
                     most_tables_ * stack_.width);
}

Tensor Lookup::add_forward(Graph& graph) const {
  const Tensor sums = sum_bags(network_.parameters.rows_in(graph, stack_.name()).table, bags_in(graph, 1),
                               network_.form.storage.working);
  if (!ranks_.are_many()) return sums;
  const Tensor received = graph.temporary_like(sums);
  all_to_all(received, sums);
  const Tensor bags = graph.temporary(sums.dtype, samples_, std::ssize(stack_.tables) * stack_.width);
  fill(bags, 0);
  for (int rank = 0; rank < ranks_.count && shares_[rank].count > 0; ++rank) {
    const Tensor part =
        bags.col_range(shares_[rank].first * stack_.width, shares_[rank].count * stack_.width);
    add_into(part, part, received.row_range(rank * samples_, samples_).col_range(0, part.cols));
  }
  return bags;
}

Tensor Lookup::gradient_in(Graph& graph) const {
  if (!ranks_.are_many() && turns_ == 1) return kept_gradients(graph);
  return graph.temporary(network_.form.storage.working, samples_, std::ssize(stack_.tables) * stack_.width);
}

void Lookup::add_backward(const Tensor& gradient) const {
  Graph& graph = *gradient.graph;
  Tensor of_turn = gradient;
  if (ranks_.are_many()) {
    const Tensor sent = graph.temporary(gradient.dtype, in_a_turn(), most_tables_ * stack_.width);
    for (int rank = 0; rank < ranks_.count && shares_[rank].count > 0; ++rank) {
      const Tensor part =
          gradient.col_range(shares_[rank].first * stack_.width, shares_[rank].count * stack_.width);
      copy_into(sent.row_range(rank * samples_, samples_).col_range(0, part.cols), part);
    }
    of_turn = turns_ == 1 ? kept_gradients(graph) : graph.temporary_like(sent);
    all_to_all(of_turn, sent);
  }
  if (turns_ > 1)
    scatter(kept_gradients(graph), graph.state(state("places in the step"), DType::i32, in_a_turn(), 1),
            of_turn, Scatter::Mode::assign);
}

RowStep Lookup::step_in(Graph& graph) const {
  RowStep op = network_.parameters.rows_in(graph, stack_.name());
  op.gradients = row_gradients(bags_in(graph, turns_), kept_gradients(graph), op.table.rows);
  return op;
}

void Lookup::write_ids(const Samples& samples, int64_t turn) {
  Engine& engine = network_.engine;
  if (ids_.empty()) engine.write(state("bounds"), bounds_);
  ids_.resize(in_a_turn() * most_slots_);
  const int64_t first = turn * in_a_turn(), held = ceil_div(stack_.rows(), ranks_.count);
  parallel_for(in_a_turn(), ceil_div(1 << 15, most_slots_), [&](int64_t begin, int64_t end) {
    std::fill(ids_.begin() + begin * most_slots_, ids_.begin() + end * most_slots_, -1);
    for (int64_t i = begin; i < std::min(end, samples.size() - first); ++i) {
      int32_t* row = &ids_[i * most_slots_];
      for (const auto [first_slot, slots, shift] : readings_) {
        for (const int32_t id : std::span(&samples.ids[(first + i) * samples.slots + first_slot], slots))
          *row++ = id >= 0 && id + shift >= 0 && id + shift < held ? static_cast<int32_t>(id + shift) : -1;
      }
    }
  });
  engine.write(state("ids"), ids_);
  if (turns_ == 1) return;
  const std::span<const std::byte> bytes = std::as_bytes(std::span(ids_));
  engine.write_bytes(state("a step's ids"), bytes, turn * std::ssize(bytes));
  std::vector<int32_t> places(in_a_turn());
  std::iota(places.begin(), places.end(), static_cast<int32_t>(first));
  engine.write(state("places in the step"), places);
}

}  // namespace hone
