// A libamdhip64 whose cards are the lane simulator, which it finds in the program that loads it. It is
// compiled with HIP's own headers, and refuses what the real one would. Work is done as late as it may be,
// and each kernel takes a millisecond on its clock.
//
// ROCM_PATH=build/tests/mock_rocm makes hone load it. These variables say what it poses as:
//
//   MOCK_HIP_VERSION  5.7, 6.3 (the default) or 7.1. Only 7.1 has a rocBLAS: see rocblas.cpp.
//   MOCK_HIP_CARDS    targets with commas between, or "none"; the default is gfx1101.
//   "gfx1036:integrated,gfx1101"
//                     has an integrated card first. Card N is at 0000:0M:00.0, where M is N + 3.
//   MOCK_HIP_FAULT    hang, crash, no-start   in hipInit
//                     no-graphs               their functions are missing
//                     capture                 a graph cannot be instantiated
//                     wave, shared-memory     the card reports the other width, or 32 KiB
//                     skip:TEXT               kernels with TEXT in their names do nothing
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <sstream>

#include "backend/gpu/hip/mock/code_object.h"
#include "backend/gpu/hip/mock/mock.h"
#include "backend/gpu/sim/driver.h"

using hone::gpu::Work;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): HIP's
// names
struct ihipGraph {
  std::vector<Work> nodes;
};
struct hipGraphExec : ihipGraph {};

struct ihipStream_t {
  int card;
  std::deque<Work> queue;
  std::optional<ihipGraph> capture;
  bool is_spoilt = false;  // the capture is
};

struct ihipEvent_t {
  hipStream_t stream = nullptr;                // null until it is recorded outside a capture
  std::shared_ptr<std::optional<float>> time;  // of its last recording, once that is reached
};

struct ihipModuleSymbol_t {
  int card;
  std::string name;
  hone::mock::KernelFacts facts;
};
struct ihipModule_t {
  std::map<std::string, ihipModuleSymbol_t> functions;
};

namespace {

std::string setting(const char* name, const char* usual) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : usual;
}
std::string fault() { return setting("MOCK_HIP_FAULT", ""); }
int major_version() { return setting("MOCK_HIP_VERSION", "6.3").front() - '0'; }

struct Card {
  std::string target;
  bool is_integrated;
  std::unique_ptr<hone::gpu::Driver> simulator;  // null if the program has none for the target

  [[nodiscard]] size_t memory_bytes() const { return size_t{is_integrated ? 512U : 12272U} << 20; }
  [[nodiscard]] int wave() const { return (target.starts_with("gfx1") != (fault() == "wave")) ? 32 : 64; }
};

struct Block {
  std::shared_ptr<std::byte> memory;
  size_t bytes;
  int card;  // or `host`
};
constexpr int host = -1;

struct Machine {
  Machine() {
    std::istringstream list(setting("MOCK_HIP_CARDS", "gfx1101"));
    for (std::string entry; std::getline(list, entry, ',') && entry != "none";) {
      cards.push_back({entry.substr(0, entry.find(':')), entry.ends_with(":integrated")});
      for (const auto& code : hone::gpu::simulated_targets()) {
        if (code.name == cards.back().target) cards.back().simulator = hone::gpu::sim::open_driver(code);
      }
    }
  }

  const pid_t process = getpid();
  std::vector<Card> cards;
  std::map<const void*, Block> blocks;
  std::set<hipStream_t> streams;
  hipError_t kernel_fault = hipSuccess;  // which stays
  float clock = 0;
  int graph_launches = 0;
};

Machine& machine() {
  static Machine& only = *new Machine;  // it outlives the simulator's own statics
  if (only.process != getpid()) {
    std::fputs("mock HIP: used in a fork of the process that started it\n", stderr);
    std::abort();
  }
  return only;
}

thread_local int current = 0;

bool is_card(int index) { return index >= 0 && index < std::ssize(machine().cards); }
int shared_bytes() { return (fault() == "shared-memory" ? 32 : 64) << 10; }

