// For kernels in which an element is needed together with a partner.
#pragma once

#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

// Two pieces, as one run of 2n elements.
template <typename T, int n>
struct TwoPieces {
  Piece<T, n> front, back;

  HONE_DEVICE float operator[](int i) const { return i < n ? front[i % n] : back[i % n]; }
};

// The second piece starts `apart` elements after the first.
template <int n, typename T>
HONE_DEVICE TwoPieces<T, n> load_two(const T* address, int apart = n) {
  return {load_piece<n>(address), load_piece<n>(address + apart)};
}

template <int n, typename T, typename Element>
HONE_DEVICE void put_two(T* address, Element element, int apart = n) {
  put<n>(address, element);
  put<n>(address + apart, [&](int i) { return element(n + i); });
}

}  // namespace hone::gpu::HONE_TARGET
