// The bags of one stack of tables. Each rank holds an equal run of its rows, sums what it has of every rank's
// bags, and sends those sums to their owners. The gradients go back the same way. No ids travel, since every
// rank knows all the samples of a step.
//
// A run of rows meets only some of the tables. All ranks leave room for as many as any has, so that their
// programs are the same.
#pragma once

#include "data/samples.h"
#include "models/recommender.h"
#include "train/network.h"

namespace hone {

class Lookup {
 public:
  // A step has `turns`, in each of which every rank takes `samples`. The arguments must outlive it.
  Lookup(Network& network, const Recommender& model, const TableStack& stack, int64_t samples, int64_t turns);

  // The ids that a rank sorts in a step, absent ones included.
  static int64_t uses_in_a_step(const Recommender& model, const TableStack& stack, Ranks ranks,
                                int64_t step_size);

  // This rank's bags, side by side.
  [[nodiscard]] Tensor add_forward(Graph& graph) const;
  // Where their gradient is to be put, and the ops that then keep it until the step's end.
  [[nodiscard]] Tensor gradient_in(Graph& graph) const;
  void add_backward(const Tensor& gradient) const;
  [[nodiscard]] RowStep step_in(Graph& graph) const;

  // For each turn of a step, also one that is past the last sample and does not run.
  void write_ids(const Samples& samples, int64_t turn);

 private:
  // The tables that a rank has rows of.
  struct Share {
    int64_t first = 0, count = 0, slots = 0;
  };
  static std::vector<Share> shares_of(const Recommender& model, const TableStack& stack, int ranks);

  // Where the ids of one of this rank's tables are in a sample, and what turns one into a row that it holds.
  struct Reading {
    int64_t first_slot, slots, shift;
  };

  [[nodiscard]] std::string state(std::string_view what) const;
  [[nodiscard]] Bags bags_in(Graph& graph, int64_t turns) const;
  [[nodiscard]] Tensor kept_gradients(Graph& graph) const;
  [[nodiscard]] int64_t in_a_turn() const { return samples_ * ranks_.count; }

  Network& network_;
  const TableStack& stack_;
  Ranks ranks_;
  int64_t samples_, turns_;
  std::vector<Share> shares_;  // by rank
  int64_t most_tables_, most_slots_;
  std::vector<Reading> readings_;
  std::vector<int32_t> bounds_, ids_;
};

}  // namespace hone