bool is_in_block(const void* address, size_t bytes, int card) {
  const auto after = machine().blocks.upper_bound(address);
  if (after == machine().blocks.begin()) return false;
  const Block& block = std::prev(after)->second;
  return block.card == card &&
         static_cast<const std::byte*>(address) + bytes <= block.memory.get() + block.bytes;
}

size_t free_bytes() {
  size_t bytes = machine().cards[current].memory_bytes();
  for (const auto& [address, block] : machine().blocks) bytes -= block.card == current ? block.bytes : 0;
  return bytes;
}

// For a call that no capture allows.
bool spoils_a_capture() {
  bool spoils = false;
  for (hipStream_t stream : machine().streams) {
    if (stream->capture) spoils = stream->is_spoilt = true;
  }
  return spoils;
}

hipError_t enqueue(hipStream_t stream, Work work) {
  if (!machine().streams.contains(stream) || stream->card != current) return hipErrorInvalidHandle;
  if (stream->capture) {
    stream->capture->nodes.push_back(std::move(work));
  } else {
    stream->queue.push_back(std::move(work));
  }
  return machine().kernel_fault;
}

template <typename IsDone>
hipError_t run_until(hipStream_t stream, IsDone is_done) {
  if (spoils_a_capture()) return hipErrorStreamCaptureUnsupported;
  for (; !stream->queue.empty() && !is_done();) {
    const Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    try {
      if (machine().kernel_fault == hipSuccess) work();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "mock HIP: %s\n", error.what());
      machine().kernel_fault = hipErrorLaunchFailure;
    }
  }
  return machine().kernel_fault;
}

hipError_t allocate(void** address, size_t bytes, int card) {
  if (spoils_a_capture()) return hipErrorStreamCaptureUnsupported;
  if (card != host && bytes > free_bytes()) return hipErrorOutOfMemory;
  const auto& simulator = machine().cards[current].simulator;
  if (!simulator) return hipErrorNotSupported;
  auto memory = card == host ? simulator->allocate_pinned(bytes) : simulator->allocate(bytes);
  if (!memory) return hipErrorOutOfMemory;
  *address = memory.get();
  machine().blocks[*address] = {std::move(memory), bytes, card};
  return hipSuccess;
}

hipError_t release(void* address, int card) {
  if (!machine().blocks.contains(address) || !is_in_block(address, 0, card)) return hipErrorInvalidValue;
  for (hipStream_t stream : machine().streams) {
    if (const hipError_t status = hipStreamSynchronize(stream); status != hipSuccess) return status;
  }
  machine().blocks.erase(address);
  return hipSuccess;
}

hipError_t copy(void* to, int to_card, const void* from, int from_card, size_t bytes, hipStream_t stream) {
  if (!is_in_block(to, bytes, to_card) || !is_in_block(from, bytes, from_card)) return hipErrorInvalidValue;
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

// The headers of one version declare only one of the two structs, so the other is written out.
struct Properties5 {
  char name[256];
  size_t totalGlobalMem;
  char between[132], gcnArchName[256], rest[140];
};
struct Properties6 {
  char name[256], identifiers[32];
  size_t totalGlobalMem;
  char between[864], gcnArchName[256], rest[56];
};
using OldProperties = std::conditional_t < HIP_VERSION_MAJOR<6, hipDeviceProp_t, Properties5>;
using NewProperties = std::conditional_t < HIP_VERSION_MAJOR<6, Properties6, hipDeviceProp_t>;

template <typename Properties>
hipError_t get_properties(Properties* properties, int index) {
  if (!is_card(index)) return hipErrorInvalidDevice;
  const Card& card = machine().cards[index];
  std::memset(static_cast<void*>(properties), '?', sizeof(Properties));
  std::sprintf(properties->name, "Mock Radeon %s", card.is_integrated ? "Graphics" : card.target.c_str());
  std::sprintf(properties->gcnArchName, "%s%s", card.target.c_str(),
               card.target.starts_with("gfx9") ? ":sramecc+:xnack-" : "");
  properties->totalGlobalMem = card.memory_bytes();
  return hipSuccess;
}

hipError_t begin_capture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  if (stream == nullptr || stream->capture) return hipErrorIllegalState;
  stream->capture.emplace();
  stream->is_spoilt = false;
  return hipSuccess;
}

}  // namespace

