#include "train/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"
#include "base/progress.h"
#include "base/threads.h"

namespace hone {
namespace {

std::string label_of(const Matmul& op) {
  return fmt::format("matmul {}x{}x{} {}{}{}", op.out.rows, op.out.cols, op.depth(),
                     op.form.transpose_a ? 'T' : 'N', op.form.transpose_b ? 'T' : 'N',
                     op.a.dtype == DType::e4m3 ? " fp8" : "");
}

std::string label_of(const Op& op) {
  if (const auto* product = std::get_if<Matmul>(&op)) return label_of(*product);
  if (const auto* updated = std::get_if<UpdatedMatmul>(&op)) return label_of(updated->base) + " + LoRA";
  return std::string(name_of(op));
}

int64_t sent_by(const std::vector<Op>& ops, Ranks ranks) {
  int64_t bytes = 0;
  for (const Op& op : ops) {
    if (const auto* collective = std::get_if<Collective>(&op)) bytes += collective->sent_bytes(ranks.count);
  }
  return bytes;
}

}  // namespace

void Engine::reserve(Graph& graph, int64_t runs_in_a_step) {
  expect(device_ == nullptr, "memory to be reserved before it is allocated");
  layout_.add_missing(graph);
  for (const Segment& segment : graph.segments)
    sent_in_a_step_ += runs_in_a_step * sent_by(segment.ops, layout_.ranks());
  const Program program(graph, layout_);
  for (const Home home : {Home::device, Home::host})
    scratch_bytes_[home] = std::max(scratch_bytes_[home], program.scratch_bytes()[home]);
}

Footprint Engine::footprint() const {
  Footprint footprint{layout_.breakdown(), sent_in_a_step_};
  for (const Home home : {Home::device, Home::host})
    footprint.kinds[home][Kind::activations] += scratch_bytes_[home];
  return footprint;
}

void Engine::allocate(Device& device, const std::optional<std::string>& disk_folder) {
  device_ = &device;
  const Footprint sizes = footprint();
  memory_[Home::device] = device.allocate(sizes.bytes(Home::device));
  if (const int64_t bytes = sizes.bytes(Home::host); bytes > 0)
    memory_[Home::host] = device.allocate_host(bytes);
  if (const int64_t bytes = sizes.bytes(Home::disk); bytes > 0) {
    expect(disk_folder.has_value(), "a folder for the state on disk");
    memory_[Home::disk] = allocate_disk_pages(disk_folder.value_or(""), bytes);
  }
}

std::optional<Runnable> Engine::try_load(Graph& graph) {
  expect(device_ != nullptr, "memory to be allocated before a program is loaded");
  const Program program(graph, layout_);
  ByHome<std::byte*> starts{};
  for (const Home home : {Home::device, Home::host, Home::disk}) {
    if (program.scratch_bytes()[home] > scratch_bytes_[home]) return std::nullopt;
    starts[home] = memory_[home].get();
  }
  Runnable runnable;
  for (size_t segment = 0; segment < program.segments().size(); ++segment) {
    Runnable::Part& part = runnable.segments.emplace_back();
    part.ops = program.bind(segment, starts);
    if (!part.ops.empty()) part.executable = device_->prepare(part.ops);
    for (const Op& op : part.ops) part.flops += flops_of(op);
    part.sent_bytes = sent_by(part.ops, layout_.ranks());
  }
  return runnable;
}

Runnable Engine::load(Graph& graph) {
  std::optional<Runnable> runnable = try_load(graph);
  expect(runnable.has_value(), "a program to have been reserved for");
  return std::move(runnable).value_or(Runnable{});
}

void Engine::run(const Runnable& program, size_t segment) {
  const Runnable::Part& part = program.segments.at(segment);
  if (part.ops.empty()) return;
  progress::note();
  flops += part.flops;
  sent_bytes += part.sent_bytes;
  if (!profile) {
    part.executable->run();
    return;
  }
  const std::vector<double> seconds = part.executable->run_timed();
  for (size_t i = 0; i < part.ops.size(); ++i) {
    const Op& op = part.ops[i];
    OpTime& time = (*profile)[label_of(op)];
    time = {time.calls + 1, time.seconds + seconds.at(i), time.flops + flops_of(op),
            time.bytes + bytes_of(op), uses_of(op).front().tensor.dtype};
  }
}

std::byte* Engine::address(const std::string& name, int64_t offset, size_t bytes) {
  const StateLayout::Slot& slot = layout_.at(name);
  expect(device_ != nullptr && offset >= slot.held.begin &&
             offset + static_cast<int64_t>(bytes) <= slot.held.end,
         "a transfer inside what this rank holds");
  progress::note();
  return memory_[slot.home].get() + (slot.offset + offset);
}

void Engine::write_bytes(const std::string& name, std::span<const std::byte> bytes, int64_t offset) {
  if (const StateLayout::Slot& slot = layout_.at(name); slot.is_divided) {
    const Ranges::Run held = slot.held.within(offset, std::ssize(bytes));
    if (held.size() == 0) return;
    bytes = bytes.subspan(held.begin, held.size());
    offset += held.begin;
  }
  std::byte* const start = address(name, offset, bytes.size());
  const Home home = layout_.home_of(name);
  if (home == Home::device) return device_->write(start, bytes);
  device_->wait();
  parallel_for(std::ssize(bytes), 1 << 20, [&](int64_t begin, int64_t end) {
    std::ranges::copy(bytes.subspan(begin, end - begin), start + begin);
  });
  if (home == Home::disk) release_disk_pages({start, bytes.size()});
}

void Engine::read_bytes(const std::string& name, std::span<std::byte> bytes, int64_t offset) {
  const std::byte* const start = address(name, offset, bytes.size());
  if (layout_.home_of(name) == Home::device) return device_->read(bytes, start);
  device_->wait();
  std::copy_n(start, bytes.size(), bytes.begin());
}

float Engine::read_float(const std::string& name) {
  float value = 0;
  read_bytes(name, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

}  // namespace hone
