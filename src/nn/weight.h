// What a model declares by asking for it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace hone {

// How a weight starts out when it comes from no file.
struct Init {
  enum class Kind : uint8_t { constant, normal, uniform };
  Kind kind = Kind::constant;
  float value = 0;  // the constant, the deviation, or the bound
};

// A tensor as files name and shape it.
struct Parameter {
  std::string name;
  std::vector<int64_t> shape;
  Init init;
  int64_t offset = 0;  // its first element in its weight
  Packing packing = Packing::none;
  bool is_conv1d = false;  // it is [in, out] unless it is packed, both here and in a file

  [[nodiscard]] int64_t size() const;
};

// One buffer: parameters that share a product, such as q, k and v, one below the other. Rows after the last
// of them are padding, and stay zero. Its name is that of the first.
struct Weight {
  std::vector<Parameter> parameters;
  int64_t rows = 0;
  int64_t cols = 0;
  bool is_adapter = false;      // it is trained and saved with LoRA
  bool is_base = true;          // the base model gives its values, unless an adapter does
  bool is_kept_in_fp8 = false;  // it is frozen, and only products in FP8 read it
  bool is_sparse = false;       // tables of which a step uses few rows; it is f32, and has no gradient
  bool is_held_still = false;   // though the rest of the base is trained

  [[nodiscard]] const std::string& name() const { return parameters.front().name; }
  [[nodiscard]] int64_t size() const { return rows * cols; }
  // One for each parameter, if any is packed in 4 bits. The others are kept in `type`.
  [[nodiscard]] std::vector<PackedPart> packed_parts(DType type) const;
  [[nodiscard]] int64_t bytes(DType type) const;

  // Biases and norms do not.
  [[nodiscard]] bool decays() const {
    return parameters.front().shape.size() > 1 && !name().ends_with("bias");
  }
};

// f32 state that is computed and not stored, such as RoPE's table.
struct Constant {
  std::string name;
  std::function<std::vector<float>()> compute;
};

// A router, or a stack of the experts' matrices. transformers has no linear layer for it, so PEFT adapts it
// as a parameter.
struct BareWeight {
  std::string module;                // as LoRA's targets name it here
  std::string parameter;             // and as PEFT's target_parameters do
  std::vector<std::string> aliases;  // of the layers that it joins; a list of targets has all or none
  bool is_linear = false;            // for all-linear

  // For merging.
  std::string weight;
  std::string factors;  // the module under which an adapter's file has them
  int experts = 1;
  bool is_turned = false;  // a file's matrix gains (B A)', and not B A
};

struct Declarations {
  int layers = 0;
  std::vector<Weight> weights;
  std::vector<Constant> constants;
  std::vector<std::string> linear_modules;  // those that LoRA could adapt
  std::vector<BareWeight> bare_weights;     // among those
  std::vector<std::string> token_tables;    // the embedding and the head, which it could adapt or train whole
  std::vector<std::string> norms;           // which it could train whole
};

}  // namespace hone
