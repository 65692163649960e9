#include <algorithm>
#include <deque>
#include <map>

#include "base/error.h"
#include "plan/savings.h"

namespace hone {
namespace {

// A fetch must be done by op `at` of its segment; a store may start once the ops before `at` are done.
struct Move {
  size_t at;
  Transfer transfer;

  [[nodiscard]] int64_t bytes() const { return transfer.from.extent_bytes(); }
};

struct Moves {
  std::vector<Move> fetches, stores;
};

// The ops of a segment that use a buffer, and the buffer that they use in its place.
struct Visit {
  size_t first = 0;
  size_t last = 0;
  int stand_in = -1;
  bool changes = false;
};

// Gives a stand-in to each buffer that is `wanted` by an operand.
template <typename Wanted>
std::map<int, Visit> redirect(Graph& graph, std::vector<Op>& ops, const Wanted& wanted) {
  std::map<int, Visit> visits;
  for (size_t i = 0; i < ops.size(); ++i) {
    for (const auto& [tensor, access] : operands_of(ops[i])) {
      if (!wanted(ops[i], tensor)) continue;
      Visit& visit = visits[tensor->buffer];
      if (visit.stand_in < 0) visit = {.first = i, .stand_in = graph.twin_of(tensor->buffer)};
      visit.last = i;
      visit.changes |= changes(access);
      tensor->buffer = visit.stand_in;
    }
  }
  return visits;
}

Move move_of(Graph& graph, size_t at, int from, int to, Transfer::Route route) {
  return {at, {graph.whole(from), graph.whole(to), route}};
}

bool is_looked_up(const Op& op, const Tensor* tensor) {
  if (const auto* bags = std::get_if<SumBags>(&op)) return tensor == &bags->table;
  const auto* rows = std::get_if<Gather>(&op);
  return rows != nullptr && tensor == &rows->table;
}

// A repeated segment has its state fetched before the first repeat, and sent back after the last.
void move_state(Graph& graph, const std::vector<Home>& homes, std::vector<Moves>& moves) {
  const auto is_away = [&](const Op& op, const Tensor* tensor) {
    const Home home = homes[tensor->buffer];
    return home == Home::disk || (home == Home::host && !is_looked_up(op, tensor));
  };
  for (size_t s = 0; s < graph.segments.size(); ++s) {
    const size_t around = graph.segments[s].repeats ? 1 : 0;
    for (const auto& [buffer, visit] : redirect(graph, graph.segments[s].ops, is_away)) {
      using enum Transfer::Route;
      const size_t first = around == 0 ? visit.first : graph.segments.at(s - 1).ops.size();
      moves[s - around].fetches.push_back(
          move_of(graph, first, buffer, visit.stand_in, homes[buffer] == Home::disk ? from_disk : from_host));
      if (!visit.changes) continue;
      expect(homes[buffer] == Home::host, "state on disk to be frozen");
      moves.at(s + around)
          .stores.push_back(
              move_of(graph, around == 0 ? visit.last + 1 : 0, visit.stand_in, buffer, to_host));
    }
  }
}

void move_activations(Graph& graph, double share, std::vector<Moves>& moves) {
  std::map<int, size_t> last_uses;
  for (const int buffer : saved_activations(graph)) {
    if (is_in_share(graph.buffers[buffer].block, share, graph.blocks)) last_uses[buffer] = 0;
  }
  const std::vector<Op>& forward = graph.segments.front().ops;
  for (size_t i = 0; i < forward.size(); ++i) {
    for (const Use& use : uses_of(forward[i])) {
      if (last_uses.contains(use.tensor.buffer)) last_uses[use.tensor.buffer] = i;
    }
  }
  const auto is_offloaded = [&](const Op&, const Tensor* tensor) {
    return last_uses.contains(tensor->buffer);
  };
  for (const auto& [buffer, visit] : redirect(graph, graph.segments.back().ops, is_offloaded)) {
    using enum Transfer::Route;
    const int on_host = graph.twin_of(buffer, Home::host);
    moves.front().stores.push_back(move_of(graph, last_uses[buffer] + 1, buffer, on_host, to_host));
    moves.back().fetches.push_back(move_of(graph, visit.first, on_host, visit.stand_in, from_host));
  }
}

// Puts a segment's moves among its ops. A fetch starts as early as the lookahead allows, and a store is
// awaited as late.
class Weaver {
 public:
  Weaver(Moves moves, int64_t lookahead) : moves_(std::move(moves)), lookahead_(lookahead) {
    std::ranges::stable_sort(moves_.fetches, {}, &Move::at);
    std::ranges::stable_sort(moves_.stores, {}, &Move::at);
    result_.reserve(2 * (moves_.fetches.size() + moves_.stores.size()));
  }

  std::vector<Op> weave(const std::vector<Op>& ops) {
    result_.reserve(result_.capacity() + ops.size());
    for (size_t at = 0; at <= ops.size(); ++at) {
      while (stores_.started < moves_.stores.size() && moves_.stores[stores_.started].at == at)
        start(moves_.stores[stores_.started], stores_);
      while (stores_.bytes > lookahead_) await(stores_);
      start_fetches(at);
      while (!fetches_.flying.empty() && fetches_.flying.front().at == at) await(fetches_);
      start_fetches(at);
      if (at < ops.size()) result_.push_back(ops[at]);
    }
    while (!stores_.flying.empty()) await(stores_);
    return std::move(result_);
  }

 private:
  struct Lane {
    size_t started = 0;
    std::deque<Move> flying;
    int64_t bytes = 0;  // of those
  };

  void start(Move move, Lane& lane) {
    move.transfer.ticket = static_cast<int>(fetches_.started + stores_.started);
    result_.emplace_back(move.transfer);
    ++lane.started;
    lane.flying.push_back(move);
    lane.bytes += move.bytes();
  }

  void await(Lane& lane) {
    result_.emplace_back(Await{lane.flying.front().transfer});
    lane.bytes -= lane.flying.front().bytes();
    lane.flying.pop_front();
  }

  void start_fetches(size_t at) {
    while (fetches_.started < moves_.fetches.size()) {
      const Move& next = moves_.fetches[fetches_.started];
      if (next.at > at && fetches_.bytes + next.bytes() > lookahead_) return;
      const auto feeds = [&](const Move& store) {
        return store.transfer.to.buffer == next.transfer.from.buffer;
      };
      while (std::ranges::any_of(stores_.flying, feeds)) await(stores_);
      start(next, fetches_);
    }
  }

  Moves moves_;
  int64_t lookahead_;
  Lane fetches_, stores_;
  std::vector<Op> result_;
};

}  // namespace

void add_transfers(Graph& graph, const Savings& savings, const StateLayout& state) {
  std::vector<Moves> moves(graph.segments.size());
  if (savings.offloaded > 0 && graph.has_backward_segment())
    move_activations(graph, savings.offloaded, moves);
  std::vector<Home> homes;
  homes.reserve(graph.buffers.size());
  for (const Buffer& buffer : graph.buffers) homes.push_back(state.home_of(buffer.name));
  if (std::ranges::count(homes, Home::device) < std::ssize(homes)) move_state(graph, homes, moves);
  for (size_t s = 0; s < moves.size(); ++s) {
    if (moves[s].fetches.empty() && moves[s].stores.empty()) continue;
    graph.segments[s].ops = Weaver(std::move(moves[s]), savings.lookahead).weave(graph.segments[s].ops);
  }
}

}  // namespace hone
