// All that decides a run's result, beside the order of its sums. A checkpoint holds it, and a resume must
// match.
#pragma once

#include "train/datasets.h"
#include "train/network.h"
#include "train/optimizer.h"

namespace hone {

// By the names of the options, with the values that they came to.
Json options_that_matter(const Settings& settings, const NetworkForm& form, const LearningRate& rate,
                         int64_t steps);

// Checksums of the model's config, of the weights that are not trained, and of the tokens that are trained
// on.
Json marks_of_inputs(Source& source, const NetworkForm& form, const Dataset& training);

// Throws InputError, naming each that differs from the manifest's.
void require_same_options(const Fields& manifest, const Json& options);
void require_same_inputs(const Fields& manifest, const Json& marks);

// What the options leave open, and a resume takes from the run that it goes on with.
Settings resumed(Settings settings, const Fields& manifest);

}  // namespace hone
