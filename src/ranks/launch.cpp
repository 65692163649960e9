#include "ranks/launch.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/console.h"
#include "base/error.h"
#include "base/process.h"
#include "base/random.h"
#include "base/socket.h"
#include "base/system.h"
#include "ranks/slurm.h"

namespace hone {
namespace {

using Launcher = Launch::Launcher;

constexpr const char* own_variable = "HONE_STARTED_RANK";
constexpr const char* loopback = "127.0.0.1";
constexpr int most_ranks = 1 << 16;
constexpr int last_port = 65535;
constexpr int usual_master_port = 29500;

bool is_set(const char* name) { return environment(name).has_value(); }
std::string text_in(const char* name) { return environment(name).value_or(""); }

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

int number_in(const char* name, int least, int most) {
  const std::optional<int64_t> number = whole_number(text_in(name));
  if (!number || *number < least || *number > most) {
    refuse("the variable {} is {}, but must be a whole number from {} to {}", name,
           is_set(name) ? '"' + text_in(name) + '"' : "not set", least, most);
  }
  return static_cast<int>(*number);
}

Ranks ranks_in(const char* own, const char* count, int most = most_ranks) {
  const int number = number_in(count, 1, most);
  return {number_in(own, 0, number - 1), number};
}

Launch launch_in(Launcher launcher, const char* own, const char* count, const char* local_own,
                 const char* local_count) {
  Launch launch{.launcher = launcher, .ranks = ranks_in(own, count)};
  if (is_set(local_own) && is_set(local_count)) {
    launch.on_node = ranks_in(local_own, local_count, launch.ranks.count);
  } else {
    launch.knows_node = !launch.ranks.are_many() || text_in(local_count) == "1";
  }
  return launch;
}

Launch from_variables(Launcher launcher) {
  Launch launch = launch_in(launcher, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE");
  launch.job = text_in("TORCHELASTIC_RUN_ID");
  return launch;
}

Launch from_open_mpi() {
  Launch launch = launch_in(Launcher::open_mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                            "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE");
  // Before version 5 a job's id has only 16 bits of its own, but the key for its transports is random.
  launch.job = text_in("PMIX_NAMESPACE") + text_in("OMPI_MCA_ess_base_jobid") +
               text_in("OMPI_MCA_orte_precondition_transports");
  return launch;
}

// Hydra publishes no id of the job. On one node, its proxy's process will do.
Launch from_mpich() {
  Launch launch = launch_in(Launcher::mpich, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  launch.job = text_in("SLURM_JOB_ID") + text_in("PBS_JOBID");
  if (launch.on_node.count == launch.ranks.count && is_set("PMI_FD")) {
    launch.job += fmt::format("/{}", maker_of_socket(number_in("PMI_FD", 0, INT32_MAX)).value_or(0));
  }
  return launch;
}

// A batch script and salloc's shell are one process, though they have most of a task's variables. Where they
// have a step's id, it is one of those reserved at the top of 32 bits. So is the shell of srun --pty.
bool is_slurm_step() {
  return !is_set("SLURM_PTY_PORT") && is_set("SLURM_STEP_NUM_TASKS") && is_set("SLURM_PROCID") &&
         whole_number(text_in("SLURM_STEP_ID")).value_or(0) < 0xfffffff0;
}

Launch from_slurm() {
  Launch launch{.launcher = Launcher::slurm,
                .ranks = ranks_in("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
                .address = slurm::first_host(text_in("SLURM_STEP_NODELIST")).value_or(""),
                .job = fmt::format("{}.{}.{}", text_in("SLURM_JOB_ID"), text_in("SLURM_STEP_ID"),
                                   text_in("SLURM_RESTART_COUNT"))};
  std::optional<int> tasks;
  if (is_set("SLURM_NODEID") && is_set("SLURM_LOCALID")) {
    tasks =
        slurm::tasks_on_node(text_in("SLURM_STEP_TASKS_PER_NODE"), number_in("SLURM_NODEID", 0, most_ranks));
  }
  if (tasks) launch.on_node = {number_in("SLURM_LOCALID", 0, *tasks - 1), *tasks};
  launch.knows_node = tasks || !launch.ranks.are_many();
  return launch;
}

// A process inherits the variables of every launcher above it, so they are tried from the innermost out.
Launch from_launcher() {
  if (is_set("TORCHELASTIC_RUN_ID") && is_set("RANK")) return from_variables(Launcher::torchrun);
  if (is_set("OMPI_COMM_WORLD_SIZE")) return from_open_mpi();
  // srun --mpi=pmi2 sets PMI_SIZE too.
  if (is_set("PMI_SIZE") && (is_set("MPI_LOCALRANKID") || !is_slurm_step())) return from_mpich();
  if (is_set("RANK") && is_set("WORLD_SIZE")) return from_variables(Launcher::variables);
  return is_slurm_step() ? from_slurm() : Launch{};
}

// The processes that were started by others.
Launch read_processes() {
  if (text_in("WORLD_SIZE") == "1") {
    if (whole_number(text_in("NNODES")).value_or(1) > 1)
      console::warn("WORLD_SIZE is 1, so this node runs alone, whatever NNODES says");
    return {};
  }
  Launch launch = from_launcher();
  const bool may_be_node = launch.launcher == Launcher::none || is_set("NODE_RANK");
  if (!launch.ranks.are_many() && may_be_node && is_set("NNODES") && number_in("NNODES", 1, most_ranks) > 1) {
    if (!is_set("NODE_RANK"))
      refuse("NNODES is {}, but NODE_RANK is not set\n  Set it, or run alone with WORLD_SIZE=1.",
             text_in("NNODES"));
    return {.launcher = Launcher::variables, .ranks = ranks_in("NODE_RANK", "NNODES")};
  }
  return launch;
}

// One GPU agrees with any launch: it is what `all` comes to where each rank sees only its own.
void apply_gpus(Launch& launch, int gpus) {
  if (gpus <= 1 || gpus == launch.on_node.count) return;
  if (!launch.knows_node) {
    refuse(
        "--gpus comes to {}, but the launcher does not say how many processes it starts on each node\n"
        "  Leave out --gpus if there is one for each GPU, or set LOCAL_WORLD_SIZE=1 if there is one for each "
        "node.",
        gpus);
  }
  if (launch.on_node.are_many()) {
    refuse(
        "--gpus comes to {}, but the launcher has started {} processes on this node\n"
        "  Leave out --gpus, or start one process on each node.",
        gpus, launch.on_node.count);
  }
  if (gpus > most_ranks / launch.ranks.count) refuse("--gpus {} makes more than {} ranks", gpus, most_ranks);
  launch.ranks = {launch.ranks.own * gpus, launch.ranks.count * gpus};
  launch.on_node = {0, gpus};
  launch.starts_node = true;
}

std::string address_of_first(const Launch& launch) {
  if (launch.on_node.count == launch.ranks.count) return loopback;
  const std::string address = environment("MASTER_ADDR").value_or(launch.address);
  if (address.empty()) {
    const char* example = launch.launcher == Launcher::open_mpi ? ", as in mpirun -x MASTER_ADDR=node1"
                          : launch.launcher == Launcher::mpich  ? ", as in mpiexec -genv MASTER_ADDR node1"
                                                                : " on every node";
    refuse(
        "the {} ranks {} on several nodes, and MASTER_ADDR is not set\n"
        "  Set it to the name or address of the node of rank 0{}.",
        launch.ranks.count, launch.knows_node ? "are" : "may be", example);
  }
  if (address == "localhost") return loopback;
  return address.starts_with('[') && address.ends_with(']') ? address.substr(1, address.size() - 2) : address;
}

void choose_port(Launch& launch) {
  if (launch.starts_node && launch.on_node.count == launch.ranks.count) {
    launch.job = std::to_string(unique_number());
    return;
  }
  if (is_set("MASTER_PORT")) {
    launch.port = number_in("MASTER_PORT", 1, last_port - 1) + 1;
  } else if (launch.job.empty()) {
    launch.port = usual_master_port + 1;
  } else {
    // Below the usual MASTER_PORT, and the ports that the system hands out.
    launch.port = 20000 + static_cast<int>(random::key_of(launch.job) % 9000);
  }
  launch.spare_ports = std::min(7, last_port - launch.port);
  launch.job = std::to_string(random::key_of(fmt::format("{} {}", launch.job, launch.port)));
}

Launch from_own_variable(const std::string& text) {
  Launch launch;
  int launcher = 0;
  std::istringstream words(text);
  words >> launcher >> launch.ranks.own >> launch.ranks.count >> launch.on_node.own >> launch.on_node.count >>
      launch.port >> launch.spare_ports >> launch.address >> launch.job;
  if (!words || launch.ranks.own < 1 || launch.ranks.own >= launch.ranks.count) {
    refuse("the variable {} is for hone's own use\n  Unset it.", own_variable);
  }
  launch.launcher = static_cast<Launcher>(launcher);
  return launch;
}

}  // namespace

Launch read_launch(std::optional<int> gpus) {
  if (const std::optional<std::string> text = environment(own_variable)) return from_own_variable(*text);
  Launch launch = read_processes();
  apply_gpus(launch, gpus.value_or(1));
  if (launch.launcher == Launcher::none && is_set("WORLD_SIZE")) {
    if (const int count = number_in("WORLD_SIZE", 1, most_ranks); count > 1 && count != launch.ranks.count) {
      refuse("WORLD_SIZE is {}, but RANK is not set\n  Set both, or run alone with WORLD_SIZE=1.", count);
    }
  }
  if (!launch.ranks.are_many()) return {.launcher = launch.launcher};
  launch.address = address_of_first(launch);
  choose_port(launch);
  return launch;
}

std::string variable_for(const Launch& launch) {
  return fmt::format("{}={} {} {} {} {} {} {} {} {}", own_variable, static_cast<int>(launch.launcher),
                     launch.ranks.own, launch.ranks.count, launch.on_node.own, launch.on_node.count,
                     launch.port, launch.spare_ports, launch.address, launch.job);
}

}  // namespace hone
