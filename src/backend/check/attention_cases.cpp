#include <algorithm>
#include <numeric>

#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

// q, k and v are windows on one tensor, as they are in a model.
void add_packed(Checks& checks, const std::string& name, const std::vector<int>& lengths, int64_t width,
                AttentionForm form, float deviation = 1) {
  form.longest = std::ranges::max(lengths);
  checks.add(fmt::format("attention, {}, heads {} wide", name, width), [=](Case& c) {
    const int64_t q_width = form.heads * width;
    const int64_t kv_width = form.kv_heads * width;
    const Tensor x =
        c.activation(std::accumulate(lengths.begin(), lengths.end(), 0), q_width + 2 * kv_width, deviation);
    c.backward_from(attend(x.col_range(0, q_width), x.col_range(q_width, kv_width),
                           x.col_range(q_width + kv_width, kv_width), c.packed_places(lengths), form,
                           form.dropout > 0 ? c.key() : Tensor{}));
  });
}

// Two rows add a few tokens each to caches that are mostly unused. The products of what lies there overflow.
void add_caches(Case& c) {
  constexpr int64_t keys = 300;
  constexpr int64_t width = 16;
  const std::vector<Place> places{{20, 0, 0, 22}, {21, 0, 0, 22}, {3, 1, 200, 205}, {4, 1, 200, 205}};
  const auto cache = [&] {
    std::vector<float> numbers(keys * width, 3e38F);
    const random::Key stream = c.contents.size();
    for (const Place& place : places) {
      for (int i = place.begin * width; i < place.end * width; ++i)
        numbers[i] = random::uniform(random::draw(stream, i));
    }
    const Tensor tensor = c.values(c.dtype, keys, width, numbers);
    c.gradients[tensor.buffer] = c.normal(keys, width);
    return tensor;
  };
  const Tensor q = c.activation(std::ssize(places), width);
  const Tensor k = cache();
  const Tensor v = cache();
  c.backward_from(attend(q, k, v, c.places(places), {.scale = 0.25F, .longest = 22}));
}

}  // namespace

void add_attention_checks(Checks& checks) {
  add_packed(checks, "packed rows", {5, 150, 1, 1, 42}, 64, {.heads = 3, .kv_heads = 1, .scale = 0.125F});
  add_packed(checks, "two groups", {70, 61}, 128, {.heads = 4, .kv_heads = 2, .scale = 0.09F});
  add_packed(checks, "a window", {170, 13}, 24, {.scale = 0.2F, .window = 37});
  add_packed(checks, "not causal", {75, 20}, 80, {.scale = 0.1F, .causal = false});
  add_packed(checks, "unscaled scores", {90}, 64, {.scale = 1});
  add_packed(checks, "dropout", {67, 30}, 12,
             {.heads = 2, .kv_heads = 2, .scale = 0.3F, .dropout = 0.2F, .site = 5});
  add_packed(checks, "dropout in uneven parts of a group", {30, 9}, 72,
             {.heads = 5, .kv_heads = 1, .scale = 0.1F, .window = 20, .dropout = 0.5F, .site = 1});
  add_packed(checks, "one long row", {290}, 64, {.scale = 0.125F});
  add_packed(checks, "many short rows", std::vector<int>(45, 7), 7,
             {.heads = 6, .kv_heads = 3, .scale = 0.4F});
  add_packed(checks, "a window that is not causal", {100, 40}, 32,
             {.scale = 0.2F, .causal = false, .window = 9});
  add_packed(checks, "huge scores", {80}, 16, {.scale = 1}, 2);
  add_packed(checks, "several tiles of rows", {270, 3, 40}, 72, {.heads = 2, .kv_heads = 1, .scale = 0.1F});
  if (checks.large) {
    add_packed(checks, "many long rows", {400, 512, 1, 333}, 64,
               {.heads = 24, .kv_heads = 12, .scale = 0.125F, .dropout = 0.1F});
    add_packed(checks, "more tiles than a card has blocks", {200, 130, 1, 300, 9}, 64,
               {.heads = 56, .kv_heads = 28, .scale = 0.125F});
    add_packed(checks, "long rows", {700, 324}, 128, {.heads = 8, .kv_heads = 2, .scale = 0.09F});
    add_packed(checks, "a long window", {1024}, 64,
               {.heads = 7, .kv_heads = 1, .scale = 0.125F, .window = 256});
  }

  checks.add("cross attention", [](Case& c) {
    std::vector<Place> places(70, {0, 0, 3, 80});
    for (int i = 0; i < 70; ++i) places[i] = i < 20 ? Place{i, 0, 3, 80} : Place{i - 20, 1, 80, 91};
    const AttentionForm form{.heads = 2, .kv_heads = 2, .scale = 0.2F, .causal = false, .longest = 77};
    c.backward_from(
        attend(c.activation(70, 64), c.activation(260, 64), c.activation(260, 64), c.places(places), form));
  });
  checks.add("attention of one query on a cache", [](Case& c) {
    const AttentionForm form{.heads = 6, .kv_heads = 2, .scale = 0.125F, .longest = 200};
    attend(c.normal(1, 384), c.normal(200, 128), c.normal(200, 128), c.places({{141, 0, 0, 142}}), form);
  });
  checks.add("attention on caches whose unseen keys are huge", add_caches);
}

}  // namespace hone
