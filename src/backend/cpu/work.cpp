#include "backend/cpu/work.h"

#include <algorithm>

#include "base/threads.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace hone::cpu {
namespace {

#ifdef __x86_64__
class DenormalsAsZero {
 public:
  DenormalsAsZero() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  DenormalsAsZero(const DenormalsAsZero&) = delete;
  DenormalsAsZero& operator=(const DenormalsAsZero&) = delete;
  ~DenormalsAsZero() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
};
#else
struct DenormalsAsZero {};  // Arm's cores handle them at full speed.
#endif

}  // namespace

void spread(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    [[maybe_unused]] const DenormalsAsZero mode;
    body(begin, end);
  });
}

void for_each_row(int64_t rows, int64_t cols, const std::function<void(int64_t)>& body) {
  spread(rows, least_work / cols, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

void for_each_run(const Tensor& shape, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  constexpr int64_t longest = 4 * least_work;
  const int64_t runs = ceil_div(shape.cols, longest);
  for_each_row(shape.rows * runs, shape.cols, [&](int64_t run) {
    const int64_t first = run % runs * longest;
    body(run / runs, first, std::min(first + longest, shape.cols));
  });
}

Tensor matrix_at(void* data, DType type, int64_t rows, int64_t cols, int64_t stride) {
  return {.dtype = type, .rows = rows, .cols = cols, .stride = stride, .data = static_cast<std::byte*>(data)};
}

}  // namespace hone::cpu
