// A case is a small graph with the values of its inputs. It is built with the functions and gradient
// rules that models use, so what is checked is what runs.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/place.h"

namespace hone {

class Case {
 public:
  Case(DType compute_type, DType gradient_type) : dtype(compute_type), gradient_dtype(gradient_type) {}

  // Inputs. Those without a type have the case's own.
  Tensor input(DType type, int64_t rows, int64_t cols, std::span<const std::byte> bytes);
  [[nodiscard]] std::vector<std::byte> random_bytes(int64_t count) const;
  Tensor values(DType type, int64_t rows, int64_t cols, std::span<const float> numbers);
  Tensor normal(DType type, int64_t rows, int64_t cols, float deviation = 1, float mean = 0);
  Tensor normal(int64_t rows, int64_t cols, float deviation = 1) {
    return normal(dtype, rows, cols, deviation);
  }
  Tensor indices(const std::vector<int>& numbers);
  Tensor key();
  Tensor places(const std::vector<Place>& list);
  Tensor packed_places(const std::vector<int>& row_lengths);

  // Inputs that have a gradient. A weight's starts out random and is added to; an activation's is written.
  Tensor weight(int64_t rows, int64_t cols, float deviation = 1, float mean = 0);
  Tensor activation(int64_t rows, int64_t cols, float deviation = 1, float mean = 0);

  // Moves a tensor's buffer to the host's memory.
  Tensor on_host(const Tensor& tensor);

  // Adds the backward ops, as for a loss that is a random combination of the elements of `out`.
  void backward_from(const Tensor& out);

  const DType dtype;
  const DType gradient_dtype;  // of weights
  Graph graph;
  std::map<int, std::vector<std::byte>> contents;  // of the inputs, by buffer
  std::map<int, Tensor> gradients;                 // likewise
  Tensor result;                                   // the argument of backward_from
  Tensor d_result;
};

struct Check {
  std::string name;
  DType dtype;
  DType gradient_dtype;
  std::function<void(Case&)> build;
  bool needs_fp8 = false;
};

class Checks {
 public:
  using Build = std::function<void(Case&)>;

  explicit Checks(bool with_large) : large(with_large) {}

  void add(const std::string& name, DType dtype, const Build& build);
  void add(const std::string& name, const Build& build);               // in f32 and in bf16
  void add_with_weights(const std::string& name, const Build& build);  // and in bf16 with f32 gradients

  const bool large;  // whether to add shapes that would take the simulator too long
  std::vector<Check> list;
};

// A case's buffers in host memory, each between guard bytes. All but the inputs is poison: NaN in any type.
class CaseMemory {
 public:
  explicit CaseMemory(const Case& built);

  // The op or tensor, bound to a copy of `bytes` at `base`. With a `host`, the bytes from `host_start` on are
  // there instead.
  [[nodiscard]] Op bind(Op op, std::byte* base, std::byte* host = nullptr) const;
  [[nodiscard]] Tensor bind(Tensor tensor, std::byte* base) const;

  std::vector<std::byte> bytes;
  int64_t host_start = 0;

 private:
  std::vector<int64_t> offsets_;
};

}  // namespace hone
