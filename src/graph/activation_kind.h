// GPU kernels include this file too.
#pragma once

namespace hone {

enum class ActivationKind : int { silu, gelu_tanh, gelu_erf, relu, clamp, quick_gelu, tanh };

}  // namespace hone
