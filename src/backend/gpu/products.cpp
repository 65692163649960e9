#include "backend/gpu/products.h"

#include <algorithm>
#include <bit>

#include "base/console.h"
#include "base/error.h"
#include "base/system.h"

namespace hone::gpu {
namespace {

// Winners, besides the names of plans. The usual plan is that of the exact shape.
constexpr const char* the_usual = "usual";
std::string library_way(size_t rank) {
  return rank == 0 ? "library" : fmt::format("library's way {}", rank + 1);
}

std::string form_of(const Matmul& op) {
  return fmt::format("{} {} a{} b{}{} in {}", name_of(op.out.dtype), op.form.accumulate ? "+=" : "=",
                     op.form.transpose_a ? "^T" : "", op.form.transpose_b ? "^T" : "",
                     op.bias ? " + bias" : "", name_of(op.a.dtype));
}

// Up, to one of four sizes in each doubling: shapes vary with the number of tokens in a batch.
int64_t rounded(int64_t size) {
  return round_up(size, std::max<int64_t>(1, std::bit_floor(static_cast<uint64_t>(size)) / 4));
}

std::string trial_name(const Matmul& op, bool with_library) {
  const bool is_aligned = rows_are_aligned(op.a) && rows_are_aligned(op.b) && rows_are_aligned(op.out);
  return fmt::format("{}, {} x {} x {}{}{}", form_of(op), rounded(op.out.rows), rounded(op.out.cols),
                     rounded(op.depth()), is_aligned ? "" : ", unaligned",
                     with_library ? ", with the library" : "");
}

// Any of our kernels is done with such a product in about the time of a launch.
bool is_tiny(const Matmul& op) { return op.a.size() + op.b.size() + op.out.size() < (1 << 18); }

std::string circumstances_of(const Driver& driver, const Blas* blas) {
  const Target& target = driver.target();
  size_t build = 0;
  for (const CompiledTarget& code : embedded_targets()) {
    if (code.name == target.name) build = std::hash<std::string_view>()(code.packed_images);
  }
  return fmt::format("{}, {} multiprocessors, hone {}, kernels {:x} for {}, {}", driver.name(),
                     target.multiprocessors, version(), build, target.name,
                     blas != nullptr ? blas->name() : "no library");
}

}  // namespace

Products::Products(Driver& driver, std::unique_ptr<Blas> blas, bool always)
    : driver_(driver),
      blas_(std::move(blas)),
      always_(always),
      trials_(driver),
      choices_(circumstances_of(driver, blas_.get())) {}

std::string Products::description() const {
  return blas_ && distrusted_.empty() ? fmt::format("{} and hone's kernels", blas_->name())
                                      : "hone's kernels";
}

Work Products::prepare(const Matmul& op) {
  const std::vector<Work> by_library = library_ways(op);
  const bool with_library = !by_library.empty();
  if (with_library && always_) return by_library.front();
  const GemmPlan usual = usual_plan(op, driver_.target());
  if (!with_library && is_tiny(op)) return work_of(op, usual);

  const auto plan_of = [&](const std::string& winner) {
    return winner == the_usual ? usual : plan_named(winner, op, driver_.target());
  };
  const auto way_of = [&](const std::string& winner) {
    for (size_t rank = 0; rank < by_library.size(); ++rank) {
      if (winner == library_way(rank)) return by_library[rank];
    }
    return Work();
  };
  const std::string trial = trial_name(op, with_library);
  std::string winner = holds_trials_ ? choices_.winner_of(trial) : the_usual;
  if (!plan_of(winner) && !way_of(winner)) {
    winner = fastest(op, with_library);
    choices_.set(trial, winner);
  }
  const std::optional<GemmPlan> plan = plan_of(winner);
  if (!plan) return way_of(winner) ? way_of(winner) : by_library.front();
  check_kernel(op, plan->size);
  return work_of(op, *plan);
}

std::map<std::string, Work> Products::each_way(const Matmul& op) {
  std::map<std::string, Work> ways;
  for (const GemmPlan& plan : all_plans(op, driver_.target())) {
    if (plan.split == Split::usual) ways[fmt::format("{} tiles", name_of(plan.size))] = work_of(op, plan);
  }
  const std::vector<Work> by_library = library_ways(op);
  for (size_t rank = 0; rank < by_library.size(); ++rank)
    ways[fmt::format("{}, way {}", blas_->name(), rank + 1)] = by_library[rank];
  return ways;
}

Work Products::work_of(const Matmul& op, const GemmPlan& plan) {
  return load_all(driver_, launches(op, driver_.target(), plan));
}

std::vector<Work> Products::library_ways(const Matmul& op) {
  if (!blas_ || distrusted_.contains(op.a.dtype)) return {};
  std::vector<Work> ways = blas_->prepare(op);
  if (ways.empty() || checked_.contains(form_of(op))) return ways;

  const Matmul sample = trials_.sample_of(op);
  const std::vector<Work> of_sample = blas_->prepare(sample);
  std::string fault = of_sample.empty() ? "cannot be checked" : "";
  for (size_t i = 0; i < of_sample.size() && fault.empty(); ++i)
    fault = trials_.fault_of(sample, of_sample[i]);
  if (fault.empty()) {
    checked_.insert(form_of(op));
    return ways;
  }
  check_kernel(op, usual_plan(op, driver_.target()).size);  // the fault may be the card's
  console::warn(fmt::format("{} {} on the product {}, so hone's own kernels are used in its place",
                            blas_->name(), fault, form_of(op)));
  distrusted_.insert(op.a.dtype);
  return {};
}

void Products::check_kernel(const Matmul& op, GemmSize size) {
  const std::string name = fmt::format("{} kernel for the product {}", name_of(size), form_of(op));
  if (checked_.contains(name)) return;
  const Matmul sample = trials_.sample_of(op);
  const std::string fault = trials_.fault_of(sample, work_of(sample, {size, Split::none}));
  if (!fault.empty()) {
    fail("on {}, hone's {} {}\n  Please report this, with the output of `hone selftest`.", driver_.name(),
         name, fault);
  }
  checked_.insert(name);
}

std::string Products::fastest(const Matmul& op, bool with_library) {
  const Matmul trial = trials_.trial_of(op);
  std::vector<std::string> names{the_usual};
  std::vector<Work> contenders{work_of(trial, usual_plan(trial, driver_.target()))};
  for (const GemmPlan& plan : is_tiny(op) ? std::vector<GemmPlan>() : other_plans(trial, driver_.target())) {
    if (!plan_named(name_of(plan), op, driver_.target())) continue;
    names.push_back(name_of(plan));
    contenders.push_back(work_of(trial, plan));
  }
  const size_t plans = names.size();
  // The library's ways go by their rank, which holds only near one size.
  const bool is_whole = trial.out.size() == op.out.size() && trial.depth() == op.depth();
  for (Work& work : with_library ? blas_->prepare(trial) : std::vector<Work>()) {
    names.push_back(library_way(names.size() - plans));
    contenders.push_back(std::move(work));
    if (!is_whole) break;
  }
  if (names.size() == 1) return the_usual;

  std::vector<double> seconds = trials_.seconds_of(trial, contenders);
  // A trial has warm caches and some noise, so another plan must win clearly. It is also too short to meet
  // the card's power limit, under which the library's FP8 slows more than ours.
  for (size_t i = 1; i < seconds.size(); ++i) seconds[i] *= i == plans && !op.a_scales ? 1 : 1.05;
  return names[std::ranges::min_element(seconds) - seconds.begin()];
}

}  // namespace hone::gpu