extern "C" {

// dlsym calls a symbol's resolver, and a null from that is a missing function.
auto resolve_new_properties() -> hipError_t (*)(NewProperties*, int) {
  return major_version() >= 6 ? get_properties<NewProperties> : nullptr;
}
auto resolve_begin_capture() -> decltype(&begin_capture) {
  return fault() != "no-graphs" ? begin_capture : nullptr;
}
#undef hipGetDeviceProperties
[[gnu::ifunc("resolve_new_properties")]] hipError_t hipGetDevicePropertiesR0600(NewProperties*, int);
[[gnu::ifunc("resolve_begin_capture")]] hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);

hipError_t hipGetDeviceProperties(OldProperties* properties, int card) {
  return get_properties(properties, card);
}

hipError_t hipInit(unsigned flags) {
  while (fault() == "hang") pause();
  if (fault() == "crash") std::abort();
  if (fault() == "no-start") return hipErrorNotInitialized;
  if (!is_card(0)) return major_version() < 6 ? hipErrorInvalidDevice : hipErrorNoDevice;
  return flags == 0 ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = major_version() * 10'000'000 + (setting("MOCK_HIP_VERSION", "6.3").back() - '0') * 100'000 + 42;
  return hipSuccess;
}

const char* hipGetErrorName(hipError_t status) {
  thread_local std::string name;
  name = "error " + std::to_string(status);
  return name.c_str();
}
const char* hipGetErrorString(hipError_t /*status*/) { return "the mock refuses"; }

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(machine().cards.size());
  return *count > 0 ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int index) {
  if (!is_card(index)) return hipErrorInvalidDevice;
  const Card& card = machine().cards[index];
  switch (attribute) {
    case hipDeviceAttributeIntegrated: *value = card.is_integrated && major_version() >= 6; break;
    case hipDeviceAttributeMultiprocessorCount: *value = 4; break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = shared_bytes(); break;
    case hipDeviceAttributeWarpSize: *value = card.wave(); break;
    default: return hipErrorInvalidValue;
  }
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* address, int length, int card) {
  if (!is_card(card)) return hipErrorInvalidDevice;
  return std::snprintf(address, length, "0000:%02x:00.0", card + 3) < length ? hipSuccess
                                                                             : hipErrorInvalidValue;
}

hipError_t hipSetDevice(int card) {
  if (!is_card(card)) return hipErrorInvalidDevice;
  current = card;
  return hipSuccess;
}

hipError_t hipGetDevice(int* card) {
  *card = current;
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  *free = free_bytes();
  *total = machine().cards[current].memory_bytes();
  return hipSuccess;
}

hipError_t hipMalloc(void** address, size_t bytes) { return allocate(address, bytes, current); }
hipError_t hipFree(void* address) { return release(address, current); }
hipError_t hipHostMalloc(void** address, size_t bytes, unsigned /*flags*/) {
  return allocate(address, bytes, host);
}
hipError_t hipHostFree(void* address) { return release(address, host); }

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes, hipStream_t stream) {
  if (!is_in_block(to, bytes, current)) return hipErrorInvalidValue;
  return enqueue(stream, [=] { std::memset(to, value, bytes); });
}

using HostSource = std::conditional_t < HIP_VERSION_MAJOR<7, void*, const void*>;
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, HostSource from, size_t bytes, hipStream_t stream) {
  return copy(to, current, from, host, bytes, stream);
}
hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return copy(to, host, from, current, bytes, stream);
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return copy(to, current, from, current, bytes, stream);
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  if (flags > hipStreamNonBlocking || std::abs(priority) > 1) return hipErrorInvalidValue;
  machine().streams.insert(*stream = new ihipStream_t{current});
  return hipSuccess;
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  return run_until(stream, [] { return false; });
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  const hipError_t status = hipStreamSynchronize(stream);
  machine().streams.erase(stream);
  delete stream;
  return status;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  if (spoils_a_capture()) return hipErrorStreamCaptureUnsupported;
  const auto object = hone::mock::read_code_object(static_cast<const char*>(image));
  if (!object || object->version > (major_version() < 6 ? 5 : 6)) return hipErrorInvalidImage;
  if (object->target != machine().cards[current].target) return hipErrorNoBinaryForGpu;
  *module = new ihipModule_t;
  for (const auto& [name, facts] : object->kernels) (*module)->functions[name] = {current, name, facts};
  return hipSuccess;
}
hipError_t hipModuleUnload(hipModule_t module) {
  delete module;
  return hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  if (!module->functions.contains(name)) return hipErrorNotFound;
  *function = &module->functions.at(name);
  return hipSuccess;
}

