// The blocks of queries and of keys in attention, and the matrices of a task that works on them.
//
// A query here is one head of one token. Those that read the same KV head are numbered token by token, which
// fills the lanes even in decoding, and makes the sum over a group's heads part of the product.
#if defined(HONE_CPU_ATTENTION_BLOCKS) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_CPU_ATTENTION_BLOCKS
#undef HONE_CPU_ATTENTION_BLOCKS
#else
#define HONE_CPU_ATTENTION_BLOCKS
#endif

#include <algorithm>
#include <utility>

#include "backend/cpu/product-inl.h"
#include "graph/ops/attention.h"
#include "graph/place.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

constexpr int64_t block = 64;

// The keys [low, high) that a token sees. Neither bound falls from one token to the next.
struct Sight {
  int low, high;
};

inline Sight sight_of(const Attention& op, int64_t token) {
  const Place& place = *row_of<Place>(op.places, token);
  const int own = place.begin + place.position;
  const int first = op.form.chunk > 0 ? own - place.position % op.form.chunk : place.begin;
  return {op.form.window > 0 ? std::max(first, own - op.form.window + 1) : first,
          op.form.causal ? own + 1 : place.end};
}

// Blocks end at multiples of their size, wherever a run of them starts, so that a sum over them has the same
// bits whichever task makes it.
inline int64_t end_of_block(int64_t first) { return first / block * block + block; }

inline int64_t group_of(const Attention& op) { return op.form.heads / op.form.kv_heads; }

// A head's number in one of the HeadTerms.
inline float term_of(const Tensor& terms, int64_t head) { return hn::GetLane(Row(terms, 0)[{head, 1}]); }

// Up to a block of queries, from `first` and short of `end`. Those past `count` see nothing.
struct Queries {
  int64_t count, heads;
  bool has_slopes;
  std::array<int32_t, block> token{}, head{}, begin{}, own{}, low{}, high{};
  std::array<random::Key, block> stream{};
  std::array<float, block> slope{};

  Queries(const Attention& op, int64_t kv_head, int64_t first, int64_t end)
      : count(std::min(end_of_block(first), end) - first), heads(op.form.heads), has_slopes(op.terms.slopes) {
    const int64_t group = group_of(op);
    for (int64_t i = 0; i < count; ++i) {
      token[i] = static_cast<int32_t>((first + i) / group);
      head[i] = static_cast<int32_t>(kv_head * group + (first + i) % group);
      const Place& place = *row_of<Place>(op.places, token[i]);
      const Sight sight = sight_of(op, token[i]);
      begin[i] = place.begin;
      own[i] = place.begin + place.position;
      low[i] = sight.low;
      high[i] = sight.high;
      if (has_slopes) slope[i] = term_of(op.terms.slopes, head[i]);
      if (!op.key) continue;
      const random::Key step = *row_of<random::Key>(op.key, 0);
      stream[i] = random::draw(random::token_key(step, op.form.site, place.example, place.position), head[i]);
    }
  }

  [[nodiscard]] Row row(const Tensor& tensor, int64_t i, int64_t width) const {
    return {tensor, token[i], head[i] * width};
  }

  // Its number in an f32 [heads, tokens].
  [[nodiscard]] float& number(const Tensor& tensor, int64_t i) const {
    return row_of<float>(tensor, head[i])[token[i]];
  }
};

struct Keys {
  int64_t kv_head, first, count, heads;

  Keys(const Attention& op, int64_t head, int64_t from, int64_t end)
      : kv_head(head),
        first(from),
        count(std::min(end_of_block(from), end) - from),
        heads(op.form.kv_heads) {}

  [[nodiscard]] Row row(const Tensor& tensor, int64_t i, int64_t width) const {
    return {tensor, first + i, kv_head * width};
  }
};

// A vector of pairs of a query and a key.
struct Pairs {
  Ints key, begin, own, low, high;
  Words stream;
  Floats slope;
  bool has_slopes;

  [[nodiscard]] HWY_INLINE Floats biased(Floats score) const {
    return has_slopes ? hn::MulAdd(slope, hn::ConvertTo(floats, key - own), score) : score;
  }
  [[nodiscard]] HWY_INLINE Floats if_seen(Floats x, Floats hidden) const {
    return hn::IfThenElse(hn::RebindMask(floats, hn::AndNot(key < low, key < high)), x, hidden);
  }
  [[nodiscard]] HWY_INLINE Words random_bits() const { return draw(stream, hn::BitCast(words, key - begin)); }
};

