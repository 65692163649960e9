// Attention in blocks of queries and of keys, in fp32. A task keeps one block with its members across the
// lanes of vectors, and the blocks of the other kind go by as rows. So the softmax needs no sums across
// lanes, only the kept block is transposed, and every result has one writer.
//
// A query here is one head of one token. Those that read the same KV head are numbered token by token, which
// fills the lanes even in decoding, and makes the sum over a group's heads part of the product.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/threads.h"
#include "graph/place.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t block = 64;

// The keys [low, high) that a token sees. Neither bound falls from one token to the next.
struct Sight {
  int low, high;
};

Sight sight_of(const Attention& op, int64_t token) {
  const Place& place = *row_of<Place>(op.places, token);
  const int own = place.begin + place.position;
  return {op.form.window > 0 ? std::max(place.begin, own - op.form.window + 1) : place.begin,
          op.form.causal ? own + 1 : place.end};
}

// Blocks end at multiples of their size, wherever a run of them starts, so that a sum over them has the same
// bits whichever task makes it.
int64_t end_of_block(int64_t first) { return first / block * block + block; }

int64_t group_of(const Attention& op) { return op.form.heads / op.form.kv_heads; }

// Up to a block of queries, from `first` and short of `end`. Those past `count` see nothing.
struct Queries {
  int64_t count, width;
  std::array<int32_t, block> token{}, head{}, begin{}, low{}, high{};
  std::array<random::Key, block> stream{};

  Queries(const Attention& op, int64_t kv_head, int64_t first, int64_t end)
      : count(std::min(end_of_block(first), end) - first), width(op.width()) {
    const int64_t group = group_of(op);
    for (int64_t i = 0; i < count; ++i) {
      token[i] = static_cast<int32_t>((first + i) / group);
      head[i] = static_cast<int32_t>(kv_head * group + (first + i) % group);
      const Place& place = *row_of<Place>(op.places, token[i]);
      const Sight sight = sight_of(op, token[i]);
      begin[i] = place.begin;
      low[i] = sight.low;
      high[i] = sight.high;
      if (!op.key) continue;
      const random::Key step = *row_of<random::Key>(op.key, 0);
      stream[i] = random::draw(random::token_key(step, op.form.site, place.example, place.position), head[i]);
    }
  }

  [[nodiscard]] Row row(const Tensor& tensor, int64_t i) const { return {tensor, token[i], head[i] * width}; }

  // Its number in an f32 [heads, tokens].
  [[nodiscard]] float& number(const Tensor& tensor, int64_t i) const {
    return row_of<float>(tensor, head[i])[token[i]];
  }
};

struct Keys {
  int64_t kv_head, first, count, width;

  Keys(const Attention& op, int64_t head, int64_t from, int64_t end)
      : kv_head(head), first(from), count(std::min(end_of_block(from), end) - from), width(op.width()) {}

  [[nodiscard]] Row row(const Tensor& tensor, int64_t i) const {
    return {tensor, first + i, kv_head * width};
  }
};

// A vector of pairs of a query and a key.
struct Pairs {
  Ints key, begin, low, high;
  Words stream;

  [[nodiscard]] HWY_INLINE Floats if_seen(Floats x, Floats hidden) const {
    return hn::IfThenElse(hn::RebindMask(floats, hn::AndNot(key < low, key < high)), x, hidden);
  }
  [[nodiscard]] HWY_INLINE Words random_bits() const { return draw(stream, hn::BitCast(words, key - begin)); }
};

// The queries from `i` on, with one key.
HWY_INLINE Pairs across_queries(const Queries& queries, int64_t i, int64_t key) {
  return {hn::Set(ints, static_cast<int32_t>(key)), hn::LoadU(ints, &queries.begin[i]),
          hn::LoadU(ints, &queries.low[i]), hn::LoadU(ints, &queries.high[i]),
          hn::LoadU(words, &queries.stream[i])};
}

// One query, with the keys from `key` on.
HWY_INLINE Pairs across_keys(const Queries& queries, int64_t i, int64_t key) {
  return {hn::Iota(ints, static_cast<int32_t>(key)), hn::Set(ints, queries.begin[i]),
          hn::Set(ints, queries.low[i]), hn::Set(ints, queries.high[i]), splat_word(queries.stream[i])};
}

