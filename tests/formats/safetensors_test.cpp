#include "formats/safetensors.h"

#include <gmock/gmock.h>

#include <map>
#include <numeric>
#include <random>
#include <set>

#include "support/errors.h"
#include "support/files.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string file_with(std::string_view header, std::string_view data) {
  std::string file;
  for (int i = 0; i < 8; ++i) file += static_cast<char>(header.size() >> (8 * i));
  return file.append(header).append(data);
}

std::string entry(std::string_view name, std::string_view type, std::string_view shape,
                  std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type, shape, offsets);
}

template <typename... Entries>
std::string header_of(const std::string& first, const Entries&... rest) {
  return (("{" + first) + ... + ("," + std::string(rest))) + "}";
}

TensorToWrite tensor(std::string name, DType dtype, std::vector<int64_t> shape, const std::string& bytes) {
  return {std::move(name), dtype, std::move(shape), [bytes](AtomicFile& file) { file.write(bytes); }};
}

TensorToWrite floats(std::string name, int64_t count, char filler = 'x') {
  return tensor(std::move(name), DType::f32, {count}, std::string(4 * count, filler));
}

std::string text_of(const StoredTensor& stored) {
  return {reinterpret_cast<const char*>(stored.bytes.data()), stored.bytes.size()};
}

int64_t product(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

class Safetensors : public testing::Test {
 protected:
  // Every refusal must name the file.
  std::string refusal_of(const std::string& contents) {
    const Path file = folder.write("weights.safetensors", contents);
    std::string message = test::refusal([&] { TensorFiles::open(file); });
    EXPECT_THAT(message, StartsWith(file.string() + ": "));
    return message;
  }

  std::string model_refusal() {
    return test::refusal([&] { TensorFiles::open_model(folder.path()); });
  }

  void write_index(std::string_view weight_map) {
    folder.write("model.safetensors.index.json", fmt::format(R"({{"weight_map": {}}})", weight_map));
  }

  std::set<std::string> listing() {
    std::set<std::string> names;
    for (const auto& item : std::filesystem::directory_iterator(folder.path())) {
      names.insert(item.path().filename());
    }
    return names;
  }

  test::TempFolder folder;
};

TEST_F(Safetensors, WritesTheBytesThatThePythonLibraryWrites) {
  write_safetensors(folder / "a",
                    {tensor("a", DType::f16, {1}, "ab"), tensor("b", DType::bf16, {2}, "abcd"),
                     tensor("c", DType::i32, {}, "abcd"), tensor("z", DType::f32, {1, 2}, "abcdefgh"),
                     tensor("é\"", DType::f32, {0, 3}, ""), tensor("d.10", DType::f32, {1}, "abcd")});
  // What safetensors 0.8 wrote for the same tensors.
  EXPECT_EQ(read_file(folder / "a"),
            std::string("x\1\0\0\0\0\0\0", 8) +
                R"({"__metadata__":{"format":"pt"},"d.10":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},)"
                R"("z":{"dtype":"F32","shape":[1,2],"data_offsets":[4,12]},)"
                R"("é\"":{"dtype":"F32","shape":[0,3],"data_offsets":[12,12]},)"
                R"("c":{"dtype":"I32","shape":[],"data_offsets":[12,16]},)"
                R"("b":{"dtype":"BF16","shape":[2],"data_offsets":[16,20]},)"
                R"("a":{"dtype":"F16","shape":[1],"data_offsets":[20,22]}}       abcdabcdefghabcdabcdab)");
}

TEST_F(Safetensors, AWriterThatMiscountsIsABug) {
  EXPECT_THROW(write_safetensors(folder / "a", {tensor("w", DType::f32, {2}, "abcd")}), std::logic_error);
  EXPECT_THROW(write_model(folder.path(), {floats("w", 1), floats("w", 1)}, 4), std::logic_error);
}

TEST_F(Safetensors, ListsTypesThatWeDoNotComputeIn) {
  const std::string header = header_of(entry("w", "BF16", "1,2", "3,7"), entry("mask", "BOOL", "3", "0,3"),
                                       R"("__metadata__":{"shape":"any","note":"text"})");
  const TensorFiles files = TensorFiles::open(folder.write("a", file_with(header, "101abcd")));
  ASSERT_EQ(files.tensors().size(), 2);
  EXPECT_EQ(files.find("mask")->type, "BOOL");
  EXPECT_EQ(files.find("mask")->dtype, std::nullopt);
  EXPECT_EQ(files.find("w")->dtype, DType::bf16);
  EXPECT_EQ(text_of(*files.find("w")), "abcd");
  EXPECT_EQ(files.find("v"), nullptr);
  EXPECT_EQ(files.find("x"), nullptr);
}

