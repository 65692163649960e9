#include "backend/gpu/kernels/pick.h"
#include "backend/gpu/kernels/result.h"

namespace hone::gpu::HONE_TARGET {

template <typename T>
HONE_DEVICE void sum_parts(const SumPartsParameters& p) {
  const Matrix& out = p.result.out;
  const int size = out.rows * out.cols;
  const int index = block_x() * sum_parts_threads + thread_index();
  if (index >= size) return;
  float sum = 0;
#pragma unroll 1
  for (int first = 0; first < p.count; first += 16) {
    float terms[16];  // on their way together
#pragma unroll
    for (int i = 0; i < 16; ++i) terms[i] = first + i < p.count ? p.parts[(first + i) * size + index] : 0;
#pragma unroll
    for (const float term : terms) sum += term;
  }
  write_element<T>(p.result, index / out.cols, index % out.cols, sum);
}

HONE_KERNEL(sum_parts_f32, ManySums, sum_parts_threads, 4) { sum_parts<float>(pick(p.sums, block_y())); }
HONE_KERNEL(sum_parts_bf16, ManySums, sum_parts_threads, 4) { sum_parts<Bf16>(pick(p.sums, block_y())); }

}  // namespace hone::gpu::HONE_TARGET
