// The unit has eight registers, each a square of 16 by 16 words. A word is one f32 sum, or two bf16 that are
// neighbours in the depth. Four squares of sums and two of each factor make a product of 32 by 32 by 32.
#include "backend/cpu/amx.h"

#include "backend/cpu/onednn.h"
#include "backend/cpu/tile.h"
#include "base/error.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/amx.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/product-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t side = 2 * lanes;
constexpr int64_t square_words = lanes * lanes;
constexpr int64_t line_bytes = 64;

// A block of b this deep stays in the second-level cache, and a strip of a in the first.
constexpr int64_t deepest_block = 640;

// GCC's intrinsics do not tell it which memory they touch.
template <int Square>
HWY_INLINE void load(const float* from, int64_t stride = lanes) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Square) : "memory");
}
template <int Square>
HWY_INLINE void load_past_cache(const float* from) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(lanes), "i"(Square) : "memory");
}
template <int Square>
HWY_INLINE void store(float* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(Square) : "memory");
}
template <int Square>
HWY_INLINE void clear() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Square));
}
template <int Sums, int A, int B>
HWY_INLINE void multiply_add() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
}

// Gives the registers their shape. Once they are released, a switch of threads need not save them.
class Registers {
 public:
  Registers() {
    std::array<uint8_t, 64> shapes{1};
    for (int i = 0; i < 8; ++i) {
      shapes[16 + 2 * i] = line_bytes;
      shapes[48 + i] = lanes;
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;
  ~Registers() { asm volatile("tilerelease"); }
};

// How a factor lies, and whether the unit wants it the other way round: a with the depth along its rows, and
// b with the depth down its columns.
struct Layout {
  bool depth_is_down, turns;
};

// Two squares from `side` rows and columns of a factor, with zeros past its edges.
template <bool DepthIsDown>
HWY_INLINE void pack_squares(const Tensor& factor, int64_t row, int64_t col, bool turns, float* out) {
  const auto* const corner = row_of<const uint16_t>(factor, row) + col;
  const int64_t rows = factor.rows - row, stride = factor.stride;
  const __mmask32 inside = ~uint32_t{0} >> std::max<int64_t>(col + side - factor.cols, 0);
  for (int64_t i = side; i < std::min(2 * side, rows); ++i) __builtin_prefetch(corner + i * stride, 0, 2);
  for (int64_t half = 0; half < 2; ++half) {
    const auto line = [&](int64_t i) {
      return i < rows ? _mm512_maskz_loadu_epi16(inside, corner + i * stride) : _mm512_setzero_si512();
    };
    const Words pairs = hn::Iota(words, half * lanes) * splat_word(0x10001) + splat_word(side << 16);
    std::array<Floats, lanes> square;
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; ++i) {
      square[i] = hn::BitCast(
          floats, Words{DepthIsDown ? _mm512_permutex2var_epi16(line(2 * i), pairs.raw, line(2 * i + 1))
                                    : line(half * lanes + i)});
    }
    if (turns) transpose_square(square);
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; ++i) hn::Store(square[i], floats, out + half * square_words + i * lanes);
  }
}

// Lays a factor out in strips of `side` rows of a or columns of b, each in the order of the depth.
const float* pack(const Tensor& factor, Layout layout, Scratch& scratch) {
  const int64_t down = ceil_div(factor.rows, side), across = ceil_div(factor.cols, side);
  float* const packed = scratch.take(down * across * 2 * square_words);
  for (int64_t i = 0; i < down; ++i) {
    for (int64_t j = 0; j < across; ++j) {
      if (layout.depth_is_down) {
        pack_squares<true>(factor, i * side, j * side, layout.turns,
                           packed + (j * down + i) * 2 * square_words);
      } else {
        pack_squares<false>(factor, i * side, j * side, layout.turns,
                            packed + (i * across + j) * 2 * square_words);
      }
    }
  }
  return packed;
}

