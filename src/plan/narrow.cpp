#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/fp8.h"
#include "plan/products.h"

namespace hone {
namespace {

class Narrowing {
 public:
  explicit Narrowing(Graph& graph) : graph_(graph) {}

  std::vector<Op> rewrite(std::vector<Op> ops) {
    for (Op& op : ops) {
      if (auto* product = std::get_if<Matmul>(&op); product != nullptr && product->form.in_fp8)
        narrow(*product);
      for (const auto& [tensor, access] : uses_of(op)) {
        if (changes(access)) known_.erase(tensor.buffer);
      }
      result_.push_back(std::move(op));
    }
    return std::exchange(result_, {});
  }

 private:
  void narrow(Matmul& op) {
    const Fp8Matrix a = factor(op.a, op.form.transpose_a);
    const Fp8Matrix b = factor(op.b, !op.form.transpose_b);
    op = {a.codes,  b.codes, op.bias, op.out, op.workspace, {false, true, op.form.scale, op.form.accumulate},
          a.scales, b.scales};
  }

  Fp8Matrix factor(const Tensor& x, bool is_transposed) {
    const Fp8Matrix rows = quantized(x);
    if (!is_transposed) return rows;
    const Fp8Matrix columns = fp8_temporary(graph_, x.cols, x.rows);
    result_.emplace_back(Transpose{rows, columns});
    return columns;
  }

  // The codes of a trained weight are made for each use, since keeping them would take a byte a parameter.
  Fp8Matrix quantized(const Tensor& x) {
    expect(x.dtype == DType::bf16, "FP8 to be made from bf16");
    if (graph_.buffers[x.buffer].is_kept_in_fp8) return kept_in_fp8(x);
    std::vector<Quantize>& known = known_[x.buffer];
    if (const auto found = std::ranges::find(known, x, &Quantize::x); found != known.end()) return found->out;
    const Quantize op{x, fp8_temporary(graph_, x.rows, x.cols)};
    graph_.buffers[op.out.codes.buffer].block = graph_.buffers[x.buffer].block;
    if (!graph_.buffers[x.buffer].is_state()) known.push_back(op);
    result_.emplace_back(op);
    return op.out;
  }

  Graph& graph_;
  std::map<int, std::vector<Quantize>> known_;  // by buffer: its windows whose codes still hold
  std::vector<Op> result_;
};

}  // namespace

Fp8Matrix kept_in_fp8(const Tensor& matrix) {
  expect(matrix.offset == 0 && matrix.is_dense(), "a whole matrix in FP8");
  const int64_t cols = round_up(matrix.cols, fp8::row_step);
  return {{DType::e4m3, matrix.rows, cols, cols, matrix.graph, matrix.buffer},
          {DType::f32, 1, matrix.rows, matrix.rows, matrix.graph, matrix.buffer,
           matrix.rows * cols / size_of(DType::f32)}};
}

int64_t bytes_in_fp8(int64_t rows, int64_t cols) {
  return rows * (round_up(cols, fp8::row_step) + size_of(DType::f32));
}

void narrow_products(Graph& graph) {
  Narrowing narrowing(graph);
  for (Segment& segment : graph.segments) segment.ops = narrowing.rewrite(std::move(segment.ops));
  for (Buffer& buffer : graph.buffers) {
    if (buffer.is_kept_in_fp8) buffer = {buffer.name, DType::u8, 1, bytes_in_fp8(buffer.rows, buffer.cols)};
  }
}

}  // namespace hone
