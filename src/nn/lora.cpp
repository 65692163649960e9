#include "nn/lora.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/words.h"

namespace hone {

bool names_module(std::string_view target, std::string_view module) {
  if (target == Lora::all_linear || target == module) return true;
  return module.ends_with(target) && module[module.size() - target.size() - 1] == '.';
}

std::vector<std::string> short_names(const std::vector<std::string>& modules) {
  std::vector<std::string> names;
  for (const std::string& module : modules) {
    size_t dot = module.rfind('.');
    if (module.find_first_not_of("0123456789", dot + 1) == std::string::npos)
      dot = module.rfind('.', dot - 1);
    std::string name = module.substr(dot + 1);
    if (std::ranges::find(names, name) == names.end()) names.push_back(std::move(name));
  }
  return names;
}

int64_t Lora::rank_of(const std::string& module) const {
  return ranks.contains(module) ? ranks.at(module) : rank;
}

float Lora::scale_of(const std::string& module) const {
  const auto r = static_cast<double>(rank_of(module));
  const double own_alpha = alphas.contains(module) ? alphas.at(module) : alpha;
  return static_cast<float>(own_alpha / (rank_stabilized ? std::sqrt(r) : r));
}

bool Lora::adapts(std::string_view module) const {
  return std::ranges::any_of(targets,
                             [&](const std::string& target) { return names_module(target, module); });
}

bool Lora::adapts_table(std::string_view module) const {
  return !saves(module) && std::ranges::any_of(targets, [&](const std::string& target) {
    return target != all_linear && names_module(target, module);
  });
}

bool Lora::saves(std::string_view module) const {
  return std::ranges::any_of(
      saved, [&](const std::string& name) { return name != all_linear && names_module(name, module); });
}

void Lora::check_saved(const std::vector<std::string>& modules, std::string_view source) const {
  for (const std::string& name : saved) {
    const Lora one{.saved = {name}};
    if (std::ranges::any_of(modules, [&](const std::string& module) { return one.saves(module); })) continue;
    refuse("{}: \"{}\" is not a module that can be trained whole beside LoRA\n  Those are {}.", source, name,
           list_of(short_names(modules)));
  }
}

void Lora::check_targets(const std::vector<std::string>& modules, std::string_view source) const {
  for (const std::string& target : targets) {
    if (std::ranges::none_of(modules,
                             [&](const std::string& module) { return names_module(target, module); })) {
      refuse(
          "{}: \"{}\" matches no layer that LoRA can adapt\n  This model has {}; all-linear takes the linear "
          "layers among them.",
          source, target, list_of(short_names(modules)));
    }
  }
}

}  // namespace hone
