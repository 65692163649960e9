// The options and the commands that only recommenders have.
#pragma once

#include "cli/option.h"

namespace hone::cli {

Group recommender_options();  // of training
Group scoring_options();      // of evaluation
Group recommendation_options();
Group prediction_options();

// Gives a recommender its own defaults, and refuses the options that are not for the kind of model.
void suit_to_model(std::string_view command, Request& request);

int run_recommend(const Request& request);
int run_predict(const Request& request);

}  // namespace hone::cli
