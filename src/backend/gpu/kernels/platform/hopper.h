// The PTX instructions of the kernels in hopper/. sim/hopper.h has a model of each.
#pragma once

#include "backend/gpu/kernels/hopper/tensor_map.h"
#include "backend/gpu/kernels/platform/nvidia_matrix.h"

// A kernel whose parameters start with tensor maps. The copy engine needs their true address, which only the
// latest compilers give; so it comes apart from `p`, as `maps`.
#define HONE_HOPPER_KERNEL(name, Parameters, threads, Kernel)  \
  HONE_KERNEL(name, Parameters, threads, 1) {                  \
    const TensorMap* maps;                                     \
    asm("cvta.param.u64 %0, " #name "_param_0;" : "=l"(maps)); \
    Kernel::run(p, maps);                                      \
  }

// A ticket for each kernel of a source in turn, since they share a queue.
static __attribute__((device)) unsigned hone_next_ticket;

namespace hone::gpu::ptx {

// Counts from 0, and starts again after `last`.
HONE_DEVICE unsigned take_ticket(unsigned last) {
  unsigned ticket;
  asm volatile("atom.inc.u32 %0, [%1], %2;" : "=r"(ticket) : "l"(&hone_next_ticket), "r"(last) : "memory");
  return ticket;
}

// True in one lane, always the same. The wave meets here.
HONE_DEVICE bool elect() {
  uint32_t is_chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(is_chosen));
  return is_chosen != 0;
}

template <int count>
HONE_DEVICE void shed_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(count));
}
template <int count>
HONE_DEVICE void gain_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(count));
}

// Clusters. The barrier also shows new mbarriers to the other blocks and to the copy engine.

HONE_DEVICE int cluster_rank() { return __nvvm_read_ptx_sreg_cluster_ctarank(); }
HONE_DEVICE void cluster_barrier() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;" ::
                   : "memory");
}

// An mbarrier's phase ends when it has had its count of arrivals, and the bytes that they announced.

HONE_DEVICE void mbarrier_init(uint64_t& barrier, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :
               : "r"(shared_address(&barrier)), "r"(count)
               : "memory");
}
HONE_DEVICE void mbarrier_arrive(uint64_t& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(shared_address(&barrier)) : "memory");
}
HONE_DEVICE void mbarrier_arrive_expecting(uint64_t& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(&barrier)), "r"(bytes)
               : "memory");
}
HONE_DEVICE void mbarrier_arrive_in_block(uint64_t& barrier, int rank) {
  asm volatile(
      "{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [at]; }"
      :
      : "r"(shared_address(&barrier)), "r"(rank)
      : "memory");
}

// For the end of the last phase of this parity. That of a new barrier is 0, and its phase 1 counts as ended.
HONE_DEVICE void mbarrier_wait(uint64_t& barrier, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }"
               :
               : "r"(shared_address(&barrier)), "r"(parity)
               : "memory");
}

// The copy engine. A load tells its barrier of its bytes.

HONE_DEVICE void load_bytes(void* destination, const void* source, int bytes, uint64_t& barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :
               : "r"(shared_address(destination)), "l"(source), "r"(bytes), "r"(shared_address(&barrier))
               : "memory");
}
HONE_DEVICE void load_box(void* destination, const TensorMap* map, BoxCorner at, uint64_t& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
      "[%5];"
      :
      : "r"(shared_address(destination)), "l"(map), "r"(at.col), "r"(at.head), "r"(at.row),
        "r"(shared_address(&barrier))
      : "memory");
}
HONE_DEVICE void load_box_for_pair(void* destination, const TensorMap* map, BoxCorner at, uint64_t& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;"
      :
      : "r"(shared_address(destination)), "l"(map), "r"(at.col), "r"(at.head), "r"(at.row),
        "r"(shared_address(&barrier)), "h"(uint16_t{3})
      : "memory");
}

// Shows this thread's writes to shared memory to the copy engine.
HONE_DEVICE void fence_for_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

HONE_DEVICE void store_box(const TensorMap* map, BoxCorner at, const void* source, bool adds) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0;"
      "@p cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [%0, {%1, %2, %3}], [%4];"
      "@!p cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
      "cp.async.bulk.commit_group; }"
      :
      : "l"(map), "r"(at.col), "r"(at.head), "r"(at.row), "r"(shared_address(source)), "r"(int{adds})
      : "memory");
}

