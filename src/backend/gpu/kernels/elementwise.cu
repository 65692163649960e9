#include "backend/gpu/kernels/pieces.h"
#include "graph/place.h"

namespace hone::gpu::HONE_TARGET {

template <typename T, int n>
HONE_DEVICE void add(const AddParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto a = load_piece<n>(p.a.at<T>(row, col));
    const auto b = load_piece<n>(p.b.at<T>(row, col));
    put<n>(p.out.at<T>(row, col), [&](int i) { return a[i] + b[i]; });
  });
}
HONE_ROW_KERNELS(add, AddParameters, row_threads, 4)

template <typename T, int n>
HONE_DEVICE void copy(const CopyParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_piece<n>(p.x.at<T>(row, col));
    put<n>(p.out, row, col, [&](int i) { return x[i]; });
  });
}
HONE_ROW_KERNELS(copy, CopyParameters, row_threads, 4)

template <typename T, int n>
HONE_DEVICE void fill(const FillParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    put<n>(p.out.at<T>(row, col), [&](int) { return p.value; });
  });
}
HONE_ROW_KERNELS(fill, FillParameters, row_threads, 4)

// The hardware's logarithm has an absolute error, which near 1 could even change its sign.
HONE_DEVICE float minus_log(float x) {
  const float gap = 1 - x;
  return gap < 0x1p-6F ? gap * (1 + gap * (0.5F + gap * (1.0F / 3))) : -fast_log(x);
}

template <typename T, int n>
HONE_DEVICE void fill_normal(const FillNormalParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t /*row*/, int64_t col) {
    put<n>(p.out.at<T>(0, col), [&](int i) {
      const float radius = fast_sqrt(2 * minus_log(random::uniform(random::draw_long(p.key, 2 * (col + i)))));
      const float turns = random::uniform(random::draw_long(p.key, 2 * (col + i) + 1));
      return p.deviation * radius * -fast_cos_turns(turns - 0.5F);
    });
  });
}
HONE_ROW_KERNELS(fill_normal, FillNormalParameters, row_threads, 4)

template <int n>
HONE_DEVICE void accumulate(const AccumulateParameters& p) {
  const random::Key key = random::draw(*p.key.at<random::Key>(0), p.site);
  for_each_piece<n>(p.extent, [&](int64_t /*row*/, int64_t col) {
    const auto x = load_piece<n>(p.x.at<Bf16>(0, col));
    const auto total = load_piece<n>(p.total.at<Bf16>(0, col));
    put<n>(p.total.at<Bf16>(0, col), [&](int i) {
      return round_stochastically<Bf16>(total[i] + x[i], random::draw_long(key, col + i));
    });
  });
}
HONE_KERNEL(accumulate_bf16, AccumulateParameters, row_threads, 4) { accumulate<piece_bytes / 2>(p); }
HONE_KERNEL(accumulate_bf16_narrow, AccumulateParameters, row_threads, 4) { accumulate<1>(p); }

template <typename T, int n>
HONE_DEVICE void dropout(const DropoutParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_piece<n>(p.x.at<T>(row, col));
    const Place& place = *reinterpret_cast<const Place*>(p.places.at<int>(row));
    const random::Key key =
        random::token_key(*p.key.at<random::Key>(0), p.site, place.example, place.position);
    const auto kept = [&](int i) { return random::draw(key, col + i) >= p.threshold ? x[i] * p.scale : 0; };
    put<n>(p.out.at<T>(row, col), kept, p.accumulate);
  });
}
HONE_ROW_KERNELS(dropout, DropoutParameters, row_threads, 4)

}  // namespace hone::gpu::HONE_TARGET
