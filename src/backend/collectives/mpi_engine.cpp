#include "backend/collectives/mpi_engine.h"

#include <algorithm>

#include "backend/collectives/mpi_world.h"

namespace hone {
namespace {

using Bytes = std::span<std::byte>;

float widened(float value) { return value; }
float widened(uint16_t bits) { return from_bf16(bits); }

// `out` may be one of the terms.
template <typename Element>
void add_up(Bytes out, std::span<const Bytes> terms) {
  constexpr size_t block = 2048;
  std::array<float, block> totals{};
  const size_t size = out.size() / sizeof(Element);
  for (size_t first = 0; first < size; first += block) {
    const size_t count = std::min(block, size - first);
    std::fill_n(totals.begin(), count, 0.0F);
    for (const Bytes term : terms) {
      const Element* values = reinterpret_cast<const Element*>(term.data()) + first;
      for (size_t i = 0; i < count; ++i) totals[i] += widened(values[i]);
    }
    Element* results = reinterpret_cast<Element*>(out.data()) + first;
    for (size_t i = 0; i < count; ++i) {
      if constexpr (std::is_same_v<Element, float>) {
        results[i] = totals[i];
      } else {
        results[i] = to_bf16(totals[i]);
      }
    }
  }
}

class MpiEngine final : public CollectiveEngine {
 public:
  explicit MpiEngine(Team& team)
      : ranks_(team.ranks()),
        piece_bytes_(round_up((4 << 20) / ranks_.count, 16 << 10)),
        scratch_(piece_bytes_ * ranks_.count),
        world_(team) {}

  [[nodiscard]] std::string name() const override { return world_.name(); }

  void run(const Collective& op) override {
    using enum Collective::Kind;
    if (op.part) {
      const Bytes own =
          op.kind == gather ? Bytes(op.part.data, op.part.bytes()) : part_of(op.part, ranks_.own);
      std::ranges::copy(own, part_of(op.whole, ranks_.own).begin());
    }
    const int64_t longest = ceil_div(op.whole.size(), ranks_.count) * size_of(op.whole.dtype);
    try {
      for (int64_t offset = 0; offset < longest; offset += piece_bytes_) {
        if (op.kind == sum || op.kind == sum_of_part) sum_piece(op.whole, offset);
        if (op.kind == sum || op.kind == gather) gather_piece(op.whole, offset);
        if (op.kind == all_to_all) swap_pieces(op, offset);
      }
    } catch (const RunError&) {
      let_team_speak_first();
      throw;
    }
  }

  void interrupt() override { world_.interrupt(); }
  void leave() override { world_.leave(); }

 private:
  // Those of a `sum` may differ by an element, and may be empty.
  [[nodiscard]] Bytes part_of(const Tensor& whole, int rank) const {
    const auto start = [&](int64_t of) {
      return whole.data + whole.size() * of / ranks_.count * size_of(whole.dtype);
    };
    return {start(rank), start(rank + 1)};
  }

  [[nodiscard]] Bytes piece_of(const Tensor& whole, int rank, int64_t offset) const {
    const Bytes rest = part_of(whole, rank).subspan(offset);
    return rest.first(std::min<size_t>(rest.size(), piece_bytes_));
  }

  // Each rank starts with its neighbour, so that they do not all turn to the same one.
  void exchange(const auto& incoming, const auto& outgoing) {
    for (int step = 1; step < ranks_.count; ++step) {
      const int from = (ranks_.own + ranks_.count - step) % ranks_.count;
      const int to = (ranks_.own + step) % ranks_.count;
      world_.receive(from, incoming(from));
      world_.send(to, outgoing(to));
    }
    world_.wait();
  }

  void sum_piece(const Tensor& whole, int64_t offset) {
    const Bytes own = piece_of(whole, ranks_.own, offset);
    std::vector<Bytes> terms(ranks_.count, own);
    exchange([&](int from) { return terms[from] = Bytes(scratch_).subspan(from * piece_bytes_, own.size()); },
             [&](int to) { return piece_of(whole, to, offset); });
    (whole.dtype == DType::f32 ? add_up<float> : add_up<uint16_t>)(own, terms);
  }

  void gather_piece(const Tensor& whole, int64_t offset) {
    exchange([&](int from) { return piece_of(whole, from, offset); },
             [&](int /*to*/) { return piece_of(whole, ranks_.own, offset); });
  }

  void swap_pieces(const Collective& op, int64_t offset) {
    exchange([&](int from) { return piece_of(op.whole, from, offset); },
             [&](int to) { return piece_of(op.part, to, offset); });
  }

  Ranks ranks_;
  int64_t piece_bytes_;
  std::vector<std::byte> scratch_;  // a piece for each rank
  mpi::World world_;
};

}  // namespace

std::unique_ptr<CollectiveEngine> open_mpi_engine(Team& team) { return std::make_unique<MpiEngine>(team); }

}  // namespace hone