TEST_F(Safetensors, ATensorIsAViewThatOutlivesItsFiles) {
  write_safetensors(folder / "a", {floats("w", 2)});
  const StoredTensor kept = *TensorFiles::open(folder / "a").find("w");
  EXPECT_EQ(kept.bytes.data(), kept.mapping.bytes().last(8).data());
  EXPECT_EQ(text_of(kept), "xxxxxxxx");
}

TEST_F(Safetensors, ALyingHeaderIsRefusedWithItsCause) {
  const std::string first = entry("a", "F32", "1", "0,4");
  const std::map<std::string, std::string> causes{
      {header_of(entry("a", "F32", "3", "0,8")), "needs 12 bytes"},
      {header_of(entry("a", "F32", "3", "0,12")), "truncated"},
      {header_of(entry("a", "F32", "2", "8,0")), "not a start and an end"},
      {header_of(entry("a", "F32", "2", "8")), "not a start and an end"},
      {header_of(entry("a", "F32", "2", "0,18446744073709551615")), "not a list of counts"},
      {header_of(entry("a", "F32", "-2,-1", "0,8")), "not a list of counts"},
      {header_of(entry("a", "F32", "2.0", "0,8")), "not a list of counts"},
      {header_of(entry("a", "F32", "4611686018427387906", "0,8")), "too large"},  // 8 bytes, modulo 2^64
      {header_of(entry("a", "F32", "0,4294967296,4294967296", "0,0")), "too large"},
      {header_of(entry("a", "F4", "17", "0,8")), "whole number of bytes"},
      {header_of(entry("a", "F33", "2", "0,8")), R"(unknown type "F33")"},
      {header_of(first, entry("b", "F32", "1", "2,6")), R"("a" and "b" overlap)"},
      {header_of(first, entry("b", "F16", "1", "6,8")), R"(2 bytes before "b")"},
      {header_of(first, entry("a", "F32", "1", "4,8")), R"(lists "a" twice)"},
      {header_of(first), "the last 4 bytes"},
      {R"({"a":{"shape":[2],"data_offsets":[0,8]}})", R"(has no "dtype")"},
      {R"({"a":{"dtype":"F32","data_offsets":[0,8]}})", R"(has no "shape")"},
      {R"({"a":[1]})", "not by an object"},
      {R"({"a":1})", "not by an object"},
      {R"({"a":)", "not valid JSON"},
      {R"({"a":)" + std::string(5000, '['), "levels deep"},
      {"[]", "no JSON object"},
  };
  for (const auto& [header, cause] : causes) {
    EXPECT_THAT(refusal_of(file_with(header, "12345678")), HasSubstr(cause)) << header;
  }
}

TEST_F(Safetensors, OtherKindsOfFileAreNamed) {
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal_of("PK\3\4 and so on"), HasSubstr("torch.save"));
  EXPECT_THAT(refusal_of("GGUF and so on"), HasSubstr("GGUF"));
  EXPECT_THAT(refusal_of("<!doctype html>"), HasSubstr("not a safetensors file"));
}

TEST_F(Safetensors, EveryTruncationIsRefusedAsOne) {
  const std::string whole = file_with(header_of(entry("a", "F32", "2", "0,8")), "12345678");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST_F(Safetensors, ADamagedHeaderIsRefusedOrStillCoversTheDataExactly) {
  const std::string header = header_of(R"("__metadata__":{"format":"pt"})", entry("a", "F32", "2,3", "0,24"),
                                       entry("b", "F16", "4", "24,32"));
  constexpr std::string_view letters = R"(0123456789-.e,:"[]{} F\)";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 600; ++round) {
    std::string damaged = header;
    for (int edits = 1 + round % 2; edits > 0; --edits) {
      damaged.replace(random() % damaged.size(), random() % 2, 1, letters[random() % letters.size()]);
    }
    try {
      const TensorFiles files =
          TensorFiles::open(folder.write("a", file_with(damaged, std::string(32, 'x'))));
      std::string data;
      for (const StoredTensor& stored : files.tensors()) {
        EXPECT_EQ(std::ssize(stored.bytes), product(stored.shape) * size_of(stored.dtype.value())) << damaged;
        data += text_of(stored);
      }
      EXPECT_EQ(data, std::string(32, 'x')) << damaged;
      ++accepted;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), StartsWith((folder / "a").string()));
    }
  }
  EXPECT_GT(accepted, 10);
}