// The matrices of one task, in its thread's scratch memory. A kept one is [width, block], a passing one is
// [block, width], and one of scores is [passing block, kept block].
class Task {
 public:
  Task(const Attention& op, int64_t kept_count)
      : width_(op.width()), stride_(round_up(width_, lanes)), kept_count_(kept_count) {
    thread_local Scratch scratch;
    next_ = scratch.take(most_matrices * matrix_size());
  }

  float* matrix() { return std::exchange(next_, next_ + matrix_size()); }

  float* zeroed() {
    float* const kept = matrix();
    std::fill_n(kept, stride_ * block, 0.0F);
    return kept;
  }

  template <typename Members>
  float* keep(const Members& members, const Tensor& tensor) {
    float* const kept = matrix();
    widen_transposed([&](int64_t i) { return members.row(tensor, i); }, members.count, width_, kept, block);
    return kept;
  }

  template <typename Members>
  void load(float* passing, const Members& members, const Tensor& tensor) const {
    widen([&](int64_t i) { return members.row(tensor, i); }, members.count, width_, passing, stride_);
  }

  // Writes a kept matrix out, by way of a passing one that is free by now.
  template <typename Members>
  void store(const Tensor& tensor, const Members& members, const float* kept, float* passing) const {
    transpose(kept, block, width_, members.count, passing, stride_);
    for (int64_t i = 0; i < members.count; ++i)
      copy_columns(members.row(tensor, i), Row(passing + i * stride_), 0, width_);
  }

  // scores = scale * passing kept
  void score(float* scores, const float* passing, int64_t count, const float* kept, float scale) const {
    multiply({{passing, stride_, 1}, kept, block, scores, block, count, width_, kept_count_, scale, false});
  }

  // kept += scale * passing^T scores
  void collect(float* kept, const float* passing, int64_t count, const float* scores, float scale) const {
    multiply({{passing, 1, stride_}, scores, block, kept, block, width_, count, kept_count_, scale, true});
  }

  // sums += scale * scores rows, where `rows` are the kept members laid out as passing ones
  void hand_on(float* sums, int64_t count, const float* scores, const float* rows, float scale) const {
    multiply({{scores, block, 1}, rows, stride_, sums, stride_, count, kept_count_, width_, scale, true});
  }

 private:
  static constexpr int64_t most_matrices = 8;
  [[nodiscard]] int64_t matrix_size() const { return std::max(stride_, block) * block; }

  int64_t width_, stride_, kept_count_;
  float* next_;
};

HWY_INLINE Floats get(const float* matrix, int64_t row, int64_t col) {
  return hn::LoadU(floats, matrix + row * block + col);
}
HWY_INLINE void put(float* matrix, int64_t row, int64_t col, Floats x) {
  hn::StoreU(x, floats, matrix + row * block + col);
}

// For each query, the highest score so far, and the sum of exp(score - highest).
class RunningSoftmax {
 public:
  RunningSoftmax() { highest_.fill(std::numeric_limits<float>::lowest()); }

  // Turns the scores into weights, and brings what `out` has collected so far to their scale.
  void take(const Attention& op, const Queries& queries, const Keys& keys, float* scores, float* out) {
    const Drop drop(op.form.dropout);
    const bool drops = bool(op.key);
    const Floats hidden = splat(-std::numeric_limits<float>::infinity());
    for (int64_t i = 0; i < queries.count; i += lanes) {
      const Floats before = get(highest_.data(), 0, i);
      Floats highest = before;
      for (int64_t j = 0; j < keys.count; ++j) {
        const Floats score = across_queries(queries, i, keys.first + j).if_seen(get(scores, j, i), hidden);
        put(scores, j, i, score);
        highest = hn::Max(highest, score);
      }
      Floats sum = zeros();
      for (int64_t j = 0; j < keys.count; ++j) {
        const Floats weight = exp(get(scores, j, i) - highest);
        sum += weight;
        put(scores, j, i,
            drops ? drop(weight, across_queries(queries, i, keys.first + j).random_bits()) : weight);
      }
      const Floats shrink = exp(before - highest);
      put(highest_.data(), 0, i, highest);
      put(sums_.data(), 0, i, hn::MulAdd(get(sums_.data(), 0, i), shrink, sum));
      rescale(out, queries, i, shrink);
    }
  }

