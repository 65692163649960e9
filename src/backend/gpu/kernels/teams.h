// For kernels in which a team of threads takes each group of a row's elements, and passes over it several
// times.
#pragma once

#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

// A thread's part in one group.
template <typename T, int n, int held_pieces = norm_held_pieces>
class Share {
 public:
  // A team past the last group has no pieces, but still keeps the block company at its barriers.
  HONE_DEVICE Share(const NormShape& shape, int group)
      : first_(thread_index() % shape.team_threads * n),
        step_(shape.team_threads * n),
        end_(group < shape.groups ? shape.width : 0),
        row_(shape.row_groups == 1 ? group : group / shape.row_groups),
        offset_((group - row_ * shape.row_groups) * shape.width) {}

  [[nodiscard]] HONE_DEVICE bool is_idle() const { return end_ == 0; }
  [[nodiscard]] HONE_DEVICE bool leads_team() const { return first_ == 0 && !is_idle(); }

  [[nodiscard]] HONE_DEVICE T* at(View view, int col) const { return view.at<T>(row_, offset_) + col; }

  // An operand, whose first pieces are in registers. An absent one is zeros.
  struct Held {
    View view;
    Piece<T, n> pieces[held_pieces];

    // Between passes. The compiler would otherwise keep the elements widened, in twice the registers.
    HONE_DEVICE void stay_packed() {
#pragma unroll
      for (Piece<T, n>& piece : pieces) {
#pragma unroll
        for (uint32_t& word : piece.words) word = opaque(word);
      }
    }
  };

  [[nodiscard]] HONE_DEVICE Held hold(View view) const {
    Held held{view, {}};
#pragma unroll
    for (int i = 0; i < held_pieces; ++i) {
      if (view && first_ + i * step_ < end_) held.pieces[i] = load_piece<n>(at(view, first_ + i * step_));
    }
    return held;
  }

  // Calls visit(col, a piece of each operand) for all of the thread's pieces. It may change those it is
  // given.
  template <typename Visit, typename... Operands>
  HONE_DEVICE void each(Visit visit, Operands&... operands) const {
#pragma unroll
    for (int i = 0; i < held_pieces; ++i) {
      if (first_ + i * step_ < end_) visit(first_ + i * step_, operands.pieces[i]...);
    }
#pragma unroll 1
    for (int col = first_ + held_pieces * step_; col < end_; col += step_) {
      [&](auto... pieces) {
        visit(col, pieces...);
      }(load_optional<T, n>(operands.view, row_, offset_ + col)...);
    }
  }

 private:
  int first_, step_, end_;
  int row_, offset_;
};

HONE_DEVICE int block_teams(const NormShape& shape) { return block_threads() / shape.team_threads; }
HONE_DEVICE int team_index(const NormShape& shape) { return thread_index() / shape.team_threads; }

}  // namespace hone::gpu::HONE_TARGET
