// A data set of captioned pictures, encoded.
#pragma once

#include "data/order.h"
#include "ranks/team.h"
#include "train/diffusion/denoising.h"
#include "train/diffusion/encodings.h"

namespace hone {

// Of --dataset, or of --eval_dataset.
void for_each_listed_picture(const Settings& settings, const DiffusionModel& model, bool held_out,
                             const std::function<void(CaptionedPicture)>& visit);

class Album {
 public:
  // Encodes what the cache lacks. The ranks of a node share that work.
  Album(const Settings& settings, const DiffusionModel& model, Encodings& encodings, bool held_out,
        Team& team);

  // Takes out the pictures of --eval_split.
  Album split_off(const Settings& settings);

  [[nodiscard]] int64_t size() const { return std::ssize(entries_); }
  [[nodiscard]] Json mark() const;
  void introduce(std::string_view role) const;

  [[nodiscard]] PictureBatch all() const;

  // As far as they go round, the pictures of a step are of one bucket. The rest share a few steps.
  PictureBatch step(const StepOrder& order, int64_t number);

 private:
  struct Entry {
    Framing framing;
    std::string latent, caption;
  };

  [[nodiscard]] PictureBatch batch_of(std::span<const int64_t> numbers) const;

  const DiffusionModel* model_;
  const Encodings* encodings_;
  std::vector<Entry> entries_;
  int64_t epoch_ = -1;
  std::vector<int64_t> order_;  // of that epoch
};

}  // namespace hone
