#include "backend/collectives/engine.h"

#include <thread>

#include "backend/device.h"
#include "base/error.h"
#include "base/progress.h"
#include "ranks/team.h"

namespace hone {

void agree_on_engine(Team& team, std::string_view kind) {
  const std::vector<std::string> kinds = team.exchange("engine", kind);
  for (int rank = 1; rank < team.ranks().count; ++rank) {
    if (kinds[rank] == kinds[0]) continue;
    refuse("{} would use {}, and {} {}\n  All ranks need the same kind of device, and the same library.",
           team.name_of(0), kinds[0], team.name_of(rank), kinds[rank]);
  }
}

void let_team_speak_first() {
  const progress::Waiting waiting;
  std::this_thread::sleep_for(std::chrono::seconds(3));
}

void try_collectives(Device& device, Ranks ranks, std::string_view engine) {
  using enum Collective::Kind;
  constexpr int64_t each = 256;
  const int64_t count = each * ranks.count;
  const auto memory = device.allocate(count * size_of(DType::f32));
  const Tensor whole{.rows = 1, .cols = count, .stride = count, .data = memory.get()};
  const auto value = [](int64_t rank, int64_t i) { return static_cast<float>(rank % 61 + i % 7); };

  for (const Collective::Kind kind : {sum, sum_of_part, gather}) {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = value(ranks.own, i);
    device.write(whole.data, std::as_bytes(std::span(values)));
    const Collective op{kind, whole};
    const auto trial = device.prepare({op, AwaitCollective{op}});
    trial->run();
    device.read(std::as_writable_bytes(std::span(values)), whole.data);

    for (int64_t i = 0; i < count; ++i) {
      if (kind == sum_of_part && i / each != ranks.own) continue;
      float wanted = kind == gather ? value(i / each, i) : 0;
      for (int rank = 0; kind != gather && rank < ranks.count; ++rank) wanted += value(rank, i);
      if (values[i] == wanted) continue;
      fail(
          "a trial {} through {} gave {} where {} is right\n  The links between the ranks cannot be trusted.",
          kind == gather ? "gather" : "sum", engine, values[i], wanted);
    }
  }
}

}  // namespace hone
