#include "thread_rank.h"

#include <gtest/gtest.h>

#include <barrier>
#include <map>
#include <thread>

namespace hone::test {
namespace {

using Bytes = std::vector<std::byte>;

struct Table {
  explicit Table(int count) : meeting(count), offers(count) {}

  std::barrier<> meeting;
  std::vector<Bytes> offers;
};

class Steps final : public Executable {
 public:
  void run() override {
    for (const auto& step : steps) step();
  }
  std::vector<double> run_timed() override { return {}; }

  std::vector<std::function<void()>> steps;
};

class ThreadRank final : public Device {
 public:
  ThreadRank(std::string_view spec, Ranks ranks, Table& table)
      : inner_(open_device(spec)), ranks_(ranks), table_(table) {}

  [[nodiscard]] std::string name() const override { return inner_->name(); }
  [[nodiscard]] bool is_gpu() const override { return inner_->is_gpu(); }
  [[nodiscard]] std::string target() const override { return inner_->target(); }
  [[nodiscard]] bool has_fp8() const override { return inner_->has_fp8(); }
  [[nodiscard]] int64_t free_bytes() const override { return inner_->free_bytes(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return inner_->allocate(bytes); }
  void write(std::byte* to, std::span<const std::byte> from) override { inner_->write(to, from); }
  void read(std::span<std::byte> to, const std::byte* from) override { inner_->read(to, from); }

  std::unique_ptr<Executable> prepare(std::vector<Op> ops) override {
    auto all = std::make_unique<Steps>();
    for (const Op& op : ops) {
      if (const auto* collective = std::get_if<Collective>(&op)) {
        all->steps.emplace_back([this, it = *collective] { start(it); });
      } else if (const auto* await = std::get_if<AwaitCollective>(&op)) {
        all->steps.emplace_back([this, it = await->collective] { finish(it); });
      } else {
        all->steps.emplace_back([one = std::shared_ptr(inner_->prepare({op}))] { one->run(); });
      }
    }
    return all;
  }

 private:
  [[nodiscard]] Bytes share_of(const Collective& op) const {
    if (op.part) return {op.part.data, op.part.data + op.part.bytes()};
    const auto [begin, end] =
        (op.kind == Collective::Kind::gather ? ranks_ : Ranks{}).part_of(op.whole.bytes());
    return {op.whole.data + begin, op.whole.data + end};
  }

  static void spoil(const Tensor& row) { std::fill_n(row.data, row.bytes(), std::byte{0xff}); }

  void start(const Collective& op) {
    if (ranks_.own % 2 == 1) return;
    early_[op.ticket] = share_of(op);
    spoil(op.whole);
  }

  void finish(const Collective& op) {
    table_.offers[ranks_.own] = ranks_.own % 2 == 1 ? share_of(op) : early_.at(op.ticket);
    table_.meeting.arrive_and_wait();
    spoil(op.whole);
    if (op.kind == Collective::Kind::gather) {
      std::byte* next = op.whole.data;
      for (const Bytes& offer : table_.offers) next = std::ranges::copy(offer, next).out;
      EXPECT_EQ(next, op.whole.data + op.whole.bytes());
    } else {
      add_up(op.whole, (op.kind == Collective::Kind::sum ? Ranks{} : ranks_).part_of(op.whole.cols));
    }
    table_.meeting.arrive_and_wait();
  }

  void add_up(const Tensor& row, Ranges::Run run) const {
    const int64_t first = run.begin * size_of(row.dtype);
    std::vector<float> sums(run.size()), values(run.size());
    for (const Bytes& offer : table_.offers) {
      ASSERT_EQ(offer.size(), row.bytes());
      convert(&offer[first], row.dtype, values.data(), DType::f32, run.size());
      std::ranges::transform(sums, values, sums.begin(), std::plus());
    }
    convert(sums.data(), DType::f32, row.data + first, row.dtype, run.size());
  }

  std::unique_ptr<Device> inner_;
  Ranks ranks_;
  Table& table_;
  std::map<int, Bytes> early_;  // by ticket
};

}  // namespace

void on_threads(int count, std::string_view device, const std::function<void(Device&, Ranks)>& work) {
  Table table(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int own = 0; own < count; ++own) {
    threads.emplace_back([&, own] {
      ThreadRank rank(device, {own, count}, table);
      work(rank, {own, count});
    });
  }
}

}  // namespace hone::test