// Fetches a matrix in equal shares over some steps.
class Fetch {
 public:
  Fetch(const Tensor& matrix, int64_t steps)
      : lines_(matrix),
        pace_(ceil_div(matrix.rows * ceil_div(matrix.cols * size_of(matrix.dtype), line_bytes), steps)) {}

  HWY_INLINE void step() {
    for (int64_t i = 0; i < pace_; ++i) lines_.advance();
  }

 private:
  Lookahead lines_;
  int64_t pace_;
};

// One strip of a by all of b. Meanwhile it fetches the next strip, and the rows that the sums will go to.
void multiply_strip(const float* a, const float* b, int64_t steps, const Tensor& sums, bool resumes,
                    const Tensor& next, const Tensor& out) {
  const int64_t stride = sums.stride, all_steps = steps * ceil_div(sums.cols, side);
  Fetch next_lines(next, all_steps), out_lines(out, all_steps);
  for (int64_t col = 0; col < sums.cols; col += side) {
    float *const upper = row_of<float>(sums, 0) + col, *const lower = upper + lanes * stride;
    resumes ? load<0>(upper, stride) : clear<0>();
    resumes ? load<1>(upper + lanes, stride) : clear<1>();
    resumes ? load<2>(lower, stride) : clear<2>();
    resumes ? load<3>(lower + lanes, stride) : clear<3>();
    for (int64_t k = 0; k < steps; ++k, b += 2 * square_words) {
      load<4>(a + 2 * k * square_words);
      load_past_cache<6>(b);
      multiply_add<0, 4, 6>();
      load_past_cache<7>(b + square_words);
      multiply_add<1, 4, 7>();
      load<5>(a + (2 * k + 1) * square_words);
      multiply_add<2, 5, 6>();
      multiply_add<3, 5, 7>();
      next_lines.step();
      out_lines.step();
    }
    store<0>(upper, stride);
    store<1>(upper + lanes, stride);
    store<2>(lower, stride);
    store<3>(lower + lanes, stride);
  }
}

void run_on_amx(const Matmul& tile) {
  thread_local Scratch a_scratch, b_scratch, sums_scratch;
  const Registers registers;
  const int64_t rows = tile.out.rows, cols = tile.out.cols, stride = round_up(cols, side) + lanes;
  const int64_t depth = tile.depth(), step = depth_block(tile, deepest_block);
  float* const all_sums = sums_scratch.take(round_up(rows, side) * stride);
  for (int64_t k = 0; k < depth; k += step) {
    const Matmul block = depth_range(tile, k, std::min(step, depth - k));
    const auto strip_at = [&](int64_t row) { return row_range(block, row, std::min(side, rows - row)); };
    const bool is_last = k + step >= depth;
    const float* const b = pack(block.b, {!tile.form.transpose_b, tile.form.transpose_b}, b_scratch);
    for (int64_t row = 0; row < rows; row += side) {
      const Matmul strip = strip_at(row);
      // With one block no sum outlives its strip, and so all strips use the same memory.
      const Tensor sums =
          matrix_at(all_sums + (step < depth ? row * stride : 0), DType::f32, strip.out.rows, cols, stride);
      multiply_strip(pack(strip.a, {tile.form.transpose_a, tile.form.transpose_a}, a_scratch), b,
                     ceil_div(block.depth(), side), sums, k > 0,
                     row + side < rows ? strip_at(row + side).a : Tensor{}, is_last ? strip.out : Tensor{});
      if (is_last) finish_tile(strip, sums);
    }
  }
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace hone::cpu {

#if HWY_TARGETS & HWY_AVX3
bool has_amx() { return (hwy::SupportedTargets() & HWY_AVX3) != 0 && OneDnn::has_amx(); }
void multiply_on_amx(const Matmul& tile) { N_AVX3::run_on_amx(tile); }
#else
bool has_amx() { return false; }
void multiply_on_amx(const Matmul& /*tile*/) { fail("this CPU has no AMX"); }
#endif

}  // namespace hone::cpu
#endif
