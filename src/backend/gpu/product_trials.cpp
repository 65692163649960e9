#include "backend/gpu/product_trials.h"

#include <algorithm>
#include <cmath>

#include "backend/gpu/watchdog.h"
#include "base/error.h"
#include "base/random.h"
#include "base/units.h"

namespace hone::gpu {
namespace {

// The scratch memory has two parts of this size: a workspace, and the rest.
constexpr int64_t part_bytes = 32 << 20;

Tensor matrix_at(std::byte* data, DType dtype, int64_t rows, int64_t cols) {
  return {.dtype = dtype, .rows = rows, .cols = cols, .stride = round_up(cols, 8), .data = data};
}

// The same form of product at another size, on the same factors, with its result and workspace in `scratch`.
Matmul resized(Matmul op, int64_t m, int64_t n, int64_t k, std::byte* scratch) {
  std::tie(op.a.rows, op.a.cols) = op.form.transpose_a ? std::pair(k, m) : std::pair(m, k);
  std::tie(op.b.rows, op.b.cols) = op.form.transpose_b ? std::pair(n, k) : std::pair(k, n);
  if (op.bias) op.bias.cols = n;
  if (op.a_scales) std::tie(op.a_scales.cols, op.b_scales.cols) = std::pair(m, n);
  op.out = matrix_at(scratch + part_bytes, op.out.dtype, m, n);
  if (op.workspace) {
    const int64_t bytes = std::min(op.workspace.extent_bytes(), part_bytes);
    op.workspace = matrix_at(scratch, DType::f32, 1, bytes / size_of(DType::f32));
  }
  return op;
}

std::vector<float> values_of(Driver& driver, const Tensor& dense) {
  if (!dense) return {};
  const auto pinned = driver.allocate_pinned(dense.extent_bytes());
  driver.download({pinned.get(), pinned.get() + dense.extent_bytes()}, dense.data);
  driver.wait();
  std::vector<float> values(dense.size());
  convert(pinned.get(), dense.dtype, values.data(), DType::f32, dense.size());
  return values;
}

void fill_at_random(Driver& driver, const Tensor& dense, random::Key key) {
  std::vector<float> values(dense.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = 4 * random::uniform(random::draw_long(key, i)) - 2;
  const auto pinned = driver.allocate_pinned(dense.bytes());
  convert(values.data(), DType::f32, pinned.get(), dense.dtype, dense.size());
  driver.upload(dense.data, {pinned.get(), pinned.get() + dense.bytes()});
  driver.wait();
}

std::vector<float> product_on_host(Driver& driver, const Matmul& op) {
  const std::vector<float> a = values_of(driver, op.a);
  const std::vector<float> b = values_of(driver, op.b);
  const std::vector<float> bias = values_of(driver, op.bias);
  const std::vector<float> a_scales = values_of(driver, op.a_scales);
  const std::vector<float> b_scales = values_of(driver, op.b_scales);
  std::vector<float> out = values_of(driver, op.out);
  const auto [m, n, depth] = std::tuple(op.out.rows, op.out.cols, op.depth());
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += a[op.form.transpose_a ? k * m + i : i * depth + k] *
               b[op.form.transpose_b ? j * depth + k : k * n + j];
      }
      if (op.a_scales) sum *= a_scales[i] * b_scales[j];
      float& value = out[i * n + j];
      value = op.form.scale * sum + (op.bias ? bias[j] : 0) + (op.form.accumulate ? value : 0);
    }
  }
  return out;
}

double relative_distance(const std::vector<float>& values, const std::vector<float>& wanted) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(values[i] - wanted[i], 2);
    norm += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace

ProductTrials::ProductTrials(Driver& driver) : driver_(driver), scratch_(driver.allocate(2 * part_bytes)) {
  if (!scratch_) refuse("{} has less than {} of memory free", driver.name(), format_bytes(2 * part_bytes));
}

// Large enough to give work to each wave of the largest tile.
Matmul ProductTrials::sample_of(const Matmul& op) const {
  Matmul sample = resized(op, 112, 128, 80, scratch_.get());
  sample.form.scale = 0.25F;
  std::byte* next = sample.out.data;
  for (Tensor* tensor :
       {&sample.out, &sample.a, &sample.b, &sample.bias, &sample.a_scales, &sample.b_scales}) {
    if (!*tensor) continue;
    *tensor = matrix_at(next, tensor->dtype, tensor->rows, tensor->cols);
    next += round_up(tensor->extent_bytes(), 256);
  }
  return sample;
}

std::string ProductTrials::fault_of(const Matmul& sample, const Work& work) {
  random::Key key = 0;
  for (const Tensor& tensor :
       {sample.out, sample.a, sample.b, sample.bias, sample.a_scales, sample.b_scales}) {
    if (tensor) fill_at_random(driver_, tensor, key++);
  }
  const std::vector<float> wanted = product_on_host(driver_, sample);
  work();
  const double distance = relative_distance(values_of(driver_, sample.out), wanted);
  // In f32, a library that quietly computes in TF32 does not pass.
  if (distance <= (sample.out.dtype == DType::bf16 || sample.a_scales ? 0x1p-8 : 1e-5)) return "";
  return fmt::format("differs from the CPU by {:.2g}", distance);
}

Matmul ProductTrials::trial_of(const Matmul& op) const {
  int64_t m = op.out.rows;
  int64_t n = op.out.cols;
  while (m * round_up(n, 8) * size_of(op.out.dtype) > part_bytes) {
    int64_t& longer = m > n ? m : n;
    longer = (longer - 1) / 1024 * 1024;
  }
  const Target& target = driver_.target();
  const double seconds_a_step = slow_seconds(2.0 * m * n, op.a.dtype, target) / target.multiprocessors;
  int64_t k = std::min<int64_t>(op.depth(), 16384);
  while (k >= 2048 && k * seconds_a_step > longest_launch_seconds / 8) k = round_up(k / 2, 256);
  return resized(op, m, n, k, scratch_.get());
}

std::vector<double> ProductTrials::seconds_of(const Matmul& trial, const std::vector<Work>& contenders) {
  const Target& target = driver_.target();
  const double slow = slow_seconds(trial.flops(), trial.a.dtype, target) / target.multiprocessors;
  const int repeats = static_cast<int>(std::clamp(0.01 / slow, 1.0, 8.0));
  const auto start = driver_.make_event();
  const auto end = driver_.make_event();
  std::vector<Work> timed;
  timed.reserve(contenders.size());
  for (const Work& work : contenders) {
    timed.push_back(driver_.capture([&] {
      work();  // to warm the caches
      start->record();
      for (int i = 0; i < repeats; ++i) work();
      end->record();
    }));
  }

  // They take turns, since the card's clock may still be rising, and one hiccup should not decide.
  std::vector<double> least(contenders.size(), INFINITY);
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < timed.size(); ++i) {
      if (round == 2 && least[i] > 1.25 * std::ranges::min(least)) continue;
      timed[i]();
      driver_.wait();
      least[i] = std::min(least[i], end->seconds_since(*start) / repeats);
    }
  }
  return least;
}

}  // namespace hone::gpu
