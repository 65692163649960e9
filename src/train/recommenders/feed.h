// A recommender's data, as its task and its commands see it.
#pragma once

#include "data/samples.h"
#include "data/tabular.h"
#include "train/loss.h"
#include "train/settings.h"
#include "train/source.h"

namespace hone {

class Feed {
 public:
  using LogitsOf = std::function<std::vector<float>(const Samples&)>;

  virtual ~Feed() = default;

  // The fields of the model's config that the data decides.
  [[nodiscard]] virtual Json sizes() const = 0;
  // The id maps that go with the weights, by file name.
  [[nodiscard]] virtual std::map<std::string, std::string> files() const = 0;
  // As a Task's.
  [[nodiscard]] virtual Json options() const = 0;
  [[nodiscard]] virtual Json mark(bool held_out) const = 0;

  // The samples of an epoch. What is drawn for one follows from the key and its number alone.
  [[nodiscard]] virtual int64_t windows() const = 0;
  [[nodiscard]] virtual Samples samples(std::span<const int64_t> windows, random::Key key) const = 0;

  [[nodiscard]] virtual int64_t held_out_rows() const = 0;
  [[nodiscard]] virtual Assessment assess(const LogitsOf& logits_of) const = 0;
};

// It reads the data, and says what it found. Throws InputError.
std::unique_ptr<Feed> feed_for(Source& source, const Settings& settings, bool trains);

// A model that is `trained` keeps the ids that it has in that folder.
std::unique_ptr<Feed> rating_feed(const Settings& settings, const std::optional<Path>& trained, bool trains);
std::unique_ptr<Feed> click_feed(const Settings& settings, const std::optional<Path>& trained, bool trains);

// The files of --dataset or --eval_dataset. Of a folder of MovieLens, they are its ratings alone.
TableFiles table_files(const std::vector<std::string>& words, const DataSettings& settings);

// The source's config with all its fields, and with these sizes.
Fields config_with(Source& source, const Json& sizes);

}  // namespace hone
