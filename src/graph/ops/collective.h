// Ops that all ranks take part in, which go on beside the other ops.
#pragma once

#include "graph/tensor.h"

namespace hone {

// It starts when the ops before it are done, and has ended by its AwaitCollective, which is in the same
// segment. In between, no op may touch `whole` or change `part`. Every rank starts the same collectives in
// the same order, and ends with the same bits.
struct Collective {
  static constexpr const char* name = "collective";
  enum class Kind : uint8_t {
    sum,          // `whole` becomes the sum over the ranks
    sum_of_part,  // this rank's part of `whole` does, and the other parts are left undefined
    gather,       // `whole` becomes the ranks' parts, in their order
    all_to_all,   // piece i of `whole` becomes this rank's piece of rank i's `part`, which is as large
  };
  Kind kind = Kind::sum;
  Tensor whole;  // one dense row, of f32 or bf16 if it is summed; but for `sum`, an equal part for each rank
  Tensor part;   // of a gather: this rank's, unless it lies in its place in `whole` already
  int ticket = 0;  // its own among the segment's collectives

  Operands operands() { return {reads(part), writes_or_adds(whole, !part)}; }

  // What each rank sends, in a ring or directly.
  [[nodiscard]] int64_t sent_bytes(int64_t ranks) const {
    return (kind == Kind::sum ? 2 : 1) * whole.bytes() * (ranks - 1) / ranks;
  }
};

// It has the collective's operands, so that they live until here.
struct AwaitCollective {
  static constexpr const char* name = "await_collective";
  Collective collective;

  Operands operands() { return {reads(collective.part), updates(collective.whole)}; }
};

// Adds the op to the graph of `whole`, and returns the one that must follow it.
[[nodiscard]] AwaitCollective start_collective(Collective::Kind kind, const Tensor& whole,
                                               const Tensor& part = {});

void sum_over_ranks(const Tensor& whole);
// Both are dense, with an equal run of rows for each rank.
void all_to_all(const Tensor& received, const Tensor& sent);

}  // namespace hone
