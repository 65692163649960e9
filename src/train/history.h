// What a run tells of itself: progress on standard error, the log that trainer_state.json keeps, and events
// for TensorBoard.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "formats/events.h"
#include "train/loss.h"

namespace hone {

// The unit is a Job's.
std::string speed_in_words(double speed, std::string_view unit);
std::string speed_key(std::string_view unit);

// "loss 0.312, HR@10 0.651, NDCG@10 0.402"
std::string in_words(const Assessment& assessment, int decimals);

class History {
 public:
  struct Form {
    int64_t steps;
    int64_t steps_per_epoch;
    int64_t logging_steps;
    int64_t device_bytes;
    int64_t room;
    std::string_view unit = "token";  // that is meant wherever it says tokens
  };

  explicit History(Form form) : form_(form) {}

  // Steps count from 1. As in transformers, a logged loss is the mean of the steps since the last entry.
  // Throws RunError when too many steps in a row have been skipped, or all of them.
  void add_step(int64_t step, const StepResult& result, double learning_rate, double seconds);
  void add_evaluation(int64_t step, const Assessment& assessment);

  [[nodiscard]] double train_loss() const { return run_.mean(); }
  // Once there are others, it leaves out the first step, which also prepares the programs.
  [[nodiscard]] double tokens_per_s() const {
    return timed_.steps == 0 ? 0 : static_cast<double>(timed_.tokens) / timed_.seconds;
  }
  [[nodiscard]] const std::optional<Assessment>& assessment() const { return assessment_; }
  [[nodiscard]] int64_t skipped_steps() const { return skipped_; }

  [[nodiscard]] int64_t steps_done() const { return done_; }

  [[nodiscard]] std::string trainer_state() const;
  [[nodiscard]] Json speeds() const;

  // For a checkpoint: all but the times, which would differ between runs that are otherwise the same.
  [[nodiscard]] Json state() const;
  void restore(const Fields& state);
  void restore_speeds(const Json& speeds);

  // From now on, entries go to a new file of events in the folder too.
  void send_events_to(const Path& folder);

 private:
  struct Mean {
    double sum = 0;
    int64_t count = 0;

    void add(double value) { *this = {sum + value, count + 1}; }
    [[nodiscard]] double mean() const { return sum / static_cast<double>(count); }
  };
  struct Entry {
    int64_t step;
    double loss;
    bool is_evaluation = false;
    double grad_norm = 0;
    double learning_rate = 0;
    std::optional<ExpertReport> experts;  // of its last step
    Metrics metrics;

    // As trainer_state.json names them.
    [[nodiscard]] Json figures() const;
  };

  void skip(int64_t step);
  void add_entry(const Entry& entry);
  [[nodiscard]] double epoch_of(int64_t step) const;
  [[nodiscard]] std::string progress(int64_t step, const StepResult& result) const;

  Form form_;
  int64_t done_ = 0;
  std::vector<Entry> entries_;
  std::vector<std::pair<int64_t, double>> speeds_;  // tokens a second, up to each entry's step
  std::optional<EventFile> events_;
  Mean run_;
  Mean since_entry_;
  std::optional<Assessment> assessment_;  // the latest
  int64_t tokens_ = 0;
  double seconds_ = 0;
  struct {
    int64_t steps = 0;  // with the first
    int64_t tokens = 0;
    double seconds = 0;
  } timed_, since_speed_;
  int64_t skipped_ = 0;
  int64_t skipped_in_a_row_ = 0;
};

}  // namespace hone
