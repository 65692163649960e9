// One rank of the tests of collectives: collective_rank DEVICE SCENE [RANKS TO START]
#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <thread>

#include "backend/choice.h"
#include "base/error.h"
#include "ranks/team.h"

namespace hone {
namespace {

using Bytes = std::vector<std::byte>;
using enum Collective::Kind;

// Of many magnitudes, so that another order of adding would give other bits.
Bytes input_of(int rank, DType type, int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] =
        static_cast<float>((i * 7919 + rank * 104729) % 2003 - 1001) / static_cast<float>(1 + i % 97 + rank);
  Bytes bytes(count * size_of(type));
  if (type == DType::u8) {
    std::memcpy(bytes.data(), values.data(), bytes.size());
  } else {
    convert(values.data(), DType::f32, bytes.data(), type, count);
  }
  return bytes;
}

Bytes sum_of_inputs(int ranks, DType type, int64_t count) {
  std::vector<float> totals(count);
  std::vector<float> term(count);
  for (int rank = 0; rank < ranks; ++rank) {
    convert(input_of(rank, type, count).data(), type, term.data(), DType::f32, count);
    for (int64_t i = 0; i < count; ++i) totals[i] += term[i];
  }
  Bytes bytes(count * size_of(type));
  convert(totals.data(), DType::f32, bytes.data(), type, count);
  return bytes;
}

// Collectives that are all under way at once, and are awaited from the last to the first.
class Batch {
 public:
  Batch(Device& device, Ranks ranks) : device_(device), ranks_(ranks) {}

  void add_sum(DType type, int64_t count) {
    const Tensor whole = tensor_of(type, input_of(ranks_.own, type, count));
    add({sum, whole}, whole, sum_of_inputs(ranks_.count, type, count));
  }

  void add_sum_of_part(DType type, int64_t each) {
    const Tensor whole = tensor_of(type, input_of(ranks_.own, type, each * ranks_.count));
    const Bytes all = sum_of_inputs(ranks_.count, type, each * ranks_.count);
    const Tensor own = own_part_of(whole);
    const auto first = all.begin() + (own.data - whole.data);
    add({sum_of_part, whole}, own, {first, first + own.bytes()});
  }

  void add_gather(DType type, int64_t each, bool in_place) {
    Bytes all;
    for (int rank = 0; rank < ranks_.count; ++rank)
      std::ranges::copy(input_of(rank, type, each), std::back_inserter(all));
    const Tensor whole = tensor_of(type, Bytes(all.size()));
    const Bytes own = input_of(ranks_.own, type, each);
    if (in_place) device_.write(own_part_of(whole).data, own);
    add({gather, whole, in_place ? Tensor() : tensor_of(type, own)}, whole, all);
  }

  void add_all_to_all(DType type, int64_t each) {
    Bytes wanted;
    for (int rank = 0; rank < ranks_.count; ++rank) {
      const Bytes sent = input_of(rank, type, each * ranks_.count);
      std::copy_n(sent.begin() + ranks_.own * each * size_of(type), each * size_of(type),
                  std::back_inserter(wanted));
    }
    const Tensor whole = tensor_of(type, Bytes(wanted.size()));
    add({Collective::Kind::all_to_all, whole,
         tensor_of(type, input_of(ranks_.own, type, each * ranks_.count))},
        whole, wanted);
  }

  void start() { run(false); }

  void check() {
    run(true);
    for (const auto& [op, result, wanted] : entries_) {
      Bytes got(wanted.size());
      device_.read(got, result.data);
      if (got != wanted) fail("collective {}, of {} elements, is wrong", op.ticket, op.whole.size());
    }
  }

 private:
  struct Entry {
    Collective op;
    Tensor result;
    Bytes wanted;
  };

  Tensor tensor_of(DType type, const Bytes& bytes) {
    const int64_t count = std::ssize(bytes) / size_of(type);
    std::byte* data = memory_.emplace_back(device_.allocate(std::ssize(bytes))).get();
    device_.write(data, bytes);
    return {.dtype = type, .rows = 1, .cols = count, .stride = count, .data = data};
  }

  [[nodiscard]] Tensor own_part_of(const Tensor& whole) const {
    const int64_t each = whole.cols / ranks_.count;
    return whole.col_range(ranks_.own * each, each);
  }

  void add(Collective op, const Tensor& result, Bytes wanted) {
    op.ticket = static_cast<int>(entries_.size());
    entries_.push_back({op, result, std::move(wanted)});
  }

  void run(bool awaits) {
    std::vector<Op> ops;
    ops.reserve(2 * entries_.size());
    for (const Entry& entry : entries_) ops.emplace_back(entry.op);
    for (size_t i = entries_.size(); awaits && i-- > 0;) ops.emplace_back(AwaitCollective{entries_[i].op});
    device_.prepare(ops)->run();
  }

  Device& device_;
  Ranks ranks_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::vector<Entry> entries_;
};

void check_every_kind(Device& device, Ranks ranks) {
  Batch batch(device, ranks);
  for (const int64_t count : {1, 2, 1001}) {
    for (const DType type : {DType::f32, DType::bf16}) {
      batch.add_sum(type, count);
      batch.add_sum_of_part(type, count);
      batch.add_all_to_all(type, count);
    }
    for (const bool in_place : {false, true}) {
      batch.add_gather(DType::u8, count, in_place);
      batch.add_gather(DType::bf16, count, in_place);
    }
  }
  batch.add_sum(DType::f32, (1 << 20) + 1);  // on two ranks, one part ends where a piece does
  batch.add_gather(DType::u8, (2 << 20) + 3, false);
  batch.add_all_to_all(DType::bf16, (1 << 20) + 3);
  batch.check();
}

void check_one_sum(Device& device, Ranks ranks) {
  Batch batch(device, ranks);
  batch.add_sum(DType::f32, 100);
  batch.check();
}

void play(std::string_view scene, Device& device, Team& team) {
  const Ranks ranks = team.ranks();
  if (scene == "every_kind") check_every_kind(device, ranks);
  if (scene == "late") {
    if (team.leads()) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    const std::clock_t start = std::clock();
    check_one_sum(device, ranks);
    if (std::clock() - start > CLOCKS_PER_SEC / 8) fail("the wait kept a core busy");
  }
  if (scene == "killed") {
    team.meet("ready");
    if (ranks.own == 1) std::raise(SIGKILL);
    check_one_sum(device, ranks);
  }
  if (scene == "failing" && ranks.own == 1) {
    static Batch batch(device, ranks);  // its memory must outlive the collective
    batch.add_sum(DType::f32, 2);
    batch.start();
    fail("this rank fails in a collective that no other has started");
  }
}

}  // namespace
}  // namespace hone

int main(int count, char** words) {
  using namespace hone;
  const std::vector<std::string> arguments(words + 1, words + count);
  const Launch launch = read_launch(count > 3 ? std::optional(std::stoi(words[3])) : std::nullopt);
  Team team(launch, arguments, 30);
  try {
    const auto device = choose_device(arguments.at(0), launch.on_node).device;
    const std::string engine = device->join(team);
    play(arguments.at(1), *device, team);
    device->leave();
    if (team.leads()) fmt::print("{} ranks agree through {}\n", team.ranks().count, engine);
  } catch (const InputError& error) {
    team.abandon(2, error.what());
  } catch (const RunError& error) {
    team.abandon(1, error.what());
  }
  team.leave();
}
