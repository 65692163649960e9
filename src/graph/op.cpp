#include "graph/op.h"

#include <algorithm>

namespace hone {

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& kind) { return kind.name; }, op);
}

double flops_of(const Op& op) {
  return std::visit(
      [](const auto& kind) {
        if constexpr (requires { kind.flops(); }) {
          return kind.flops();
        } else {
          return 0.0;
        }
      },
      op);
}

double bytes_of(const Op& op) {
  return std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.bytes(); }) {
          return kind.bytes();
        } else {
          int64_t total = 0;
          for (const auto& [tensor, access] : uses_of(op))
            total += (access == Access::scratch ? 0 : access == Access::update ? 2 : 1) * tensor.bytes();
          return static_cast<double>(total);
        }
      },
      op);
}

bool needs_fp8(const Op& op) {
  return std::ranges::any_of(uses_of(op), [](const Use& use) { return use.tensor.dtype == DType::e4m3; });
}

Operands operands_of(Op& op) {
  Operands operands = std::visit([](auto& kind) { return kind.operands(); }, op);
  std::erase_if(operands, [](const Operand& operand) { return !*operand.tensor; });
  return operands;
}

std::vector<Use> uses_of(const Op& op) {
  const Operands operands = operands_of(const_cast<Op&>(op));  // they are only read
  std::vector<Use> uses;
  uses.reserve(operands.size());
  for (const auto& [tensor, access] : operands) uses.push_back({*tensor, access});
  return uses;
}

}  // namespace hone
