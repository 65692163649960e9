#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/gpu/choices.h"
#include "backend/gpu/gemm.h"
#include "backend/gpu/product_trials.h"

namespace hone::gpu {

// Gives each Matmul to whichever is the fastest at its shape: one of our kernels, or the vendor's library.
// Each is first checked against the host. A library that fails is not used; a kernel that fails is a
// RunError.
class Products {
 public:
  // `blas` may be null. With `always`, it gets every product that it can do, faster or not.
  Products(Driver& driver, std::unique_ptr<Blas> blas, bool always = false);

  // For people: "cuBLASLt 13.1 and hone's kernels".
  [[nodiscard]] std::string description() const;

  // Writes to none of the op's memory.
  Work prepare(const Matmul& op);

  // Each of our kernels, and the library, by name.
  std::map<std::string, Work> each_way(const Matmul& op);

  // With no trials, and no library.
  void keep_to_usual_plans() {
    blas_ = nullptr;
    holds_trials_ = false;
  }

  void save_choices() { choices_.save(); }

 private:
  Work work_of(const Matmul& op, const GemmPlan& plan);
  std::vector<Work> library_ways(const Matmul& op);
  std::string fastest(const Matmul& op, bool with_library);
  void check_kernel(const Matmul& op, GemmSize size);

  Driver& driver_;
  std::unique_ptr<Blas> blas_;
  bool always_;
  bool holds_trials_ = true;
  std::set<DType> distrusted_;  // the types of factors with which the library has failed
  ProductTrials trials_;
  Choices choices_;
  std::set<std::string> checked_;
};

}  // namespace hone::gpu
