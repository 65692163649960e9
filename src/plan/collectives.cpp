#include <algorithm>
#include <map>

#include "base/random.h"
#include "plan/savings.h"

namespace hone {
namespace {

using Slot = StateLayout::Slot;

// The ops of a segment that use a row, and the buffer in which they now find it.
struct RowVisit {
  const Slot* row;
  Tensor whole;
  int64_t first, last;
};

// A place between ops. Those past either end of a segment stand for that end.
struct Gap {
  size_t segment;
  int64_t at;

  [[nodiscard]] Gap moved(int64_t ops) const { return {segment, at + ops}; }
};

class CollectivePass {
 public:
  CollectivePass(Graph& graph, const StateLayout& state, const Summing& summing)
      : graph_(graph), state_(state), summing_(summing), additions_(graph.segments.size()) {
    for (const Buffer& buffer : graph.buffers) slots_.push_back(state.find(buffer.name));
  }

  // No collective may lie in a repeated segment, since the ranks repeat it as their own targets need.
  void run() {
    std::map<const Slot*, std::pair<Tensor, Gap>> finished;
    std::vector<const Slot*> order;
    for (size_t s = 0; s < graph_.segments.size(); ++s) {
      const bool repeats = graph_.segments[s].repeats;
      for (const auto& [row, whole, first, last] : redirect(graph_.segments[s].ops)) {
        const Gap before = repeats ? end_of(s - 1) : Gap{s, first};
        const Gap after = repeats ? Gap{s + 1, 0} : Gap{s, last + 1};
        if (row->kind != Kind::gradients) {
          gather(*row, whole, before);
        } else if (row->is_divided) {
          add(before, Fill{whole, 0});
          add_to_own_part(*row, whole, after);
        } else if (finished.insert_or_assign(row, std::pair(whole, after)).second) {
          order.push_back(row);
        }
      }
    }
    for (const Slot* row : order) sum_in_place(*row, finished[row].first, finished[row].second);
    for (size_t s = 0; s < additions_.size(); ++s) merge(graph_.segments[s].ops, additions_[s]);
  }

 private:
  using Additions = std::multimap<int64_t, Op>;

  [[nodiscard]] Gap end_of(size_t segment) const {
    return {segment, std::ssize(graph_.segments.at(segment).ops)};
  }
  [[nodiscard]] int64_t layer_at(Gap gap) const {
    return end_of(gap.segment).at / std::max(graph_.blocks, 1);
  }

  void add(Gap gap, const Op& op) {
    additions_[gap.segment].emplace(std::clamp<int64_t>(gap.at, 0, end_of(gap.segment).at), op);
  }

  void add_collective(Collective op, Gap start, Gap end) {
    op.ticket = -++tickets_;  // apart from those that the graph has already
    add(start, op);
    add(end, AwaitCollective{op});
  }

  Tensor row_of(const Slot& row, DType type) {
    if (row.kind != Kind::gradients) type = DType::u8;
    const int64_t size = row.bytes / size_of(type);
    return row.is_divided ? graph_.temporary(type, 1, size) : graph_.state(row.row, type, 1, size);
  }

  Tensor own_part(const Slot& row, DType type) {
    return graph_.state(StateLayout::own_part_of(row.row), type, 1, row.held.size() / size_of(type));
  }

  // In the order of their first uses.
  std::vector<RowVisit> redirect(std::vector<Op>& ops) {
    std::vector<RowVisit> visits;
    std::map<const Slot*, size_t> known;
    for (int64_t i = 0; i < std::ssize(ops); ++i) {
      for (const auto& [tensor, access] : operands_of(ops[i])) {
        const Slot* slot = slots_[tensor->buffer];
        if (slot == nullptr || (!slot->is_divided && (slot->kind != Kind::gradients || !summing_.is_due)))
          continue;
        const Slot* row = &state_.at(slot->row);
        const auto [entry, is_new] = known.try_emplace(row, visits.size());
        if (is_new) visits.push_back({row, row_of(*row, tensor->dtype), i, i});
        RowVisit& visit = visits[entry->second];
        visit.last = i;
        tensor->buffer = visit.whole.buffer;
        tensor->offset += slot->offset_in_row / size_of(tensor->dtype);
      }
    }
    return visits;
  }

  void gather(const Slot& row, const Tensor& whole, Gap needed) {
    add_collective({Collective::Kind::gather, whole, own_part(row, DType::u8)},
                   needed.moved(-layer_at(needed)), needed);
  }

  void add_to_own_part(const Slot& row, const Tensor& whole, Gap done) {
    const Gap later = done.moved(layer_at(done));
    add_collective({Collective::Kind::sum_of_part, whole}, done, later);
    const Tensor total = own_part(row, whole.dtype);
    const Tensor share = whole.col_range(state_.ranks().part_of(whole.cols).begin, total.cols);
    if (summing_.rounding_key && whole.dtype == DType::bf16) {
      const random::Key site = random::draw(random::key_of(row.row), static_cast<random::Key>(done.at));
      add(later, Accumulate{share, summing_.rounding_key, total, site});
    } else {
      add(later, Add{total, share, total});
    }
  }

  // A row from the host must not stay on the device for long.
  void sum_in_place(const Slot& row, const Tensor& whole, Gap done) {
    add_collective({Collective::Kind::sum, whole}, done,
                   row.home == Home::device ? end_of(done.segment) : done.moved(layer_at(done)));
  }

  static void merge(std::vector<Op>& ops, const Additions& additions) {
    std::vector<Op> merged;
    merged.reserve(ops.size() + additions.size());
    auto next = ops.begin();
    for (const auto& [at, op] : additions) {
      merged.insert(merged.end(), next, ops.begin() + at);
      next = ops.begin() + at;
      merged.push_back(op);
    }
    merged.insert(merged.end(), next, ops.end());
    ops = std::move(merged);
  }

  Graph& graph_;
  const StateLayout& state_;
  const Summing& summing_;
  std::vector<const Slot*> slots_;  // by buffer
  std::vector<Additions> additions_;
  int tickets_ = 0;
};

}  // namespace

void add_collectives(Graph& graph, const StateLayout& state, const Summing& summing) {
  if (state.ranks().are_many()) CollectivePass(graph, state, summing).run();
}

}  // namespace hone
