#include "backend/collectives/mpi_world.h"

#include <algorithm>
#include <sstream>
#include <thread>

#include "backend/collectives/engine.h"
#include "backend/collectives/pmi.h"
#include "base/progress.h"
#include "base/system.h"

namespace hone::mpi {
namespace {

// Who tells MPI where the other ranks are.
enum class Manager : uint8_t { open_mpi, mpich, slurm_pmix, hone };

Manager manager_of(Team& team) {
  using enum Launch::Launcher;
  const Launch& launch = team.launch();
  // A launcher does not know the ranks that --gpus has started.
  if (!team.first_of("engine", launch.starts_node ? "started" : "").empty()) return Manager::hone;
  if (launch.launcher == open_mpi) return Manager::open_mpi;
  if (launch.launcher == mpich) return Manager::mpich;
  if (launch.launcher == slurm && environment("PMIX_RANK")) return Manager::slurm_pmix;
  if (launch.launcher == slurm && environment("PMI_RANK")) return Manager::mpich;
  return Manager::hone;
}

[[noreturn]] void refuse_without_mpich(std::string_view cause) {
  refuse(
      "ranks on CPUs need MPICH unless mpirun starts them, and {}\n"
      "  Install it (apt install mpich), or start the ranks with: mpirun -n N hone ...",
      cause);
}

Library find_mpi(Manager manager) {
  if (const auto named = environment("HONE_MPI_LIBRARY")) {
    if (auto library = Library::open(*named)) return *library;
    refuse("HONE_MPI_LIBRARY is \"{}\", but there is no such library", *named);
  }
  std::vector<std::string> names;
  if (manager == Manager::open_mpi || manager == Manager::slurm_pmix) names = {"libmpi.so.40"};
  if (manager != Manager::open_mpi)
    names.insert(names.end(), {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"});
  for (const std::string& name : names) {
    if (auto library = Library::open(name)) return *library;
  }
  if (manager == Manager::hone) refuse_without_mpich("it was not found");
  refuse(
      "found no {}, the library of the MPI that started this rank\n"
      "  Put its folder on LD_LIBRARY_PATH, or name the file in HONE_MPI_LIBRARY.",
      names.front());
}

// Left alone, the libraries listen on every interface, and spend a second looking for fabrics.
void keep_to_this_node() {
  if (!environment("OMPI_MCA_pml") && !environment("OMPI_MCA_btl")) {
    set_environment("OMPI_MCA_pml", "ob1");
    set_environment("OMPI_MCA_btl", "self,vader");
  }
  default_environment("UCX_TLS", "self,mm");
  default_environment("I_MPI_FABRICS", "shm");
  default_environment("FI_TCP_IFACE", "lo");
  default_environment("FI_SOCKETS_IFACE", "lo");
}

// Reading another process's memory directly fails once it has died, and UCX then aborts before the team can
// name that rank. Containers mostly forbid it anyway.
void copy_through_shared_memory() {
  default_environment("UCX_TLS", "^cma");
  default_environment("OMPI_MCA_btl_vader_single_copy_mechanism", "none");
}

// MPI moves data only while it is polled. A rank that is late mostly needs the core, so the polls thin out.
void pause_after(double idle_seconds) {
  if (idle_seconds < 200e-6) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(idle_seconds / 16, 1e-3)));
}

}  // namespace

std::string Api::describe(int status) const {
  std::string text(longest_text, '\0');
  int length = 0;
  if (error_text.status(status, text.data(), &length) != 0) return fmt::format("error {}", status);
  return text.substr(0, text.find('\0'));
}

World::World(Team& team) : team_(team) {
  const Manager manager = manager_of(team);
  if (team.launch().on_node.count == team.ranks().count) keep_to_this_node();
  copy_through_shared_memory();
  default_environment("UCX_DEBUG_SIGNO", "0");  // or UCX takes SIGHUP for itself as it is loaded
  api_.reset(new Api{find_mpi(manager)});       // NOLINT(modernize-make-unique): it must not move
  if (manager == Manager::hone && api_->is_open_mpi)
    refuse_without_mpich(api_->library.path() + " is Open MPI");
  agree_on_engine(team, api_->is_open_mpi ? "Open MPI" : "MPICH");
  if (manager == Manager::hone) manager_ = serve_pmi(team);

  const progress::Waiting waiting;
  int threading = 0;
  api_->init(nullptr, nullptr, Api::one_thread_at_a_time, &threading);
  for (const Object ranks : {api_->world, api_->self}) api_->set_error_handler(ranks, api_->errors_return);
  if (threading < Api::one_thread_at_a_time)
    refuse("{} was built without MPI_THREAD_SERIALIZED, which hone needs", api_->library.path());
  check_ranks();
  progress::note();
}

// A library that does not understand the launcher takes each process for a run of its own.
void World::check_ranks() const {
  Ranks found;
  api_->own_rank(api_->world, &found.own);
  api_->count_ranks(api_->world, &found.count);
  const Ranks wanted = team_.ranks();
  if (found.own == wanted.own && found.count == wanted.count) return;
  refuse(
      "{} ({}) takes rank {} of {} for rank {} of {}, so it does not suit the launcher\n"
      "  Start the ranks with this library's own mpirun, or name another library in HONE_MPI_LIBRARY.",
      name(), api_->library.path(), wanted.own, wanted.count, found.own, found.count);
}

std::string World::name() const {
  std::string text(Api::longest_text, '\0');
  int length = 0;
  api_->library_version(text.data(), &length);
  std::istringstream words(text.substr(0, std::min(text.find('\0'), text.find_first_of(",\n"))));
  std::string name;
  for (std::string word; words >> word;) {
    if (word != "Version:") name += (name.empty() ? "" : " ") + word;
  }
  return name;
}

void World::send(int to, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  api_->send(bytes.data(), bytes.size(), api_->byte, to, 0, api_->world, &requests_.emplace_back());
}

void World::receive(int from, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  api_->receive(bytes.data(), bytes.size(), api_->byte, from, 0, api_->world, &requests_.emplace_back());
}

void World::wait() {
  for (Object& request : requests_) {
    for (const double start = now();; pause_after(now() - start)) {
      if (is_interrupted_) throw std::runtime_error("a collective was interrupted");
      int is_done = 0;
      Status status{};
      api_->test(&request, &is_done, &status);
      if (is_done != 0) break;
    }
    progress::note();
  }
  requests_.clear();
}

void World::leave() {
  team_.meet("engine");  // MPI would spin while it waits for a rank that is still writing
  const progress::Waiting waiting;
  api_->finalize();
}

}  // namespace hone::mpi
