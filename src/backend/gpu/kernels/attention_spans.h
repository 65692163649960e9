// Who sees whom in attention, and in which order its tiles go.
//
// Tiles run over the flat axis of tokens, with no regard for where the batch's rows begin. Each query sees
// one span of keys, and its bounds never fall from one query to the next; so each key is seen by one span of
// queries, whose bounds never fall either. The first and last rows of a tile therefore tell which columns any
// of them meets, and which all of them do.
#pragma once

#include "backend/gpu/kernels/attention_parameters.h"
#include "backend/gpu/kernels/device.h"
#include "graph/place.h"

namespace hone::gpu::HONE_TARGET {

// Queries past the last one stand where it does.
HONE_DEVICE Place place_of(const AttentionParameters& p, int query) {
  return *reinterpret_cast<const Place*>(p.places.at<int>(min(query, p.q.rows - 1)));
}

HONE_DEVICE Span keys_seen_by(const AttentionParameters& p, int query) {
  const Place place = place_of(p, query);
  const int own = place.begin + place.position;
  const int first = place.begin + p.chunks.last_up_to(place.position);
  return {p.window > 0 ? max(first, own - p.window + 1) : first,
          p.causal ? min(own + 1, place.end) : place.end};
}

// As a score of base 2. A softmax starts with it, at a weight of 1, which the first real score shrinks to 0
// if there is no sink. It is finite, since a row may see nothing of a step.
template <typename T>
HONE_DEVICE float sink_of(View sinks, int head) {
  return sinks ? max(load(sinks.at<T>(0, head)) * log2_e, -__FLT_MAX__) : -__FLT_MAX__;
}

struct Assignment {
  int tile, head;
};

HONE_DEVICE Assignment assignment_of(unsigned block, const Schedule& schedule, bool last_is_heaviest) {
  const unsigned in_section = schedule.together * schedule.strip_tiles;
  const unsigned first_strip = block / in_section * schedule.together;
  const unsigned index = block % in_section;
  const unsigned strips = min<unsigned>(schedule.together, schedule.strips - first_strip);
  const int strip = first_strip + index % strips;
  const int rank = index / strips;
  return {strip / schedule.heads * schedule.strip_tiles +
              (last_is_heaviest ? schedule.strip_tiles - 1 - rank : rank),
          strip % schedule.heads};
}

// A head of queries meets one head of keys, and one of keys meets its part of a group.
struct Heads {
  int of_rows, part;
  int first_of_cols, count;
};

HONE_DEVICE Heads heads_of(const AttentionBackwardParameters& p, int assigned, bool by_keys) {
  const int group = p.forward.group;
  if (!by_keys) return {assigned, 0, assigned / group, 1};
  const int first = assigned * group / p.parts;
  return {assigned / p.parts, assigned % p.parts, first, (assigned + 1) * group / p.parts - first};
}

// Where a sweep stands. It may take each step of columns several times, in as many heads.
struct Cursor {
  HONE_DEVICE void advance(int step) {
    if (repeats > 1 && ++repeat < repeats) return;
    repeat = 0;
    left += step;
  }

  int left;
  int repeats = 1;
  int repeat = 0;
};

}  // namespace hone::gpu::HONE_TARGET
