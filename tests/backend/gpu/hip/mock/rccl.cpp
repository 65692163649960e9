// A librccl for the mock of HIP. Ranks meet in files, in the folder that MOCK_RCCL_FOLDER names to rank 0. It
// refuses what the real one would: two ranks on one card, and buffers that overlap but are not in place.
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "backend/gpu/hip/mock/mock.h"
#include "base/dtype.h"

namespace rccl {

enum Result { success = 0, invalid_argument = 4, invalid_usage = 5 };
enum Type { u8 = 1, f32 = 7, bf16 = 9 };

struct Id {
  std::array<char, 128> folder;
};

int current_card() {
  int card = -1;
  std::ignore = hipGetDevice(&card);
  return card;
}

struct Ranks {
  std::string folder;
  int count, own;
  int card = current_card();
  int round = 0;
  bool is_aborted = false;

  // The bytes of each rank, or of none after an abort.
  std::vector<std::string> exchange(const void* bytes, size_t size) {
    if (is_aborted) return {};
    const std::string stem = folder + "/" + std::to_string(round++) + ".";
    const std::string name = stem + std::to_string(own);
    std::ofstream(name + ".new").write(static_cast<const char*>(bytes), size);
    std::rename((name + ".new").c_str(), name.c_str());
    std::vector<std::string> all;
    for (int rank = 0; rank < count; ++rank) {
      const std::string other = stem + std::to_string(rank);
      while (access(other.c_str(), F_OK) != 0) usleep(500);
      all.push_back((std::ostringstream() << std::ifstream(other).rdbuf()).str());
    }
    return all;
  }
};
using Communicator = std::shared_ptr<Ranks>*;

const char* last_error = "";

size_t bytes_of(size_t count, Type type) { return count * (type == f32 ? 4 : type == bf16 ? 2 : 1); }

bool is_apart_or_in_place(const void* part, const void* whole, size_t part_bytes, const Ranks& ranks) {
  const auto offset =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(part) - reinterpret_cast<uintptr_t>(whole));
  const auto size = static_cast<int64_t>(part_bytes);
  return offset == ranks.own * size || offset <= -size || offset >= ranks.count * size;
}

void add_up(void* out, const std::vector<std::string>& terms, size_t first, size_t count, Type type) {
  for (size_t i = 0; i < count; ++i) {
    float total = 0;
    for (const std::string& term : terms) {
      total += type == f32 ? reinterpret_cast<const float*>(term.data())[first + i]
                           : hone::from_bf16(reinterpret_cast<const uint16_t*>(term.data())[first + i]);
    }
    if (type == f32) static_cast<float*>(out)[i] = total;
    if (type == bf16) static_cast<uint16_t*>(out)[i] = hone::to_bf16(total);
  }
}

Result enqueue(Communicator ranks, void* stream, const std::function<void(Ranks&)>& work) {
  const bool is_queued =
      current_card() == (*ranks)->card && mock_hip_enqueue(stream, [kept = *ranks, work] { work(*kept); }, 1);
  return is_queued ? success : invalid_usage;
}

// The mock knows one kind of group, in which a rank sends to each rank in turn, and receives as much from
// each.
struct Group {
  bool is_open = false;
  Communicator ranks = nullptr;
  void* stream = nullptr;
  size_t bytes = 0;
  std::vector<const void*> sent;
  std::vector<void*> received;
} group;

template <typename Address>
Result add_to_group(std::vector<Address>& list, Address address, size_t bytes, int peer, Communicator ranks,
                    void* stream) {
  if (!group.is_open || peer != std::ssize(list) || (group.bytes != 0 && group.bytes != bytes))
    return invalid_usage;
  list.push_back(address);
  std::tie(group.ranks, group.stream, group.bytes) = std::tie(ranks, stream, bytes);
  return success;
}

}  // namespace rccl

using namespace rccl;

// NOLINTBEGIN(readability-identifier-naming): NCCL's names
extern "C" {

const char* ncclGetErrorString(int /*result*/) { return "the mock refuses"; }
const char* ncclGetLastError(void* /*communicator*/) { return last_error; }

int ncclGetVersion(int* version) {
  *version = 22105;
  return success;
}

int ncclGetUniqueId(void* id) {
  std::strncpy(static_cast<char*>(id), std::getenv("MOCK_RCCL_FOLDER"), sizeof(Id) - 1);
  return success;
}

int ncclCommInitRank(Communicator* made, int count, Id id, int own) {
  const auto ranks = std::make_shared<Ranks>(Ranks{id.folder.data(), count, own});
  const std::vector<std::string> cards = ranks->exchange(&ranks->card, sizeof(int));
  if (std::count(cards.begin(), cards.end(), cards[own]) > 1) {
    last_error = "Duplicate GPU detected\n";
    return invalid_usage;
  }
  *made = new std::shared_ptr(ranks);
  return success;
}

int ncclCommDestroy(Communicator ranks) {
  delete ranks;
  return success;
}
int ncclCommAbort(Communicator ranks) {
  (*ranks)->is_aborted = true;
  return ncclCommDestroy(ranks);
}
int ncclCommGetAsyncError(Communicator /*ranks*/, int* result) { return *result = success; }

int ncclAllReduce(const void* in, void* out, size_t count, Type type, int op, Communicator ranks,
                  void* stream) {
  if (op != 0) return invalid_argument;
  return enqueue(ranks, stream,
                 [=](Ranks& all) { add_up(out, all.exchange(in, bytes_of(count, type)), 0, count, type); });
}

int ncclReduceScatter(const void* in, void* out, size_t count, Type type, int op, Communicator ranks,
                      void* stream) {
  if (op != 0 || !is_apart_or_in_place(out, in, bytes_of(count, type), **ranks)) return invalid_argument;
  return enqueue(ranks, stream, [=](Ranks& all) {
    add_up(out, all.exchange(in, bytes_of(count * all.count, type)), count * all.own, count, type);
  });
}

int ncclGroupStart() {
  group = {.is_open = true};
  return success;
}

int ncclSend(const void* in, size_t count, Type type, int peer, Communicator ranks, void* stream) {
  return add_to_group(group.sent, in, bytes_of(count, type), peer, ranks, stream);
}

int ncclRecv(void* out, size_t count, Type type, int peer, Communicator ranks, void* stream) {
  return add_to_group(group.received, out, bytes_of(count, type), peer, ranks, stream);
}

int ncclGroupEnd() {
  const Group ended = std::exchange(group, {});
  return enqueue(ended.ranks, ended.stream, [ended](Ranks& all) {
    std::string sent;
    for (const void* piece : ended.sent) sent.append(static_cast<const char*>(piece), ended.bytes);
    size_t rank = 0;
    for (const std::string& pieces : all.exchange(sent.data(), sent.size()))
      pieces.copy(static_cast<char*>(ended.received.at(rank++)), ended.bytes, all.own * ended.bytes);
  });
}

int ncclAllGather(const void* in, void* out, size_t count, Type type, Communicator ranks, void* stream) {
  if (!is_apart_or_in_place(in, out, bytes_of(count, type), **ranks)) return invalid_argument;
  return enqueue(ranks, stream, [=](Ranks& all) {
    auto* next = static_cast<char*>(out);
    for (const std::string& part : all.exchange(in, bytes_of(count, type)))
      next = std::copy(part.begin(), part.end(), next);
  });
}
}
// NOLINTEND(readability-identifier-naming)