// The simulator checks the grid, and that the parameters are as large in the code object as on the host.
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned threads,
                                 unsigned threads_y, unsigned threads_z, unsigned shared, hipStream_t stream,
                                 void** arguments, void** extra) {
  const Card& card = machine().cards[current];
  const hone::mock::KernelFacts& facts = function->facts;
  if (function->card != current || facts.wave != card.wave()) return hipErrorInvalidDeviceFunction;
  if (arguments == nullptr || extra != nullptr || threads_y * threads_z != 1) return hipErrorInvalidValue;
  if (int64_t{shared} + facts.own_shared_bytes > shared_bytes()) return hipErrorInvalidValue;
  if (int64_t{threads} > facts.most_threads) return hipErrorLaunchFailure;

  const auto* parameters = static_cast<const std::byte*>(arguments[0]);
  Work kernel;
  try {
    kernel = card.simulator->load({function->name,
                                   {x, y, z},
                                   static_cast<int>(threads),
                                   static_cast<int>(shared),
                                   {parameters, parameters + facts.parameter_bytes}});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mock HIP: %s\n", error.what());
    return hipErrorInvalidConfiguration;
  }
  if (fault().starts_with("skip:") && function->name.find(fault().substr(5)) != std::string::npos)
    kernel = [] {};
  return enqueue(stream, [kernel] {
    kernel();
    machine().clock += 1;
  });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  if (flags != hipEventDefault) return hipErrorInvalidValue;
  *event = new ihipEvent_t;
  return hipSuccess;
}
hipError_t hipEventDestroy(hipEvent_t event) {
  delete event;
  return hipSuccess;
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  *event = {stream->capture ? nullptr : stream, std::make_shared<std::optional<float>>()};
  return stream->capture ? hipSuccess : enqueue(stream, [time = event->time] { *time = machine().clock; });
}
hipError_t hipEventSynchronize(hipEvent_t event) {
  if (event->stream == nullptr) return hipSuccess;
  return run_until(event->stream, [event] { return event->time->has_value(); });
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  if (flags != 0 || stream->capture) return hipErrorInvalidValue;
  return enqueue(stream, [recorded = *event]() mutable { std::ignore = hipEventSynchronize(&recorded); });
}
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  if (start->stream == nullptr || end->stream == nullptr) return hipErrorInvalidHandle;
  if (!*start->time || !*end->time) return hipErrorNotReady;
  *milliseconds = **end->time - **start->time;
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  if (!stream->capture) return hipErrorIllegalState;
  *graph = stream->is_spoilt ? nullptr : new ihipGraph(*stream->capture);
  stream->capture.reset();
  return stream->is_spoilt ? hipErrorStreamCaptureInvalidated : hipSuccess;
}
hipError_t hipGraphDestroy(hipGraph_t graph) {
  delete graph;
  return hipSuccess;
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* made, hipGraph_t graph, unsigned long long flags) {
  if (fault() == "capture") return hipErrorNotSupported;
  if (graph == nullptr || flags != 0) return hipErrorInvalidValue;
  *made = new hipGraphExec{*graph};
  return hipSuccess;
}
hipError_t hipGraphExecDestroy(hipGraphExec_t graph) {
  delete graph;
  return hipSuccess;
}
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
  ++machine().graph_launches;
  return enqueue(stream, [graph] {
    for (const Work& node : graph->nodes) node();
  });
}

bool mock_hip_enqueue(void* stream, const Work& work, float milliseconds) {
  return !spoils_a_capture() && enqueue(static_cast<hipStream_t>(stream), [=] {
                                  work();
                                  machine().clock += milliseconds;
                                }) == hipSuccess;
}

int mock_hip_graph_launches() { return machine().graph_launches; }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
