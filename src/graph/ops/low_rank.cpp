#include "graph/ops/low_rank.h"

#include <algorithm>

namespace hone {
namespace {

void append(Operands& all, Matmul& part) { std::ranges::copy(part.operands(), std::back_inserter(all)); }

double flops_of_all(const std::vector<Matmul>& parts) {
  double flops = 0;
  for (const Matmul& part : parts) flops += part.flops();
  return flops;
}

}  // namespace

Operands UpdatedMatmul::operands() {
  Operands all = base.operands();
  for (Matmul& update : updates) append(all, update);
  return all;
}

std::vector<Matmul> UpdatedMatmul::parts() const {
  std::vector<Matmul> all{base};
  all.insert(all.end(), updates.begin(), updates.end());
  return all;
}

double UpdatedMatmul::flops() const { return flops_of_all(parts()); }

double UpdatedMatmul::bytes() const {
  int64_t total = base.out.bytes();
  for (const Matmul& part : parts()) total += part.a.bytes() + part.b.bytes();
  return static_cast<double>(total);
}

Operands LowRankBackward::operands() {
  Operands all;
  for (auto& [d_low, d_up] : modules) {
    append(all, d_low);
    append(all, d_up);
  }
  all.push_back(scratches(workspace));
  return all;
}

std::vector<Matmul> LowRankBackward::parts() const {
  std::vector<Matmul> all;
  for (const auto& [d_low, d_up] : modules) all.insert(all.end(), {d_low, d_up});
  for (Matmul& part : all) part.workspace = workspace;
  return all;
}

double LowRankBackward::flops() const { return flops_of_all(parts()); }

double LowRankBackward::bytes() const {
  int64_t total = 0;
  for (const auto& [d_low, d_up] : modules)
    total += d_low.a.bytes() + d_low.b.bytes() + d_low.out.bytes() + d_up.b.bytes() + 2 * d_up.out.bytes();
  return static_cast<double>(total);
}

// Partial sums of d_low for each 128 columns of d_y, and of d_up for up to 16 runs of its rows.
int64_t LowRankBackward::wanted_workspace() const {
  constexpr int64_t most = (40 << 20) / sizeof(float);
  int64_t floats = 0;
  for (const auto& [d_low, d_up] : modules) {
    floats += ceil_div(d_low.a.cols, 128) * d_low.out.size() +
              std::min<int64_t>(ceil_div(d_low.a.rows, 64), 16) * d_up.out.size();
  }
  return std::min(floats, most);
}

}  // namespace hone
