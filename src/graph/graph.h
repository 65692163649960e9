// A graph is a flat list of ops over numbered buffers, cut into segments.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/op.h"

namespace hone {

// Where a buffer lies. Kernels can reach the host's memory too, at the speed of the bus.
enum class Home : uint8_t { device, host, disk };

// Some rows of a buffer that is kept packed. The parts are in order, and cover it.
struct PackedPart {
  int64_t rows;
  Packing packing;
  int64_t offset;  // in bytes, as it is kept
  int64_t bytes;
};

// A named buffer is state: it outlives the program, and every graph that uses the name means the same
// memory. The rest are temporaries, which the plan packs into a scratch arena.
struct Buffer {
  std::string name;
  DType dtype;
  int64_t rows;
  int64_t cols;
  int block = -1;            // of the model, if a temporary was made inside one
  Home home = Home::device;  // of a temporary
  std::vector<PackedPart> packed_parts;
  bool is_kept_in_fp8 = false;  // as its codes, and then their scales

  [[nodiscard]] bool is_state() const { return !name.empty(); }
  [[nodiscard]] int64_t bytes() const { return rows * cols * size_of(dtype); }
};

// The host runs the segments in order, and may write inputs between them. One that `repeats` runs any
// number of times, zero included.
struct Segment {
  std::vector<Op> ops;
  bool repeats = false;
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;  // its tensors point at it
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  Tensor state(const std::string& name, DType dtype, int64_t rows, int64_t cols);
  Tensor temporary(DType dtype, int64_t rows, int64_t cols);
  Tensor temporary_like(const Tensor& other) { return temporary(other.dtype, other.rows, other.cols); }
  Tensor workspace(int64_t floats) { return temporary(DType::f32, 1, floats); }
  Tensor whole(int buffer);

  // For passes: a new temporary with the shape of a buffer, in no block.
  int twin_of(int buffer, Home home = Home::device);

  void add(const Op& op) { segments.back().ops.push_back(op); }
  void begin_segment(bool repeats = false) { segments.push_back({.repeats = repeats}); }
  [[nodiscard]] bool has_backward_segment() const { return segments.size() > 1 && !segments.back().repeats; }

  std::vector<Buffer> buffers;
  std::vector<Segment> segments{1};

  // A model is a chain of like blocks, and the passes that save memory treat each as a whole.
  int blocks = 0;
  bool is_in_block = false;  // the last of them

 private:
  std::map<std::string, int> named_;
};

}  // namespace hone
