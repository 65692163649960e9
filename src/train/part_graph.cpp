#include "train/part_graph.h"

#include "base/threads.h"

namespace hone {

void write_input(Engine& engine, const std::string& name, DType type, std::span<const float> values,
                 int64_t first) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  parallel_for(std::ssize(values), 1 << 16, [&](int64_t begin, int64_t end) {
    convert(&values[begin], DType::f32, &bytes[begin * size_of(type)], type, end - begin);
  });
  engine.write_bytes(name, bytes, first * size_of(type));
}

std::vector<float> read_output(Engine& engine, const std::string& name, int64_t count) {
  std::vector<float> values(count);
  engine.read_bytes(name, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace hone