  void finish(const Attention& op, const Queries& queries, float* out) const {
    for (int64_t i = 0; i < queries.count; i += lanes)
      rescale(out, queries, i, splat(1) / get(sums_.data(), 0, i));
    for (int64_t i = 0; i < queries.count; ++i)
      queries.number(op.log_sums, i) = highest_[i] + std::log(sums_[i]);
  }

 private:
  HWY_INLINE static void rescale(float* out, const Queries& queries, int64_t i, Floats factor) {
    for (int64_t channel = 0; channel < queries.width; ++channel)
      put(out, channel, i, get(out, channel, i) * factor);
  }

  std::array<float, block> highest_, sums_{};
};

// Calls body(keys) for the blocks of keys that some of the queries see.
template <typename Body>
void for_seen_keys(const Attention& op, int64_t kv_head, const Queries& queries, const Body& body) {
  const int64_t end = queries.high[queries.count - 1];
  for (int64_t first = queries.low[0]; first < end; first = end_of_block(first))
    body(Keys(op, kv_head, first, end));
}

// Calls body(kv_head, first) for each block of `count` members under each KV head, in parallel.
void for_each_task(const Attention& op, int64_t count, const std::function<void(int64_t, int64_t)>& body) {
  const int64_t blocks = ceil_div(count, block);
  spread(op.form.kv_heads * blocks, 1,
         [&](int64_t task, int64_t) { body(task / blocks, task % blocks * block); });
}

void attend(const Attention& op, int64_t kv_head, const Queries& queries) {
  Task task(op, queries.count);
  const float* const q = task.keep(queries, op.q);
  float* const out = task.zeroed();
  float* const passing = task.matrix();
  float* const scores = task.matrix();
  RunningSoftmax softmax;
  for_seen_keys(op, kv_head, queries, [&](const Keys& keys) {
    task.load(passing, keys, op.k);
    task.score(scores, passing, keys.count, q, op.form.scale);
    softmax.take(op, queries, keys, scores, out);
    task.load(passing, keys, op.v);
    task.collect(out, passing, keys.count, scores, 1);
  });
  softmax.finish(op, queries, out);
  task.store(op.out, queries, out, passing);
}

void run_attention(const Attention& op) {
  const int64_t count = op.q.rows * group_of(op);
  for_each_task(op, count, [&](int64_t kv_head, int64_t first) {
    attend(op, kv_head, Queries(op, kv_head, first, count));
  });
}

// Turns a vector of scores into the weights that met v, and the gradient of those into that of the scores.
// `mean` is the weights' mean gradient, which is the dot product of `out` and its gradient.
HWY_INLINE void differentiate(const Drop* drop, const Pairs& pairs, Floats log_sum, Floats mean,
                              float* scores, float* gradients) {
  const Floats weight = pairs.if_seen(exp(hn::LoadU(floats, scores) - log_sum), zeros());
  const Floats factor = drop != nullptr ? (*drop)(splat(1), pairs.random_bits()) : splat(1);
  hn::StoreU(weight * factor, floats, scores);
  // That of a hidden pair may have overflowed, and so its weight of 0 would not cancel it.
  const Floats gradient = pairs.if_seen(hn::LoadU(floats, gradients), zeros());
  hn::StoreU(weight * hn::MulSub(gradient, factor, mean), floats, gradients);
}

// The workspace, as f32 [heads, tokens].
Tensor means_of(const AttentionBackward& op) {
  const Tensor& shape = op.forward.log_sums;
  return matrix_at(op.workspace.data, DType::f32, shape.rows, shape.cols, shape.cols);
}

// Some tokens, and the keys that no others see. As a rule it is one row of the batch.
struct Island {
  int64_t first_token, end_token, first_key, end_key;

