// Which layers get a low-rank update, and how: y += scale * dropout(x) A' B'.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

struct Lora {
  static constexpr std::string_view all_linear = "all-linear";

  int64_t rank = 16;
  double alpha = 32;
  double dropout = 0;
  bool rank_stabilized = false;
  std::vector<std::string> targets{std::string(all_linear)};
  std::vector<std::string> saved;  // PEFT's modules_to_save: the embedding, the head or norms, trained whole

  // PEFT's rank_pattern and alpha_pattern, by the whole name of each module that they match.
  std::map<std::string, int64_t> ranks;
  std::map<std::string, double> alphas;

  [[nodiscard]] int64_t rank_of(const std::string& module) const;
  [[nodiscard]] float scale_of(const std::string& module) const;

  // The first is for linear layers, and the second for the embedding and the head, which all-linear leaves
  // out.
  [[nodiscard]] bool adapts(std::string_view module) const;
  [[nodiscard]] bool adapts_table(std::string_view module) const;
  [[nodiscard]] bool saves(std::string_view module) const;

  // Refuses a target that names none of `modules`. `source` says where the targets came from.
  void check_targets(const std::vector<std::string>& modules, std::string_view source) const;
  void check_saved(const std::vector<std::string>& modules, std::string_view source) const;
};

// As in PEFT, a target is a module's whole name, or the end of it after a dot.
bool names_module(std::string_view target, std::string_view module);

// The last part of each name, once: q_proj, k_proj, ... A number keeps the part before it: to_out.0.
std::vector<std::string> short_names(const std::vector<std::string>& modules);

}  // namespace hone
