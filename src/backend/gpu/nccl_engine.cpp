#include "backend/gpu/nccl_engine.h"

#include <algorithm>

#include "backend/gpu/nccl_api.h"
#include "base/progress.h"
#include "base/system.h"
#include "ranks/team.h"

namespace hone::gpu {
namespace nccl {

std::string Api::describe(int status) const {
  const std::string_view kind = library.function<ErrorText>("ncclGetErrorString")(status);
  std::string last = library.function<LastError>("ncclGetLastError")(nullptr);
  last.erase(last.find_last_not_of(" \n") + 1);
  return last.empty() ? std::string(kind) : fmt::format("{}\n  Its last error: {}", kind, last);
}

namespace {

class NcclEngine final : public CollectiveEngine {
 public:
  NcclEngine(const Library& library, std::string name, Team& team, std::function<Handle()> stream)
      : api_{library}, name_(std::move(name)), team_(team), stream_(std::move(stream)) {
    agree_on_engine(team, name_);
    const Id id = shared_id();
    const progress::Waiting waiting;
    stream_();
    const int status = api_.join.status(&communicator_, team.ranks().count, id, team.ranks().own);
    if (status != 0) explain_failed_join(status);
    progress::note();
  }
  NcclEngine(const NcclEngine&) = delete;
  NcclEngine& operator=(const NcclEngine&) = delete;

  // This ends the kernels that wait for other ranks, so that the card can be let go.
  ~NcclEngine() override {
    if (communicator_ != nullptr) std::ignore = api_.abort.status(communicator_);
  }

  [[nodiscard]] std::string name() const override {
    int version = 0;
    api_.version(&version);
    return fmt::format("{} {}.{}.{}", name_, version / 10000, version / 100 % 100, version % 100);
  }

  void run(const Collective& op) override {
    Handle stream = stream_();
    try {
      int status = 0;
      api_.late_error(communicator_, &status);
      if (status != 0) fail("an earlier collective of {}'s failed: {}", name_, api_.describe(status));
      enqueue(op, stream);
    } catch (const RunError&) {
      let_team_speak_first();
      throw;
    }
  }

  void leave() override {
    team_.meet("engine");
    const progress::Waiting waiting;
    stream_();
    api_.leave(std::exchange(communicator_, nullptr));
  }

 private:
  [[nodiscard]] Id shared_id() const {
    Id id{};
    stream_();
    if (team_.leads()) api_.make_id(&id);
    const std::string text = team_.first_of("engine", {id.bytes.data(), team_.leads() ? id.bytes.size() : 0});
    expect(text.size() == id.bytes.size(), "a whole id from rank 0");
    std::ranges::copy(text, id.bytes.begin());
    return id;
  }

  [[noreturn]] void explain_failed_join(int status) const {
    const std::string cause = api_.describe(status);
    if (status == Api::invalid_usage &&
        (cause.find("Duplicate GPU") != std::string::npos || cause.find("same GPU") != std::string::npos)) {
      refuse(
          "two ranks have the same card, and {} needs one for each: {}\n"
          "  Start no more ranks on a node than it has cards, and give --device no card's number.",
          name_, cause);
    }
    let_team_speak_first();
    fail(
        "ncclCommInitRank failed: {}\n"
        "  NCCL_DEBUG=INFO says more. Between nodes, NCCL_SOCKET_IFNAME names the network interface.",
        cause);
  }

  // NCCL works in place where the smaller buffer is this rank's part of the larger.
  void enqueue(const Collective& op, Handle stream) const {
    const Ranks ranks = team_.ranks();
    const int64_t part_bytes = op.whole.bytes() / ranks.count;
    std::byte* const whole = op.whole.data;
    std::byte* const own = whole + ranks.own * part_bytes;
    const int type = op.whole.dtype == DType::f32 ? Api::f32 : Api::bf16;
    if (op.kind == Collective::Kind::sum) {
      api_.sum(whole, whole, op.whole.size(), type, Api::add, communicator_, stream);
    } else if (op.kind == Collective::Kind::sum_of_part) {
      api_.sum_of_part(whole, own, op.whole.size() / ranks.count, type, Api::add, communicator_, stream);
    } else if (op.kind == Collective::Kind::all_to_all) {
      api_.start_group();
      for (int rank = 0; rank < ranks.count; ++rank) {
        api_.send(op.part.data + rank * part_bytes, part_bytes, Api::u8, rank, communicator_, stream);
        api_.receive(whole + rank * part_bytes, part_bytes, Api::u8, rank, communicator_, stream);
      }
      api_.end_group();
    } else {
      api_.gather(op.part ? op.part.data : own, whole, part_bytes, Api::u8, communicator_, stream);
    }
  }

  const Api api_;
  std::string name_;
  Team& team_;
  std::function<Handle()> stream_;
  Handle communicator_ = nullptr;
};

}  // namespace
}  // namespace nccl

std::unique_ptr<CollectiveEngine> open_nccl(const Library& library, std::string name, Team& team,
                                            std::function<Handle()> stream) {
  if (team.launch().on_node.count == team.ranks().count) default_environment("NCCL_SOCKET_IFNAME", "lo");
  // Otherwise each algorithm takes its buffers on first use, when the plan has left no room for them.
  default_environment("NCCL_RUNTIME_CONNECT", "0");
  return std::make_unique<nccl::NcclEngine>(library, std::move(name), team, std::move(stream));
}

}  // namespace hone::gpu