  [[nodiscard]] int64_t keys() const { return end_key - first_key; }
  [[nodiscard]] int64_t pairs() const { return (end_token - first_token) * keys(); }
};

// The gradient of an island's k or v under one KV head, in f32.
class KeySums {
 public:
  KeySums(Scratch& scratch, const Island& island, int64_t width)
      : island_(island),
        width_(width),
        stride_(round_up(width, lanes)),
        sums_(scratch.take(island.keys() * stride_)) {
    std::fill_n(sums_, island.keys() * stride_, 0.0F);
  }

  [[nodiscard]] float* at(int64_t key) const { return sums_ + (key - island_.first_key) * stride_; }

  void store(const Tensor& tensor, int64_t kv_head) const {
    for (int64_t key = island_.first_key; key < island_.end_key; ++key)
      copy_columns(Row(tensor, key, kv_head * width_), Row(at(key)), 0, width_);
  }

 private:
  Island island_;
  int64_t width_, stride_;
  float* sums_;
};

struct KeyGradients {
  KeySums d_k, d_v;
};

// Also leaves the queries' means in the workspace, and adds their share to `sums` if there are any.
void differentiate_queries(const AttentionBackward& op, int64_t kv_head, const Queries& queries,
                           const KeyGradients* sums = nullptr) {
  const Attention& forward = op.forward;
  std::array<float, block> log_sums{}, means{};
  for (int64_t i = 0; i < queries.count; ++i) {
    log_sums[i] = queries.number(forward.log_sums, i);
    means[i] = queries.number(means_of(op), i) =
        dot(queries.row(forward.out, i), queries.row(op.d_out, i), queries.width);
  }
  Task task(forward, queries.count);
  const float *const q = task.keep(queries, forward.q), *const d_out = task.keep(queries, op.d_out);
  float *const d_q = task.zeroed(), *const passing = task.matrix();
  float *const scores = task.matrix(), *const gradients = task.matrix();
  float *const q_rows = task.matrix(), *const d_out_rows = task.matrix();
  if (sums != nullptr) {
    task.load(q_rows, queries, forward.q);
    task.load(d_out_rows, queries, op.d_out);
  }
  const Drop drop(forward.form.dropout);
  for_seen_keys(forward, kv_head, queries, [&](const Keys& keys) {
    task.load(passing, keys, forward.v);
    task.score(gradients, passing, keys.count, d_out, 1);
    task.load(passing, keys, forward.k);
    task.score(scores, passing, keys.count, q, forward.form.scale);
    for (int64_t j = 0; j < keys.count; ++j) {
      for (int64_t i = 0; i < queries.count; i += lanes) {
        differentiate(forward.key ? &drop : nullptr, across_queries(queries, i, keys.first + j),
                      get(log_sums.data(), 0, i), get(means.data(), 0, i), scores + j * block + i,
                      gradients + j * block + i);
      }
    }
    task.collect(d_q, passing, keys.count, gradients, forward.form.scale);
    if (sums == nullptr) return;
    task.hand_on(sums->d_v.at(keys.first), keys.count, scores, d_out_rows, 1);
    task.hand_on(sums->d_k.at(keys.first), keys.count, gradients, q_rows, forward.form.scale);
  });
  task.store(op.d_q, queries, d_q, passing);
}

