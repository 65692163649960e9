#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

// What some models have beyond a form.
struct Variant {
  int64_t width, value_width = width;
  std::optional<float> sinks = {};  // their mean
  bool has_slopes = false;
};

HeadTerms terms_of(Case& c, int heads, const Variant& variant) {
  std::vector<float> slopes(heads);
  for (int head = 0; head < heads; ++head) slopes[head] = 0.7F / static_cast<float>(1 + 9 * head);
  return {variant.sinks ? c.weight(1, heads, 1, *variant.sinks) : Tensor{},
          variant.has_slopes ? c.values(DType::f32, 1, heads, slopes) : Tensor{}};
}

// q, k and v are windows on one tensor, as they are in a model.
Checks::Build packed(const std::vector<int>& lengths, const Variant& variant, AttentionForm form,
                     float deviation = 1) {
  form.longest = std::ranges::max(lengths);
  return [=](Case& c) {
    const int64_t q_width = form.heads * variant.width;
    const int64_t k_width = form.kv_heads * variant.width;
    const int64_t v_width = form.kv_heads * variant.value_width;
    const Tensor x = c.activation(std::accumulate(lengths.begin(), lengths.end(), 0),
                                  q_width + k_width + v_width, deviation);
    const Tensor places = c.packed_places(lengths);
    const Tensor key = form.dropout > 0 ? c.key() : Tensor{};
    c.backward_from(attend(x.col_range(0, q_width), x.col_range(q_width, k_width),
                           x.col_range(q_width + k_width, v_width), places, form, key,
                           terms_of(c, form.heads, variant)));
  };
}

void add_packed(Checks& checks, const std::string& name, const std::vector<int>& lengths, int64_t width,
                const AttentionForm& form, float deviation = 1) {
  checks.add(fmt::format("attention, {}, heads {} wide", name, width),
             packed(lengths, {width}, form, deviation));
}

// Two rows, far apart in the cache, decode across the start of a chunk.
Checks::Build decoding(const Variant& variant) {
  return [=](Case& c) {
    const AttentionForm form{.heads = 4, .kv_heads = 2, .scale = 0.1F, .chunk = 70, .longest = 141};
    const Tensor q = c.normal(3, 4 * variant.width);
    const Tensor k = c.normal(300, 2 * variant.width);
    const Tensor v = c.normal(300, 2 * variant.value_width);
    const Tensor places = c.places({{139, 0, 0, 141}, {140, 0, 0, 141}, {75, 1, 201, 277}});
    attend(q, k, v, places, form, {}, terms_of(c, form.heads, variant));
  };
}

void add_variants(Checks& checks) {
  checks.add("attention in chunks", packed({3, 190, 20}, {32}, {.scale = 0.2F, .chunk = 75}));
  checks.add("attention in chunks and a window, not causal",
             packed({40, 30}, {8}, {.scale = 0.3F, .causal = false, .window = 9, .chunk = 16}));
  checks.add("attention in chunks of two tokens", packed({9, 4}, {8}, {.scale = 0.3F, .chunk = 2}));
  checks.add_with_weights(
      "attention with sinks and a window",
      packed({70, 1, 9}, {.width = 64, .sinks = 2}, {.heads = 3, .scale = 0.125F, .window = 20}));
  checks.add("attention with sinks on a long row",
             packed({270}, {.width = 8, .sinks = 5}, {.heads = 2, .scale = 0.4F}));
  checks.add("attention with sinks far above the scores", [](Case& c) {
    const Tensor x = c.normal(70, 16);
    attend(x, x, x, c.packed_places({70}), {.heads = 2, .kv_heads = 2, .scale = 0.3F, .longest = 70}, {},
           {.sinks = c.values(c.dtype, 1, 2, std::array{200.0F, -200.0F})});
  });
  checks.add("attention with slopes",
             packed({11, 140}, {.width = 112, .has_slopes = true}, {.heads = 2, .scale = 0.09F}));
  checks.add("attention with narrower values, 192 and 128",
             packed({37, 5}, {192, 128}, {.heads = 2, .scale = 0.07F}));
  checks.add("attention with narrower values, 24 and 16", packed({170, 7}, {24, 16}, {.scale = 0.2F}));
  const AttentionForm busy{.heads = 4, .kv_heads = 2, .scale = 0.3F, .chunk = 25, .dropout = 0.3F, .site = 2};
  checks.add("attention with every term and dropout, 13 wide", packed({9, 40}, {13, 13, 3, true}, busy));
  checks.add("attention with every term and dropout, 13 and 6", packed({9, 31}, {13, 6, 3, true}, busy));
  checks.add("attention with every term on a cache, 64 wide", decoding({64, 64, 1, true}));
  checks.add("attention with every term on a cache, 192 and 128", decoding({192, 128, 1, true}));
  if (!checks.large) return;
  checks.add("attention in long chunks",
             packed({900, 124}, {128}, {.heads = 5, .scale = 0.09F, .chunk = 384}));
  checks.add_with_weights("attention with sinks in 64 heads",
                          packed({300, 212}, {.width = 64, .sinks = 3},
                                 {.heads = 64, .kv_heads = 8, .scale = 0.125F, .window = 128}));
  checks.add(
      "attention with steep and gentle slopes on long rows",
      packed({700, 324}, {.width = 112, .has_slopes = true}, {.heads = 4, .kv_heads = 4, .scale = 0.09F}));
  checks.add("attention on long rows with narrower values",
             packed({600, 300}, {192, 128}, {.heads = 4, .kv_heads = 4, .scale = 0.07F}));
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
  add_variants(checks);
}

}  // namespace hone