TEST_F(Safetensors, AnyModelComesBackAsItWasWrittenHoweverItIsSharded) {
  std::mt19937 random(2);
  for (int round = 0; round < 40; ++round) {
    std::vector<TensorToWrite> tensors;
    std::map<std::string, std::string> contents;
    for (size_t i = random() % 8; i > 0; --i) {
      const auto dtype = static_cast<DType>(random() % 4);
      std::vector<int64_t> shape(random() % 4);
      for (int64_t& size : shape) size = static_cast<int64_t>(random() % 5);
      std::string bytes(product(shape) * size_of(dtype), ' ');
      for (char& byte : bytes) byte = static_cast<char>(random());
      tensors.push_back(tensor(fmt::format("layers.{}\n.{}", random() % 20, i), dtype, shape, bytes));
      contents[tensors.back().name] = bytes;
    }
    write_model(folder.path(), tensors, static_cast<int64_t>(1 + random() % 100));

    const TensorFiles files = TensorFiles::open_model(folder.path());
    ASSERT_EQ(files.tensors().size(), tensors.size());
    for (const TensorToWrite& written : tensors) {
      const StoredTensor* stored = files.find(written.name);
      ASSERT_NE(stored, nullptr);
      EXPECT_EQ(stored->dtype, written.dtype);
      EXPECT_EQ(stored->shape, written.shape);
      EXPECT_EQ(text_of(*stored), contents[written.name]);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(stored->bytes.data()) % size_of(written.dtype), 0);
    }
  }
}

TEST_F(Safetensors, ShardsFillInOrderAndAnOversizedTensorGetsItsOwn) {
  write_model(folder.path(), {floats("c", 1), floats("huge", 9), floats("b", 2), floats("a", 1)}, 12);
  EXPECT_EQ(read_file(folder / "model.safetensors.index.json"), R"({
  "metadata": {
    "total_parameters": 13,
    "total_size": 52
  },
  "weight_map": {
    "a": "model-00003-of-00003.safetensors",
    "b": "model-00002-of-00003.safetensors",
    "c": "model-00002-of-00003.safetensors",
    "huge": "model-00001-of-00003.safetensors"
  }
}
)");
}

TEST_F(Safetensors, NewWeightsReplaceThoseOfTheOtherFormAndNothingElse) {
  folder.write("adapter_model.safetensors", "kept");
  write_model(folder.path(), {floats("a", 1), floats("b", 1)});
  write_model(folder.path(), {floats("a", 1), floats("b", 1)}, 4);
  EXPECT_THAT(listing(), ElementsAre("adapter_model.safetensors", "model-00001-of-00002.safetensors",
                                     "model-00002-of-00002.safetensors", "model.safetensors.index.json"));
  write_model(folder.path(), {floats("a", 1), floats("b", 1)});
  EXPECT_THAT(listing(), ElementsAre("adapter_model.safetensors", "model.safetensors"));
}

TEST_F(Safetensors, AFailureInTheLastShardLeavesAllTheOldWeights) {
  write_model(folder.path(), {floats("a", 1, 'o'), floats("b", 1, 'o')}, 4);
  const std::set<std::string> before = listing();
  const TensorToWrite failing{"b", DType::f32, {1}, [](AtomicFile&) { fail("the disk is full"); }};
  EXPECT_THROW(write_model(folder.path(), {floats("a", 1, 'n'), failing}, 4), RunError);
  EXPECT_EQ(listing(), before);
  EXPECT_EQ(text_of(*TensorFiles::open_model(folder.path()).find("a")), "oooo");
}

TEST_F(Safetensors, ALyingIndexIsRefusedWithItsCause) {
  write_safetensors(folder / "one", {floats("a", 1)});
  write_safetensors(folder / "two", {floats("b", 1), floats("c", 1)});
  const std::map<std::string, std::string> causes{
      {R"({"a": "one", "z": "one"})", R"(places "z" in one, which does not hold it)"},
      {R"({"a": "one", "b": "two"})", R"(does not place "c" in two)"},
      {R"({"a": "two", "b": "one", "c": "two"})", R"(does not place "a" in one)"},
      {R"({"a": 1})", "not a string"},
      {"{}", "weight_map"},
      {"[", "not valid JSON"},
  };
  for (const auto& [weight_map, cause] : causes) {
    write_index(weight_map);
    EXPECT_THAT(model_refusal(), AllOf(HasSubstr("index.json: "), HasSubstr(cause)));
  }
  write_index(R"({"a": "three"})");
  EXPECT_THAT(model_refusal(), HasSubstr("three: cannot be read"));
}

TEST_F(Safetensors, AnIndexCannotNameAFileOutsideItsFolder) {
  write_safetensors(folder / "one", {floats("a", 1)});
  const std::string round_trip = "../" + folder.path().filename().string() + "/one";
  for (const std::string& name : std::vector<std::string>{round_trip, folder / "one", "x/../one",
                                                          R"(..\\one)", "C:one", R"(one\u0000)", ""}) {
    write_index(fmt::format(R"({{"a": "{}"}})", name));
    EXPECT_THAT(model_refusal(), HasSubstr("inside the model's folder")) << name;
  }
}

TEST_F(Safetensors, AFolderWithoutUsableWeightsSaysWhatToDo) {
  EXPECT_THAT(model_refusal(), AllOf(HasSubstr("has no weights"), HasSubstr("pytorch_model.bin")));
}

}  // namespace
}  // namespace hone
