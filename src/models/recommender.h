// A recommender gives one logit for each sample, from its dense values and the bags of its features. The
// trainer sums the bags, so the model does not know where its tables lie.
#pragma once

#include <optional>
#include <span>

#include "base/fields.h"
#include "models/part.h"

namespace hone {

struct SparseTable {
  std::string module;
  int feature;  // whose ids name its rows
  int64_t rows;
  float deviation;  // of its first values
};

// Tables of one width lie one below the other, and one op serves them all.
struct TableStack {
  int64_t width;
  std::vector<SparseTable> tables;

  [[nodiscard]] std::string name() const { return tables.front().module + ".weight"; }
  [[nodiscard]] int64_t rows() const;
};

struct Recommender {
  enum class Type : uint8_t { ncf, dlrm };

  Type type;
  int64_t dense_features = 0;
  std::vector<int64_t> bag_sizes;  // the most ids of each feature in a sample
  std::vector<TableStack> stacks;
  // `dense` is absent if there are no such features. Each of `bags` has those of a stack, side by side.
  std::function<Tensor(const Scope& root, const Tensor& dense, std::span<const Tensor> bags)> logits;

  [[nodiscard]] Part part() const;
};

// Empty for a config of another kind of model.
std::optional<Recommender::Type> recommender_type(const Fields& config);

// The config with the catalogue's values for the fields that it lacks. Throws InputError for a field that the
// model does not have.
Fields with_usual_fields(const Fields& config);

// Of a config with all its fields. Each throws InputError.
Recommender read_recommender(const Fields& config);
Recommender read_ncf(const Fields& config);
Recommender read_dlrm(const Fields& fields);

// For those two.
constexpr int64_t most_table_rows = 2'000'000'000;  // of a stack: ids have 32 bits
constexpr int64_t most_layer_width = 1 << 16;
std::vector<int64_t> sizes_in(const Fields& config, std::string_view key, int64_t most);

}  // namespace hone
