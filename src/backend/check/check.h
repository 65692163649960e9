// The suite that holds every back end to the reference. The tests run it, and so does `hone selftest`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/check/case.h"
#include "backend/device.h"

namespace hone {

std::vector<Check> all_checks(bool large = false);

// Runs each op of the case alone, on the reference's inputs. Returns what is wrong with the first one whose
// results differ from the reference's, or that changes any other byte.
std::optional<std::string> run_check(Device& device, const Check& check);

struct GroupResult {
  std::string name;
  int64_t passed = 0;
  int64_t failed = 0;
};

struct SuiteResult {
  int64_t passed = 0;
  std::vector<std::string> failures;  // each with its check's name
  int64_t not_run = 0;                // after an error that left the device unusable
  std::vector<GroupResult> groups;
};

// Runs the checks whose names hold `filter`, if the device has what they need.
// Throws InputError if there is none.
SuiteResult run_checks(Device& device, std::string_view filter, bool large);

// A few small checks, which between them reach every kernel of a GPU but those of products of two transposes.
std::vector<Check> quick_checks();
SuiteResult run_quick_checks(Device& device);

// The parts of all_checks.
void add_matmul_checks(Checks& checks);
void add_attention_checks(Checks& checks);
void add_layer_checks(Checks& checks);
void add_routing_checks(Checks& checks);
void add_picture_checks(Checks& checks);
void add_bag_checks(Checks& checks);
void add_update_checks(Checks& checks);
void add_storage_checks(Checks& checks);
void add_low_rank_checks(Checks& checks);
void add_fp8_checks(Checks& checks);
void add_grouped_checks(Checks& checks);

}  // namespace hone
