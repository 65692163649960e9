// Each command's call into the library, and its result as text or JSON on standard output.
#pragma once

#include "base/json.h"
#include "cli/request.h"

namespace hone {
class Device;
struct Shortening;
}  // namespace hone

namespace hone::cli {

int run_train(const Request& request);
int run_eval(const Request& request);
int run_generate(const Request& request);
int run_inspect(const Request& request);
int run_bench(const Request& request);
int run_prepare(const Request& request);
int run_report(const Request& request);

// In export.cpp.
int run_export(const Request& request);

// In plan_report.cpp.
int run_plan(const Request& request);

// In models_report.cpp.
int run_models(const Request& request);

// In hardware_reports.cpp.
int run_doctor(const Request& request);
int run_selftest(const Request& request);

// For a command that runs on one rank.
std::unique_ptr<Device> device_of(const Request& request);

// Standard output: as it is, and as the one of two forms that the request asks for.
void put(std::string_view text);
void report(const Request& request, const Json& json, const std::string& text);

// Adds to both forms that they are about a part of the model.
void mention(const Shortening& shortening, Json& json, std::string& text);

}  // namespace hone::cli
