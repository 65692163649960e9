// Prepares what both backward passes of attention look up: a note on each query, and who sees each key.
// The gradient of the sinks follows from the notes alone.
#include "backend/gpu/kernels/attention_sweep.h"

namespace hone::gpu::HONE_TARGET {

// How many queries there are before the first for which `is_past` holds. It holds for all later ones. A
// search is a long chain of loads, so it starts with a guess.
template <typename IsPast>
HONE_DEVICE int queries_before(const AttentionParameters& p, int guess, IsPast is_past) {
  guess = min(guess, p.q.rows);
  const bool is_early = guess < p.q.rows && !is_past(keys_seen_by(p, guess));
  const bool is_late = guess > 0 && is_past(keys_seen_by(p, guess - 1));
  if (!is_early && !is_late) return guess;
  int count = 0;
  for (int stride = 1 << (31 - __builtin_clz(p.q.rows)); stride > 0; stride /= 2) {
    if (count + stride <= p.q.rows && !is_past(keys_seen_by(p, count + stride - 1))) count += stride;
  }
  return count;
}

// Right if the keys are the queries' own tokens.
HONE_DEVICE int likely_end_of_viewers(const AttentionParameters& p, int key) {
  const Place place = place_of(p, key);
  int count = place.end - key;
  if (p.window > 0) count = min(count, p.window);
  if (p.chunks.unit > 0)
    count = min<int>(count, p.chunks.unit - (place.position - p.chunks.last_up_to(place.position)));
  return key + count;
}

// This thread's share of the dot product of two heads.
template <typename T>
HONE_DEVICE float share_of_dot(const T* a, const T* b, int width, bool aligned) {
  const int first = thread_index() % threads_of_note;
  if (!aligned) {
    float sum = 0;
    for (int col = first; col < width; col += threads_of_note) sum += load(a + col) * load(b + col);
    return sum;
  }
  Quad sums = {};
#pragma unroll
  for (int start = 0; start < wide_head; start += 4 * threads_of_note) {
    const int col = start + 4 * first;
    if (col < width) sums += load_quad(a + col) * load_quad(b + col);
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}

template <typename T>
HONE_DEVICE void write_notes(const AttentionBackwardParameters& backward) {
  const AttentionParameters& p = backward.forward;
  const int key_blocks = (p.k.rows + note_block_threads - 1) / note_block_threads;
  if (block_x() < key_blocks) {
    const int key = block_x() * note_block_threads + thread_index();
    if (key >= p.k.rows) return;
    backward.viewers[key] = {
        queries_before(p, key, [&](Span seen) { return seen.end > key; }),
        queries_before(p, likely_end_of_viewers(p, key), [&](Span seen) { return seen.first > key; })};
    return;
  }

  const int index =
      (block_x() - key_blocks) * (note_block_threads / threads_of_note) + thread_index() / threads_of_note;
  const int query = index / p.heads;
  const int head = index % p.heads;
  const bool exists = query < p.q.rows;
  const float share = exists ? share_of_dot(p.out.view.at<T>(query, head * p.value_width),
                                            backward.d_out.view.at<T>(query, head * p.value_width),
                                            p.value_width, p.out.aligned && backward.d_out.aligned)
                             : 0;
  const float dot = wave_reduce(share, Sum{}, threads_of_note);
  if (!exists || thread_index() % threads_of_note != 0) return;
  const Place place = place_of(p, query);
  backward.notes[head * p.q.rows + query] = {*p.log_sums.at<float>(head, query) * log2_e, dot,
                                             p.key ? dropout_stream(p, place, head) : 0,
                                             place.begin + place.position};
}

// A sink has no value, so the gradient of its weight is 0, and only the mean's term is left.
template <typename T>
HONE_DEVICE void differentiate_sink(const SinkGradientParameters& p) {
  const int head = block_x();
  const float sink = sink_of<T>(p.sinks, head);
  float sum = 0;
#pragma unroll 4
  for (int query = thread_index(); query < p.queries; query += note_block_threads) {
    const QueryNote& note = p.notes[head * p.queries + query];
    sum -= fast_exp2(sink - note.log_sum) * note.mean_d_weight;
  }
  sum = block_reduce(sum, Sum{}, shared<float[note_block_threads / wave_width]>());
  if (thread_index() == 0) write_element<T>(p.d_sinks, 0, head, sum);
}

HONE_KERNEL(sink_gradient_f32, SinkGradientParameters, note_block_threads, 1) {
  differentiate_sink<float>(p);
}
HONE_KERNEL(sink_gradient_bf16, SinkGradientParameters, note_block_threads, 1) {
  differentiate_sink<Bf16>(p);
}

HONE_KERNEL(attention_notes_f32, AttentionBackwardParameters, note_block_threads, 1) {
  write_notes<float>(p);
}
HONE_KERNEL(attention_notes_bf16, AttentionBackwardParameters, note_block_threads, 1) {
  write_notes<Bf16>(p);
}

}  // namespace hone::gpu::HONE_TARGET
