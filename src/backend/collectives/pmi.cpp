#include "backend/collectives/pmi.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/error.h"
#include "base/system.h"

namespace hone::mpi {
namespace {

using Pairs = std::map<std::string, std::string>;

// Of "cmd=put key=a value=b".
void add_pairs(Pairs& pairs, const std::string& text) {
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    pairs[word.substr(0, equals)] = word.substr(equals + 1);
  }
}

// Which ranks share memory. Unless the nodes hold equal runs of ranks, each rank passes for a node.
std::string mapping_of(Team& team) {
  const Ranks on_node = team.launch().on_node;
  const int run = team.ranks().own % on_node.count == on_node.own ? on_node.count : 1;
  const std::vector<std::string> runs = team.exchange("pmi", std::to_string(run));
  const int each = std::ranges::count(runs, runs.front()) == std::ssize(runs) ? run : 1;
  return fmt::format("(vector,(0,{},{}))", team.ranks().count / each, each);
}

class ProcessManager {
 public:
  explicit ProcessManager(Team& team) : team_(&team), known_{{"PMI_process_mapping", mapping_of(team)}} {}

  std::string operator()(const std::string& line) {
    Pairs request;
    add_pairs(request, line);
    const std::string& command = request["cmd"];
    if (command == "init") return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0";
    if (command == "get_maxes") return "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024";
    if (command == "get_appnum") return "cmd=appnum appnum=0";
    if (command == "get_my_kvsname") return "cmd=my_kvsname kvsname=hone";
    if (command == "get_universe_size") return fmt::format("cmd=universe_size size={}", team_->ranks().count);
    if (command == "put") return put(request["key"], request["value"]);
    if (command == "barrier_in") return share();
    if (command == "get") return get(request["key"]);
    if (command == "finalize") return "cmd=finalize_ack";
    return "cmd=unknown rc=-1";
  }

 private:
  std::string put(const std::string& key, const std::string& value) {
    known_[key] = value;
    unshared_ += fmt::format("{}={} ", key, value);
    return "cmd=put_result rc=0 msg=success";
  }

  std::string share() {
    for (const std::string& text : team_->exchange("pmi", unshared_)) add_pairs(known_, text);
    unshared_.clear();
    return "cmd=barrier_out";
  }

  [[nodiscard]] std::string get(const std::string& key) const {
    const auto found = known_.find(key);
    if (found == known_.end()) return "cmd=get_result rc=-1 msg=not_found value=unknown";
    return "cmd=get_result rc=0 msg=success value=" + found->second;
  }

  Team* team_;
  Pairs known_;
  std::string unshared_;
};

}  // namespace

std::unique_ptr<LineServer> serve_pmi(Team& team) {
  auto server = std::make_unique<LineServer>(ProcessManager(team));
  set_environment("PMI_FD", std::to_string(server->descriptor()));
  set_environment("PMI_RANK", std::to_string(team.ranks().own));
  set_environment("PMI_SIZE", std::to_string(team.ranks().count));
  return server;
}

}  // namespace hone::mpi