// The number of the first query whose sight no longer satisfies `before`.
template <typename Before>
int64_t first_query_past(const Attention& op, const Before& before) {
  int64_t low = 0;
  for (int64_t high = op.q.rows; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (before(sight_of(op, middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low * group_of(op);
}

void differentiate_keys(const AttentionBackward& op, const Keys& keys) {
  const Attention& forward = op.forward;
  Task task(forward, keys.count);
  const float *const k = task.keep(keys, forward.k), *const v = task.keep(keys, forward.v);
  float *const d_k = task.zeroed(), *const d_v = task.zeroed();
  float *const q = task.matrix(), *const d_out = task.matrix();
  float *const scores = task.matrix(), *const gradients = task.matrix();
  const Drop drop(forward.form.dropout);
  const Tensor means = means_of(op);
  const int64_t begin = first_query_past(forward, [&](Sight sight) { return sight.high <= keys.first; });
  const int64_t end =
      first_query_past(forward, [&](Sight sight) { return sight.low < keys.first + keys.count; });
  for (int64_t first = begin; first < end; first = end_of_block(first)) {
    const Queries queries(forward, keys.kv_head, first, end);
    task.load(q, queries, forward.q);
    task.load(d_out, queries, op.d_out);
    task.score(scores, q, queries.count, k, forward.form.scale);
    task.score(gradients, d_out, queries.count, v, 1);
    for (int64_t i = 0; i < queries.count; ++i) {
      const Floats log_sum = splat(queries.number(forward.log_sums, i)),
                   mean = splat(queries.number(means, i));
      for (int64_t j = 0; j < keys.count; j += lanes) {
        differentiate(forward.key ? &drop : nullptr, across_keys(queries, i, keys.first + j), log_sum, mean,
                      scores + i * block + j, gradients + i * block + j);
      }
    }
    task.collect(d_v, d_out, queries.count, scores, 1);
    task.collect(d_k, q, queries.count, gradients, forward.form.scale);
  }
  task.store(op.d_k, keys, d_k, q);
  task.store(op.d_v, keys, d_v, q);
}

void differentiate_island(const AttentionBackward& op, int64_t kv_head, const Island& island) {
  const Attention& forward = op.forward;
  thread_local Scratch d_k, d_v;
  const KeyGradients sums{{d_k, island, forward.width()}, {d_v, island, forward.width()}};
  const int64_t end = island.end_token * group_of(forward);
  for (int64_t first = island.first_token * group_of(forward); first < end; first = end_of_block(first))
    differentiate_queries(op, kv_head, Queries(forward, kv_head, first, end), &sums);
  sums.d_k.store(op.d_k, kv_head);
  sums.d_v.store(op.d_v, kv_head);
}

// They cover all the tokens and all the keys.
std::vector<Island> islands_of(const Attention& op) {
  std::vector<Island> islands{{0, op.q.rows, 0, op.k.rows}};
  for (int64_t token = 1; token < op.q.rows; ++token) {
    const int64_t key = sight_of(op, token).low;
    if (key < sight_of(op, token - 1).high) continue;
    islands.back().end_token = token;
    islands.back().end_key = key;
    islands.push_back({token, op.q.rows, key, op.k.rows});
  }
  return islands;
}

// Whether their sums fit a thread's scratch memory, and the wait for the last costs less than two products.
bool are_small(const Attention& op, const std::vector<Island>& islands) {
  constexpr int64_t most_sums = 1 << 18;
  int64_t all = 0, largest = 1;
  for (const Island& island : islands) {
    if (island.keys() * round_up(op.width(), lanes) > most_sums) return false;
    all += op.form.kv_heads * island.pairs();
    largest = std::max(largest, island.pairs());
  }
  const int64_t share = ceil_div(all, thread_count());
  return 5 * std::min(all, round_up(share, largest)) <= 7 * share;
}

// No thread adds to what another does. A task that has a whole island needs five products. Otherwise two
// passes each compute the weights, which makes seven, but one long row keeps all threads busy. The bits are
// the same.
void run_attention_backward(const AttentionBackward& op) {
  const Attention& forward = op.forward;
  if (const std::vector<Island> islands = islands_of(forward); are_small(forward, islands)) {
    const int64_t heads = forward.form.kv_heads;
    return spread(heads * std::ssize(islands), 1, [&](int64_t task, int64_t) {
      differentiate_island(op, task % heads, islands[task / heads]);
    });
  }
  const int64_t count = forward.q.rows * group_of(forward);
  for_each_task(forward, count, [&](int64_t kv_head, int64_t first) {
    differentiate_queries(op, kv_head, Queries(forward, kv_head, first, count));
  });
  for_each_task(forward, forward.k.rows, [&](int64_t kv_head, int64_t first) {
    differentiate_keys(op, Keys(forward, kv_head, first, forward.k.rows));
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Attention, run_attention)
HONE_DISPATCH(AttentionBackward, run_attention_backward)
}  // namespace hone::cpu
#endif