// Until all but this thread's latest stores have read their sources.
template <int pending>
HONE_DEVICE void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(pending) : "memory");
}

// Products of a warpgroup: d = a b, or d += a b if `adds`. d has 64 rows, and twice the columns that a thread
// has values. The depth is 32 bytes. They run on after the call, until their group is awaited.

HONE_DEVICE uint64_t descriptor(uint32_t low, uint32_t high) {
  uint64_t both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

HONE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HONE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int pending>
HONE_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(pending) : "memory");
}

// A way round a loop of products would join its sums while they are in use, and ptxas then runs each alone.
HONE_DEVICE void assume(bool holds) { __builtin_assume(holds); }

// Keeps the compiler from moving the uses of registers across a fence or a wait.
template <int count>
HONE_DEVICE void pin(float (&d)[count]) {
#pragma unroll
  for (float& value : d) asm volatile("" : "+f"(value) : : "memory");
}
template <int count>
HONE_DEVICE void pin(uint32_t (&a)[count]) {
#pragma unroll
  for (uint32_t& value : a) asm volatile("" : "+r"(value) : : "memory");
}

// clang-format off
#define HONE_D8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
                   "+f"(d[i + 6]), "+f"(d[i + 7])
#define HONE_D32(i) HONE_D8(i), HONE_D8(i + 8), HONE_D8(i + 16), HONE_D8(i + 24)
#define HONE_SUMS_64 HONE_D32(0)
#define HONE_SUMS_128 HONE_SUMS_64, HONE_D32(32)
#define HONE_SUMS_256 HONE_SUMS_128, HONE_D32(64), HONE_D32(96)
#define HONE_NAMES_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15" \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HONE_NAMES_128 HONE_NAMES_64 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define HONE_NAMES_256 HONE_NAMES_128 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define HONE_WGMMA(cols, types, operands, ...)                                                               \
  if constexpr (2 * count == cols) {                                                                         \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %[adds], 0; wgmma.mma_async.sync.aligned.m64n" #cols types \
                 " {" HONE_NAMES_##cols "}, " operands "; }"                                                 \
                 : HONE_SUMS_##cols : [b] "l"(b), [adds] "r"(int{adds}), __VA_ARGS__);                       \
  }

// A factor in shared memory goes by its descriptor. It is `turned` if the depth runs down its tile.
template <bool turns_a, bool turns_b, int count>
HONE_DEVICE void wgmma_bf16(float (&d)[count], uint64_t a, uint64_t b, bool adds) {
#define HONE_FORM(cols) HONE_WGMMA(cols, "k16.f32.bf16.bf16", "%[a], %[b], p, 1, 1, %[ta], %[tb]", \
                                   [a] "l"(a), [ta] "n"(int{turns_a}), [tb] "n"(int{turns_b}))
  HONE_FORM(64) HONE_FORM(128) HONE_FORM(256)
#undef HONE_FORM
}

// `a` is four registers, laid out as for mma.m16n8k16 in each warp.
template <bool turns_b, int count>
HONE_DEVICE void wgmma_bf16_from_registers(float (&d)[count], const uint32_t* a, uint64_t b, bool adds) {
#define HONE_FORM(cols) HONE_WGMMA(cols, "k16.f32.bf16.bf16", "{%[a0], %[a1], %[a2], %[a3]}, %[b], p, 1, 1, %[tb]", \
                                   [a0] "r"(a[0]), [a1] "r"(a[1]), [a2] "r"(a[2]), [a3] "r"(a[3]),                  \
                                   [tb] "n"(int{turns_b}))
  HONE_FORM(64) HONE_FORM(128)
#undef HONE_FORM
}

template <int count>
HONE_DEVICE void wgmma_e4m3(float (&d)[count], uint64_t a, uint64_t b, bool adds) {
#define HONE_FORM(cols) HONE_WGMMA(cols, "k32.f32.e4m3.e4m3", "%[a], %[b], p, 1, 1", [a] "l"(a))
  HONE_FORM(128) HONE_FORM(256)
#undef HONE_FORM
}
// clang-format on

}  // namespace hone::gpu::ptx