// The queries from `i` on, with one key.
HWY_INLINE Pairs across_queries(const Queries& queries, int64_t i, int64_t key) {
  return {hn::Set(ints, static_cast<int32_t>(key)), hn::LoadU(ints, &queries.begin[i]),
          hn::LoadU(ints, &queries.own[i]),         hn::LoadU(ints, &queries.low[i]),
          hn::LoadU(ints, &queries.high[i]),        hn::LoadU(words, &queries.stream[i]),
          hn::LoadU(floats, &queries.slope[i]),     queries.has_slopes};
}

// One query, with the keys from `key` on.
HWY_INLINE Pairs across_keys(const Queries& queries, int64_t i, int64_t key) {
  return {hn::Iota(ints, static_cast<int32_t>(key)),
          hn::Set(ints, queries.begin[i]),
          hn::Set(ints, queries.own[i]),
          hn::Set(ints, queries.low[i]),
          hn::Set(ints, queries.high[i]),
          splat_word(queries.stream[i]),
          splat(queries.slope[i]),
          queries.has_slopes};
}

// One head of the members that a task keeps, as [width, block].
struct Kept {
  float* data;
  int64_t width;
};

// The matrices of one task, in its thread's scratch memory. A passing one is [block, width], and one of
// scores is [passing block, kept block].
class Task {
 public:
  Task(const Attention& op, int64_t kept_count)
      : stride_(round_up(op.width(), lanes)), kept_count_(kept_count) {
    thread_local Scratch scratch;
    next_ = scratch.take(most_matrices * matrix_size());
  }

  float* matrix() { return std::exchange(next_, next_ + matrix_size()); }

  Kept zeroed(int64_t width) {
    const Kept kept{matrix(), width};
    std::fill_n(kept.data, stride_ * block, 0.0F);
    return kept;
  }

  template <typename Members>
  Kept keep(const Members& members, const Tensor& tensor) {
    const Kept kept{matrix(), tensor.cols / members.heads};
    widen_transposed([&](int64_t i) { return members.row(tensor, i, kept.width); }, members.count, kept.width,
                     kept.data, block);
    return kept;
  }

  template <typename Members>
  void load(float* passing, const Members& members, const Tensor& tensor) const {
    const int64_t width = tensor.cols / members.heads;
    widen([&](int64_t i) { return members.row(tensor, i, width); }, members.count, width, passing, stride_);
  }

  // Writes a kept matrix out, by way of a passing one that is free by now.
  template <typename Members>
  void store(const Tensor& tensor, const Members& members, Kept kept, float* passing) const {
    transpose(kept.data, block, kept.width, members.count, passing, stride_);
    for (int64_t i = 0; i < members.count; ++i)
      copy_columns(members.row(tensor, i, kept.width), Row(passing + i * stride_), 0, kept.width);
  }

  // scores = scale * passing kept
  void score(float* scores, const float* passing, int64_t count, Kept kept, float scale) const {
    multiply({{passing, stride_, 1},
              kept.data,
              block,
              scores,
              block,
              count,
              kept.width,
              kept_count_,
              scale,
              false});
  }

  // kept += scale * passing^T scores
  void collect(Kept kept, const float* passing, int64_t count, const float* scores, float scale) const {
    multiply({{passing, 1, stride_},
              scores,
              block,
              kept.data,
              block,
              kept.width,
              count,
              kept_count_,
              scale,
              true});
  }

  // sums += scale * scores rows, where `rows` are the kept members laid out as passing ones
  void hand_on(const Tensor& sums, const float* scores, const float* rows, float scale) const {
    multiply({{scores, block, 1},
              rows,
              stride_,
              row_of<float>(sums, 0),
              sums.stride,
              sums.rows,
              kept_count_,
              sums.cols,
              scale,
              true});
  }

 private:
  static constexpr int64_t most_matrices = 8;
  [[nodiscard]] int64_t matrix_size() const { return std::max(stride_, block) * block; }

  int64_t stride_, kept_count_;
  float* next_;
};

HWY_INLINE Floats get(const float* matrix, int64_t row, int64_t col) {
  return hn::LoadU(floats, matrix + row * block + col);
}
HWY_INLINE void put(float* matrix, int64_t row, int64_t col, Floats x) {
  hn::StoreU(x, floats, matrix + row * block + col);
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
