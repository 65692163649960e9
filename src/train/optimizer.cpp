#include "train/optimizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/console.h"

namespace hone {
namespace {

constexpr const char* schedule_state = "schedule";
constexpr const char* squares_state = "sum of squared gradients";
constexpr const char* key_state = "optimizer's keys";

double default_rate(Mode mode) { return trains_adapter(mode) ? 2e-4 : mode == Mode::full ? 2e-5 : 6e-4; }

}  // namespace

Optimizer::Optimizer(Engine& engine, const Parameters& parameters, const OptimizerSettings& settings,
                     std::string loss, SparseSteps sparse)
    : engine_(engine),
      parameters_(parameters),
      loss_(std::move(loss)),
      sparse_(std::move(sparse)),
      form_{.beta1 = static_cast<float>(settings.adam_beta1),
            .beta2 = static_cast<float>(settings.adam_beta2),
            .epsilon = static_cast<float>(settings.adam_epsilon),
            .weight_decay = static_cast<float>(settings.weight_decay),
            .max_norm = static_cast<float>(settings.max_grad_norm)} {
  Graph graph;
  build(graph);
  engine_.reserve(graph, 1);
}

// Gives its square, over all ranks.
Tensor Optimizer::add_norm(Graph& graph, const std::vector<OptimizerStep>& banks,
                           std::vector<RowStep>& sparse) const {
  const Ranks ranks = parameters_.sharding().ranks;
  std::vector<Tensor> terms;
  terms.reserve(banks.size() + sparse.size());
  for (const OptimizerStep& bank : banks) {
    const Ranges::Run own = ranks.part_of(bank.gradients.cols);
    terms.push_back(bank.gradients.col_range(own.begin, own.size()));
  }
  for (RowStep& op : sparse) terms.push_back(op.norms = row_norms(op.gradients));

  const Tensor total = graph.state(squares_state, DType::f32, 1, 1);
  const Tensor squares = terms.size() == 1 ? total : graph.temporary(DType::f32, std::ssize(terms), 1);
  for (int64_t i = 0; i < squares.rows; ++i) sum_squares_into(squares.row_range(i, 1), terms[i]);
  if (terms.size() > 1) {
    fill(total, 0);
    add_column_sums(total, squares);
  }
  if (ranks.are_many()) sum_over_ranks(total);
  const Tensor zero = graph.temporary_like(total);
  fill(zero, 0);
  matmul_into(total, graph.state(loss_, DType::f32, 1, 1), zero,
              {.accumulate = true});  // NaN, if the loss is not finite
  return total;
}

// Rows on the host are read and written where they lie: each byte is used once, and there is no compute that
// a transfer could hide behind.
void Optimizer::build(Graph& graph) {
  const std::vector<OptimizerStep> banks = parameters_.banks_in(graph);
  const auto count = std::ssize(banks);
  std::vector<RowStep> sparse = sparse_ ? sparse_(graph) : std::vector<RowStep>{};
  const Tensor total = add_norm(graph, banks, sparse),
               schedule = graph.state(schedule_state, DType::f32, 1, 3);
  for (RowStep op : sparse) {
    op.schedule = schedule;
    op.sum_squares = total;
    op.form = form_;
    graph.add(op);
  }

  std::vector<AwaitCollective> awaits;
  firsts_.clear();
  for (int64_t i = 0; i < count; ++i) {
    OptimizerStep op = parameters_.own_part(banks[i]);
    op.schedule = schedule;
    op.sum_squares = total;
    op.key = graph.state(key_state, DType::i32, count, 1).row_range(i, 1);
    op.form.decayed = std::exchange(op.form, form_).decayed;
    graph.add(op);
    firsts_.push_back(parameters_.updated_of(banks[i]).begin);
    if (const auto await = parameters_.start_sharing(banks[i])) awaits.push_back(*await);
  }
  for (const AwaitCollective& await : awaits) graph.add(await);
}

double Optimizer::step(double learning_rate, random::Key rounding_key) {
  if (!program_) {
    Graph graph;
    build(graph);
    program_ = engine_.load(graph);
  }
  const auto correction = [&](double beta) {
    return static_cast<float>(1 - std::pow(beta, steps_taken + 1));
  };
  engine_.write(schedule_state, std::array{static_cast<float>(learning_rate), correction(form_.beta1),
                                           correction(form_.beta2)});
  std::vector<random::Key> keys(firsts_.size());
  for (size_t i = 0; i < keys.size(); ++i)
    keys[i] = random::skip(random::draw_long(rounding_key, i), firsts_[i]);
  engine_.write(key_state, keys);
  engine_.run(*program_);
  const double norm = std::sqrt(double{engine_.read_float(squares_state)});
  if (std::isfinite(norm)) ++steps_taken;
  return norm;
}

LearningRate::LearningRate(const Settings& settings, int64_t steps)
    : schedule_(settings.optimizer.lr_scheduler_type),
      peak_(settings.optimizer.learning_rate.value_or(default_rate(settings.mode))),
      warmup_(settings.optimizer.warmup_steps),
      steps_(steps) {
  if (warmup_ == 0)
    warmup_ = static_cast<int64_t>(std::ceil(settings.optimizer.warmup_ratio * static_cast<double>(steps)));
  if (schedule_ == Schedule::constant && warmup_ > 0) {
    console::warn("--lr_scheduler_type constant has no warm-up; constant_with_warmup does");
    warmup_ = 0;
  }
}

double LearningRate::at(int64_t step) const {
  if (step < warmup_) return peak_ * static_cast<double>(step) / static_cast<double>(warmup_);
  const double progress =
      static_cast<double>(step - warmup_) / static_cast<double>(std::max<int64_t>(steps_ - warmup_, 1));
  if (schedule_ == Schedule::linear) return peak_ * (1 - progress);
  if (schedule_ == Schedule::cosine) return peak_ * (1 + std::cos(std::numbers::pi * progress)) / 2;
  return peak_;
}

}  // namespace hone
