#include "graph/gradients.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace hone {
namespace {

// The window on `gradient` that x is on its own buffer.
Tensor window(Tensor gradient, const Tensor& x) {
  gradient.offset += x.offset;
  gradient.rows = x.rows;
  gradient.cols = x.cols;
  return gradient;
}

Ranges::Run columns_of(const Tensor& x) { return {x.offset, x.offset + x.cols}; }

}  // namespace

Gradients::Gradients(Graph& graph, std::map<int, Tensor> trained, const Tensor& rounding_key,
                     const std::map<int, Tensor>& inputs)
    : graph_(graph),
      trained_(std::move(trained)),
      rounding_key_(rounding_key),
      wanted_(graph.buffers.size()),
      made_in_last_segment_(graph.buffers.size()),
      in_repeated_segment_(graph.segments.back().repeats) {
  for (const auto& [buffer, gradient] : trained_) wanted_[buffer] = true;
  for (const auto& [buffer, gradient] : inputs) {
    wanted_[buffer] = true;
    entries_[buffer].gradient = gradient;
  }
  for (const Segment& segment : graph.segments) {
    for (const Op& op : segment.ops) {
      const std::vector<Use> uses = uses_of(op);
      const bool fed = std::ranges::any_of(uses, [&](const Use& use) { return wanted(use.tensor); });
      for (const auto& [tensor, access] : uses) {
        if (access == Access::read) continue;
        wanted_[tensor.buffer] = fed;
        made_in_last_segment_[tensor.buffer] = &segment == &graph.segments.back();
      }
    }
  }
}

Tensor Gradients::of(const Tensor& y) {
  const auto found = entries_.find(y.buffer);
  if (found == entries_.end() || !found->second.written.meets(columns_of(y))) return {};
  zero_unwritten(found->second, y);
  return window(found->second.gradient, y);
}

Gradients::Target Gradients::into(const Tensor& x) {
  if (rounds(x)) return {defer(x), false};
  if (trained_.contains(x.buffer)) return {window(trained_.at(x.buffer), x), true};
  Entry& entry = own_entry(x);
  const bool adds = entry.written.meets(columns_of(x));
  if (adds) zero_unwritten(entry, x);
  entry.written.add(columns_of(x));
  return {window(entry.gradient, x), adds};
}

Tensor Gradients::total(const Tensor& x) {
  const auto [tensor, adds] = into(x);
  if (!adds) fill(tensor, 0);
  return tensor;
}

Tensor Gradients::fresh(const Tensor& x) {
  if (!wanted(x)) return graph_.temporary_like(x);
  if (trained_.contains(x.buffer) || own_entry(x).written.meets(columns_of(x))) return defer(x);
  return into(x).tensor;
}

void Gradients::pass(const Tensor& x, const Tensor& share) {
  if (!wanted(x)) return;
  const bool is_first = !entries_.contains(x.buffer) && !trained_.contains(x.buffer) &&
                        (!in_repeated_segment_ || made_in_last_segment_[x.buffer]);
  if (is_first && x.size() == graph_.whole(x.buffer).size() && share.is_dense()) {
    (entries_[x.buffer] = {.gradient = share, .borrowed = true}).written.add(columns_of(x));
  } else if (const auto [tensor, adds] = into(x); adds) {
    add_into(tensor, tensor, share);
  } else {
    copy_into(tensor, share);
  }
}

void Gradients::settle() {
  for (const auto& [x, share] : std::exchange(deferred_, {})) {
    if (rounds(x)) {
      const random::Key site = random::draw_long(random::key_of(graph_.buffers[x.buffer].name), x.offset);
      accumulate(window(trained_.at(x.buffer), x), share, rounding_key_, site);
    } else {
      pass(x, share);
    }
  }
}

Gradients::Entry& Gradients::own_entry(const Tensor& x) {
  const Tensor whole = graph_.whole(x.buffer);
  expect(x.rows == whole.rows, "only weights to be cut by rows");
  const auto [found, is_new] = entries_.try_emplace(x.buffer);
  Entry& entry = found->second;
  if (is_new) {
    entry.gradient = graph_.temporary_like(whole);
    // What is made before the repeated segment gathers its gradient over all the repeats.
    if (in_repeated_segment_ && !made_in_last_segment_[x.buffer]) {
      entry.written.add(columns_of(whole));
      graph_.segments.end()[-2].ops.emplace_back(Fill{entry.gradient, 0});
    }
  } else if (entry.borrowed) {
    const Tensor own = graph_.temporary_like(whole);
    copy_into(own, entry.gradient);
    entry.gradient = own;
    entry.borrowed = false;
  }
  return entry;
}

void Gradients::zero_unwritten(Entry& entry, const Tensor& x) {
  for (const auto [begin, end] : entry.written.gaps_in(columns_of(x)))
    fill(entry.gradient.col_range(begin, end - begin), 0);
  entry.written.add(columns_of(x));
}

Tensor Gradients::defer(const Tensor& x) {
  return deferred_.emplace_back(Deferred{x, graph_.temporary_like(x)}).share;
}

bool Gradients::rounds(const Tensor& x) const {
  return rounding_key_ && trained_.contains(x.buffer) && trained_.at(x.buffer).dtype == DType::bf16;
}

}  // namespace hone
