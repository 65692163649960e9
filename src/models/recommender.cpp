#include "models/recommender.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "base/words.h"
#include "models/catalogue.h"

namespace hone {
namespace {

Weight weight_of(const TableStack& stack) {
  Weight weight{.cols = stack.width, .is_sparse = true};
  for (const SparseTable& table : stack.tables) {
    weight.parameters.push_back({table.module + ".weight",
                                 {table.rows, stack.width},
                                 {Init::Kind::normal, table.deviation},
                                 weight.size()});
    weight.rows += table.rows;
  }
  return weight;
}

}  // namespace

int64_t TableStack::rows() const {
  int64_t all = 0;
  for (const SparseTable& table : tables) all += table.rows;
  return all;
}

Part Recommender::part() const {
  return {.trace = [model = *this](const Scope& root) {
    Context& context = root.context();
    std::vector<Tensor> bags;
    for (const TableStack& stack : model.stacks) {
      context.declared.weights.push_back(weight_of(stack));
      bags.push_back(context.graph.temporary(context.dtype, 1, stack.width * std::ssize(stack.tables)));
    }
    model.logits(
        root,
        model.dense_features > 0 ? context.graph.temporary(context.dtype, 1, model.dense_features) : Tensor{},
        bags);
  }};
}

std::optional<Recommender::Type> recommender_type(const Fields& config) {
  const Json* type = config.find("model_type");
  if (type == nullptr || (*type != "ncf" && *type != "dlrm_v2")) return std::nullopt;
  return *type == "ncf" ? Recommender::Type::ncf : Recommender::Type::dlrm;
}

Fields with_usual_fields(const Fields& config) {
  const auto is_alike = [&](const CatalogueEntry& entry) {
    return recommender_type(entry.config) == recommender_type(config);
  };
  Json all = std::ranges::find_if(catalogue(), is_alike)->config.json();
  std::vector<std::string> known;
  for (const auto& field : all.items()) known.push_back(field.key());
  for (const auto& [key, value] : config.json().items()) {
    if (!all.contains(key))
      config.reject(key, "the model has no such field\n  Its fields are " + list_of(known) + ".");
    if (!value.is_null()) all[key] = value;
  }
  return {std::move(all), config.place()};
}

std::vector<int64_t> sizes_in(const Fields& config, std::string_view key, int64_t most) {
  constexpr size_t longest = 4096;
  std::vector<int64_t> sizes = config.integers(key);
  if (sizes.empty() || sizes.size() > longest || std::ranges::min(sizes) < 1 ||
      std::ranges::max(sizes) > most)
    config.reject(key, fmt::format("it must be a list of up to {} numbers, each from 1 to {}", longest,
                                   format_count(most)));
  return sizes;
}

Recommender read_recommender(const Fields& config) {
  Recommender model = (recommender_type(config) == Recommender::Type::ncf ? read_ncf : read_dlrm)(config);
  for (const TableStack& stack : model.stacks) {
    if (stack.rows() > most_table_rows)
      refuse("{}: the tables have {} rows together, and hone can count {}", config.place(),
             format_count(stack.rows()), format_count(most_table_rows));
  }
  return model;
}

}  // namespace hone
