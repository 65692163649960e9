#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/reference/ops.h"
#include "base/threads.h"

namespace hone::reference {
namespace {

// One key that a query sees.
struct Seen {
  int64_t key;
  double score;
  double dropout;  // the factor on its weight
};

Tensor head_of(const Tensor& tensor, int64_t head, int64_t width) {
  return tensor.col_range(head * width, width);
}

double dot(const Tensor& a, int64_t i, const Tensor& b, int64_t j) {
  double sum = 0;
  for (int64_t c = 0; c < a.cols; ++c) sum += get(a, i, c) * get(b, j, c);
  return sum;
}

std::vector<Seen> keys_seen(const Attention& op, int64_t query, int head) {
  const AttentionForm& form = op.form;
  const Tensor q = head_of(op.q, head, op.width());
  const Tensor k = head_of(op.k, head / (form.heads / form.kv_heads), op.width());
  const Place place = place_at(op.places, query);
  const random::Key stream =
      op.key ? random::draw(random::token_key(key_in(op.key), form.site, place.example, place.position), head)
             : 0;
  std::vector<Seen> seen;
  for (int j = 0; j < place.end - place.begin; ++j) {
    if ((form.causal && j > place.position) || (form.window > 0 && j <= place.position - form.window))
      continue;
    if (form.chunk > 0 && j / form.chunk < place.position / form.chunk) continue;
    const bool kept = random::draw(stream, j) >= random::drop_threshold(form.dropout);
    const int64_t key = place.begin + j;
    seen.push_back({key,
                    form.scale * dot(q, query, k, key) - get(op.terms.slopes, 0, head) * (place.position - j),
                    kept ? 1 / (1.0 - form.dropout) : 0});
  }
  return seen;
}

void attend_head(const Attention& op, int head) {
  const Tensor v = head_of(op.v, head / (op.form.heads / op.form.kv_heads), op.value_width());
  const Tensor out = head_of(op.out, head, op.value_width());
  const double sink = op.terms.sinks ? get(op.terms.sinks, 0, head) : -HUGE_VAL;
  for (int64_t query = 0; query < op.q.rows; ++query) {
    const std::vector<Seen> seen = keys_seen(op, query, head);
    const double most = std::max(std::ranges::max(seen, {}, &Seen::score).score, sink);
    double sum = std::exp(sink - most);
    std::vector<double> result(out.cols);
    for (const auto& [key, score, dropout] : seen) {
      const double weight = std::exp(score - most);
      sum += weight;
      for (int64_t c = 0; c < out.cols; ++c) result[c] += weight * dropout * get(v, key, c);
    }
    for (int64_t c = 0; c < out.cols; ++c) set(out, query, c, result[c] / sum);
    set(op.log_sums, head, query, most + std::log(sum));
  }
}

void differentiate_kv_head(const AttentionBackward& op, int kv_head) {
  const Attention& forward = op.forward;
  const int64_t width = forward.width();
  const int group = forward.form.heads / forward.form.kv_heads;
  const Tensor k = head_of(forward.k, kv_head, width);
  const Tensor v = head_of(forward.v, kv_head, forward.value_width());
  std::vector<double> d_k(k.size());
  std::vector<double> d_v(v.size());
  for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    const Tensor q = head_of(forward.q, head, width);
    const Tensor d_out = head_of(op.d_out, head, v.cols);
    double d_sink = get(op.d_sinks, 0, head);
    for (int64_t query = 0; query < q.rows; ++query) {
      const double mean_d_weight = dot(d_out, query, head_of(forward.out, head, v.cols), query);
      d_sink -=
          std::exp(get(forward.terms.sinks, 0, head) - get(forward.log_sums, head, query)) * mean_d_weight;
      std::vector<double> d_q(width);
      for (const auto& [key, score, dropout] : keys_seen(forward, query, head)) {
        const double weight = std::exp(score - get(forward.log_sums, head, query));
        const double d_product =
            forward.form.scale * weight * (dropout * dot(d_out, query, v, key) - mean_d_weight);
        for (int64_t c = 0; c < width; ++c) {
          d_q[c] += d_product * get(k, key, c);
          d_k[key * width + c] += d_product * get(q, query, c);
        }
        for (int64_t c = 0; c < v.cols; ++c) d_v[key * v.cols + c] += weight * dropout * get(d_out, query, c);
      }
      for (int64_t c = 0; c < width; ++c) set(op.d_q, query, head * width + c, d_q[c]);
    }
    set(op.d_sinks, 0, head, d_sink);
  }
  for_each_element(
      k, [&](int64_t key, int64_t c) { set(op.d_k, key, kv_head * width + c, d_k[key * width + c]); });
  for_each_element(
      v, [&](int64_t key, int64_t c) { set(op.d_v, key, kv_head * v.cols + c, d_v[key * v.cols + c]); });
}

// Calls body(whole, part) for each run of channels that a head of k or of v has from `both` or `shared`.
template <typename Body>
void for_each_latent_run(const SplitLatent& op, const Body& body) {
  const int64_t values = op.v.cols / op.heads, own = op.both.cols / op.heads - values;
  for (int head = 0; head < op.heads; ++head) {
    const Tensor both = head_of(op.both, head, own + values), k = head_of(op.k, head, own + op.shared.cols);
    body(both.col_range(0, own), k.col_range(0, own));
    body(both.col_range(own, values), head_of(op.v, head, values));
    body(op.shared, k.col_range(own, op.shared.cols));
  }
}

}  // namespace

void run(const Attention& op) {
  parallel_for(op.form.heads, 1, [&](int64_t head, int64_t) { attend_head(op, static_cast<int>(head)); });
}

void run(const AttentionBackward& op) {
  parallel_for(op.forward.form.kv_heads, 1,
               [&](int64_t kv_head, int64_t) { differentiate_kv_head(op, static_cast<int>(kv_head)); });
}

void run(const SplitLatent& op) {
  for_each_latent_run(op, [](const Tensor& whole, const Tensor& part) { run(Copy{whole, part}); });
}

// The shared channels are then summed over the heads, with one rounding.
void run(const SplitLatentBackward& op) {
  for_each_latent_run({op.d_both, op.d_shared, op.d_k, op.d_v, op.heads},
                      [](const Tensor& whole, const Tensor& part) { run(Copy{part, whole}); });
  for_each_element(op.d_shared, [&](int64_t token, int64_t c) {
    double sum = 0;
    for (int head = 1; head <= op.heads; ++head)
      sum += get(op.d_k, token, op.d_k.cols / op.heads * head - op.d_shared.cols + c);
    set(op.d_shared, token, c, sum);
  });
}

}  // namespace hone::reference
