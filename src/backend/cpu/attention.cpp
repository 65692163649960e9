// Attention in blocks of queries and of keys, in fp32. A task keeps one block with its members across the
// lanes of vectors, and the blocks of the other kind go by as rows. So the softmax needs no sums across
// lanes, only the kept block is transposed, and every result has one writer.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/attention_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// For each query, the highest score so far, and the sum of exp(score - highest).
class RunningSoftmax {
 public:
  // It starts with the sinks. Where there are none, the first score shrinks their weight to 0.
  RunningSoftmax(const Attention& op, const Queries& queries) {
    highest_.fill(std::numeric_limits<float>::lowest());
    sums_.fill(1);
    for (int64_t i = 0; op.terms.sinks && i < queries.count; ++i)
      highest_[i] = std::max(highest_[i], term_of(op.terms.sinks, queries.head[i]));
  }

  // Turns the scores into weights, and brings what `out` has collected so far to their scale.
  void take(const Attention& op, const Queries& queries, const Keys& keys, float* scores, Kept out) {
    const Drop drop(op.form.dropout);
    const bool drops = bool(op.key);
    const Floats hidden = splat(-std::numeric_limits<float>::infinity());
    for (int64_t i = 0; i < queries.count; i += lanes) {
      const Floats before = get(highest_.data(), 0, i);
      Floats highest = before;
      for (int64_t j = 0; j < keys.count; ++j) {
        const Pairs pairs = across_queries(queries, i, keys.first + j);
        const Floats score = pairs.if_seen(pairs.biased(get(scores, j, i)), hidden);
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
      rescale(out, i, shrink);
    }
  }

  void finish(const Attention& op, const Queries& queries, Kept out) const {
    for (int64_t i = 0; i < queries.count; i += lanes) rescale(out, i, splat(1) / get(sums_.data(), 0, i));
    for (int64_t i = 0; i < queries.count; ++i)
      queries.number(op.log_sums, i) = highest_[i] + std::log(sums_[i]);
  }

 private:
  HWY_INLINE static void rescale(Kept out, int64_t i, Floats factor) {
    for (int64_t channel = 0; channel < out.width; ++channel)
      put(out.data, channel, i, get(out.data, channel, i) * factor);
  }

  std::array<float, block> highest_, sums_;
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
  const Kept q = task.keep(queries, op.q), out = task.zeroed(op.value_width());
  float* const passing = task.matrix();
  float* const scores = task.matrix();
  RunningSoftmax softmax(op, queries);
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
  const Floats weight = pairs.if_seen(exp(pairs.biased(hn::LoadU(floats, scores)) - log_sum), zeros());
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

  [[nodiscard]] Tensor of(const Keys& keys) const {
    return matrix_at(at(keys.first), DType::f32, keys.count, width_, stride_);
  }

  void store(const Tensor& tensor, int64_t kv_head) const {
    for (int64_t key = island_.first_key; key < island_.end_key; ++key)
      copy_columns(Row(tensor, key, kv_head * width_), Row(at(key)), 0, width_);
  }

 private:
  [[nodiscard]] float* at(int64_t key) const { return sums_ + (key - island_.first_key) * stride_; }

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
  const int64_t width = forward.value_width();
  std::array<float, block> log_sums{}, means{};
  for (int64_t i = 0; i < queries.count; ++i) {
    log_sums[i] = queries.number(forward.log_sums, i);
    means[i] = queries.number(means_of(op), i) =
        dot(queries.row(forward.out, i, width), queries.row(op.d_out, i, width), width);
  }
  Task task(forward, queries.count);
  const Kept q = task.keep(queries, forward.q), d_out = task.keep(queries, op.d_out),
             d_q = task.zeroed(q.width);
  float *const passing = task.matrix(), *const scores = task.matrix(), *const gradients = task.matrix();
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
    task.hand_on(sums->d_v.of(keys), scores, d_out_rows, 1);
    task.hand_on(sums->d_k.of(keys), gradients, q_rows, forward.form.scale);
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
  const Kept k = task.keep(keys, forward.k), v = task.keep(keys, forward.v);
  const Kept d_k = task.zeroed(k.width), d_v = task.zeroed(v.width);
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
  const KeyGradients sums{{d_k, island, forward.width()}, {d_v, island, forward.value_width()}};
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
void differentiate_scores(const AttentionBackward& op) {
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

// A sink has no value, so the gradient of its weight is 0, and only the mean's term is left.
void differentiate_sink(const AttentionBackward& op, int64_t head) {
  const Floats sink = splat(term_of(op.forward.terms.sinks, head));
  const Row log_sums(op.forward.log_sums, head), means(means_of(op), head), d_sinks(op.d_sinks, 0);
  Floats sum = zeros();
  for_each_vector(0, op.forward.q.rows,
                  [&](Columns at) { sum = hn::MulAdd(exp(sink - log_sums[at]), means[at], sum); });
  d_sinks.set({head, 1}, d_sinks[{head, 1}] - splat(sum_of(sum)));
}

void run_attention_backward(const AttentionBackward& op) {
  differentiate_scores(op);
  if (op.d_sinks)
    spread(op.forward.form.heads, 1, [&](int64_t head, int64_t) { differentiate_sink(op, head); });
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
