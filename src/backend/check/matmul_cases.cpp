#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

struct Sizes {
  int64_t m, n, k;
};

void add_product(Checks& checks, Sizes sizes, MatmulForm form) {
  const std::string name = fmt::format("matmul {}x{}x{} {}{}", sizes.m, sizes.n, sizes.k,
                                       form.transpose_a ? 'T' : 'N', form.transpose_b ? 'T' : 'N');
  checks.add(name, [=](Case& c) {
    const auto [m, n, k] = sizes;
    matmul(form.transpose_a ? c.normal(k, m) : c.normal(m, k),
           form.transpose_b ? c.normal(n, k) : c.normal(k, n), form);
  });
}

// Everything at once, on windows that start `shift` elements into rows of wider tensors.
void add_full_product(Checks& checks, Sizes sizes, int64_t shift) {
  const std::string name = fmt::format("matmul {}x{}x{} with a scale, a bias and a sum, in windows at {}",
                                       sizes.m, sizes.n, sizes.k, shift);
  checks.add_with_weights(name, [=](Case& c) {
    const auto window = [&](DType type, int64_t rows, int64_t cols) {
      return c.normal(type, rows, cols + 16).col_range(shift, cols);
    };
    const Tensor out = window(c.gradient_dtype, sizes.m, sizes.n);
    const Tensor a = window(c.dtype, sizes.m, sizes.k);
    const Tensor b = window(c.dtype, sizes.k, sizes.n);
    matmul_into(out, a, b, {.scale = 0.06F, .accumulate = true}, window(c.dtype, 1, sizes.n));
  });
}

}  // namespace

// The shapes are chosen for the simulator's four multiprocessors. A real card runs each with every tile.
void add_matmul_checks(Checks& checks) {
  std::vector<Sizes> shapes{
      {1, 72, 40},      // decoding
      {37, 29, 51},     // nothing aligned
      {40, 88, 264},    // small tiles, with more steps than stages
      {136, 152, 264},  // large ones, likewise
      {131, 133, 67},   // large ones, with nothing aligned
      {200, 8, 1288},   // slim ones, with more steps than stages
      {16, 40, 4200},   // a split depth
      {1096, 72, 8},    // shallow tiles, in more than one band
  };
  if (checks.large)
    shapes.insert(shapes.end(), {{1056, 776, 1032}, {2184, 1160, 264}, {1539, 1541, 67}, {16, 2048, 4096}});
  for (const Sizes& sizes : std::vector<Sizes>{{133, 136, 72}, {21, 24, 1048}, {70, 200, 16}}) {
    for (const int64_t shift : {8, 3}) add_full_product(checks, sizes, shift);
  }
  if (checks.large) add_full_product(checks, {1541, 1544, 72}, 8);
  for (const Sizes& sizes : shapes) {
    for (const int form : {0, 1, 2, 3}) add_product(checks, sizes, {form / 2 == 1, form % 2 == 1});
  }

  checks.add_with_weights("linear layer with a bias", [](Case& c) {
    c.backward_from(matmul(c.activation(45, 56), c.weight(88, 56), {.transpose_b = true}, c.weight(1, 88)));
  });
  checks.add("linear layer in Hopper's broad tiles", DType::bf16, [](Case& c) {
    c.backward_from(matmul(c.activation(264, 136), c.weight(264, 136, 0.1F), {.transpose_b = true}));
  });
  checks.add_with_weights("product of transposes with a scale", [](Case& c) {
    c.backward_from(matmul(c.activation(21, 35), c.weight(21, 13), {.transpose_a = true, .scale = 0.5F}));
  });
  for (const int64_t rank : {3, 8}) {
    checks.add_with_weights(fmt::format("low-rank update of a window, rank {}", rank), [=](Case& c) {
      const Tensor x = c.activation(64, 40);
      const Tensor y = matmul(x, c.normal(96, 40), {.transpose_b = true});
      const Tensor low = matmul(x, c.weight(2 * rank, 40), {.transpose_b = true});
      matmul_into(y.col_range(48, 24), low.col_range(rank, rank), c.weight(24, rank),
                  {.transpose_b = true, .scale = 2, .accumulate = true});
      c.backward_from(y);
    });
  }
  checks.add("product into float32", DType::bf16, [](Case& c) {
    matmul_into(c.graph.temporary(DType::f32, 1, 256), c.normal(1, 72), c.normal(256, 72),
                {.transpose_b = true});
  });
}

}  // namespace hone
