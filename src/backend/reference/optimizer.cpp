#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/reference/ops.h"
#include "graph/moment_code.h"

namespace hone::reference {
namespace {

// What a code of an 8-bit moment stands for: (code / top)^power of the scale.
struct Coding {
  int top, power, zero;

  [[nodiscard]] double value(double code) const { return std::copysign(std::pow(code / top, power), code); }

  [[nodiscard]] double byte(double share, random::Key bits) const {
    const double below = std::floor(top * std::pow(std::abs(share), 1.0 / power));
    const double chance = (std::abs(share) - value(below)) / (value(below + 1) - value(below));
    const bool must_rise = zero == 0 && below == 0 && share > 0;
    return zero + std::copysign(below + (must_rise || chance > (bits & 0xffff) / 65536.0 ? 1 : 0), share);
  }
};

// One moment of all the weights, in double while the step works on it.
class Moments {
 public:
  Moments(const OptimizerStep& op, int which)
      : values(op.weights.cols),
        op_(op),
        which_(which),
        stored_(which == 0 ? op.moment1 : op.moment2),
        coding_(which == 0 ? Coding{127, 2, 127} : Coding{255, 4, 0}) {
    for (int64_t i = 0; i < stored_.cols; ++i) {
      values[i] = get(stored_, 0, i);
      if (op.scales)
        values[i] = coding_.value(values[i] - coding_.zero) * get(op.scales, i / moment_code::block, which);
    }
  }

  void store() const {
    for (int64_t block = 0; block < op_.scales.rows; ++block) {
      double scale = moment_code::least_scale;
      for (int i = 0; i < moment_code::block; ++i)
        scale = std::max(scale, std::abs(values[block * moment_code::block + i]));
      set(op_.scales, block, which_, scale);
    }
    for (int64_t i = 0; i < stored_.cols; ++i) {
      const random::Key drawn = random::draw_long(key_in(op_.key), i);
      const random::Key bits = which_ == 0 ? drawn >> 16 : random::mix(drawn);
      if (op_.scales) {
        const double byte = coding_.byte(values[i] / get(op_.scales, i / moment_code::block, which_), bits);
        set(stored_, 0, i, std::clamp<double>(byte, 0, coding_.zero + coding_.top));
      } else {
        set_stochastic(stored_, 0, i, values[i], bits);
      }
    }
  }

  std::vector<double> values;

 private:
  const OptimizerStep& op_;
  int which_;
  Tensor stored_;
  Coding coding_;
};

}  // namespace

void run(const SumSquares& op) {
  double sum = 0;
  for_each_element(op.x, [&](int64_t i, int64_t j) { sum += get(op.x, i, j) * get(op.x, i, j); });
  set(op.out, 0, 0, sum);
}

void run(const OptimizerStep& op) {
  const OptimizerForm& form = op.form;
  const double rate = get(op.schedule, 0, 0);
  const double norm = std::sqrt(get(op.sum_squares, 0, 0));
  if (!std::isfinite(norm)) return run(Fill{op.gradients, 0});
  const double clip = form.max_norm > 0 ? std::min(1.0, form.max_norm / (norm + 1e-6)) : 1;
  Moments first(op, 0), second(op, 1);
  for (int64_t i = 0; i < op.weights.cols; ++i) {
    double direction = clip * get(op.gradients, 0, i);
    set(op.gradients, 0, i, 0);
    if (op.moment1) {
      const double m = first.values[i] = form.beta1 * first.values[i] + (1.0 - form.beta1) * direction;
      const double v = second.values[i] =
          form.beta2 * second.values[i] + (1.0 - form.beta2) * direction * direction;
      direction = m / get(op.schedule, 0, 1) / (std::sqrt(v / get(op.schedule, 0, 2)) + form.epsilon);
    } else if (op.moment2) {
      direction /= std::sqrt(second.values[i] += direction * direction) + form.epsilon;
    }
    const double weight = get(op.weights, 0, i);
    const double decay = i < form.decayed ? form.weight_decay : 0;
    set_stochastic(op.weights, 0, i, weight - rate * (direction + decay * weight),
                   random::draw_long(key_in(op.key), i));
    set(op.working, 0, i, get(op.weights, 0, i));
  }
  first.store();
  second.store();
}

}  // namespace hone::reference
