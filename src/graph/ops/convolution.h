// Ops on pictures (see frames.h). Back ends run a convolution as the products of convolution_parts.h, so it
// gets their best kernels on every matrix unit.
#pragma once

#include "graph/frames.h"
#include "graph/tensor.h"

namespace hone {

class Gradients;

// The scratch that the parts work in.
struct ConvolutionRoom {
  Tensor patches;  // of one band of pixels
  Tensor sorted;   // the weight, or its gradient
  Tensor workspace;
};

// The weight is as PyTorch has it: [outputs, inputs * taps]. Going `backwards`, x is the gradient of the
// output, and `out` that of the input.
struct Convolution {
  static constexpr const char* name = "convolution";
  Tensor x, weight;
  Tensor bias;  // optional
  Tensor out;
  ConvolutionRoom room;
  ConvolutionForm form;
  bool backwards = false;
  bool accumulate = false;

  Operands operands() {
    return {reads(x),
            reads(weight),
            reads(bias),
            writes_or_adds(out, accumulate),
            scratches(room.patches),
            scratches(room.sorted),
            scratches(room.workspace)};
  }
  [[nodiscard]] double flops() const {
    return 2.0 * form.out().pixels() * static_cast<double>(weight.size());
  }
  void backward(Gradients& gradients) const;
};

// A band's patches take at most `band_bytes`.
constexpr int64_t usual_band_bytes = 256 << 20;
Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, ConvolutionForm form,
                int64_t band_bytes = usual_band_bytes);

// It adds to d_weight, which may be f32.
struct ConvolutionWeightBackward {
  static constexpr const char* name = "convolution_weight_backward";
  Tensor x, d_out, d_weight;
  ConvolutionRoom room;
  ConvolutionForm form;

  Operands operands() {
    return {reads(x),
            reads(d_out),
            updates(d_weight),
            scratches(room.patches),
            scratches(room.sorted),
            scratches(room.workspace)};
  }
  [[nodiscard]] double flops() const { return 2 * static_cast<double>(d_out.rows * d_weight.size()); }
};

// Row i of `out` is what each tap in turn brings to pixel `first` + i.
struct Patches {
  static constexpr const char* name = "patches";
  Tensor x, out;
  ConvolutionForm form;
  int first = 0;
  bool backwards = false;

  Operands operands() { return {reads(x), writes(out)}; }
};

// Moves a convolution's weight between its own order and one in which the inputs of a tap are neighbours.
struct SortTaps {
  static constexpr const char* name = "sort_taps";
  enum class Way : uint8_t {
    by_output,  // `sorted` is [outputs, taps * inputs]
    by_tap,     // [taps * outputs, inputs]
    back,       // the f32 `sorted` is by output, and is added to the weight
  };
  Tensor weight, sorted;  // dense
  int taps;
  Way way;

  Operands operands() {
    return way == Way::back ? Operands{updates(weight), reads(sorted)}
                            : Operands{reads(weight), writes(sorted)};
  }
  [[nodiscard]] int64_t inputs() const { return weight.cols / taps; }

  // The elements of `sorted` from one output to the next, and from one tap to the next.
  [[nodiscard]] int64_t output_step() const { return way == Way::by_tap ? inputs() : weight.cols; }
  [[nodiscard]] int64_t tap_step() const { return way == Way::by_tap ? weight.rows * inputs() : inputs(); }
};

// Each pixel of `small` fills a square of four in `large`. Going `backwards`, it becomes their sum.
struct Upsample {
  static constexpr const char* name = "upsample";
  Tensor small, large;
  Frames frames;  // of `small`
  bool backwards = false;

  Operands operands() {
    return backwards ? Operands{writes(small), reads(large)} : Operands{reads(small), writes(large)};
  }
  void backward(Gradients& gradients) const;
};

Tensor upsample(const Tensor& x, Frames frames);

}  // namespace hone
