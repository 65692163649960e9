// Every option, in the groups that commands choose from.
#pragma once

#include "cli/option.h"

namespace hone::cli {

DType file_type_of(const Given& given);

Group model_options();
Group data_options();
Group picture_options();
Group sample_options();
Group drawing_options();
Group batch_options();
Group mode_options();
Group inspection_options();
Group step_options();
Group optimizer_options();
Group lora_options();
Group output_options();
Group device_options();
Group report_options();
Group memory_options();
Group scale_options();
Group plan_options();
Group generation_options();
Group shortening_options();
Group bench_options();
Group doctor_options();
Group selftest_options();
Group export_options();  // in export.cpp
Group general_options();

// Options of other trainers that hone lacks. Each is refused by name, unless it asks for what hone does
// anyway.
Group unimplemented_options();

}  // namespace hone::cli
