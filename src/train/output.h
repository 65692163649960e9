// The folder that a run leaves.
#pragma once

#include <string>

#include "base/shared_file.h"
#include "train/history.h"
#include "train/snapshot.h"
#include "train/weights_in.h"

namespace hone {

class Output {
 public:
  // Refuses, before any work is done, a folder that holds files which the run would replace unasked. One that
  // `goes_on` from a checkpoint in the folder may replace them. All ranks make the same calls, and the leader
  // looks after the folder.
  Output(const Settings& settings, Source& source, Team& team, bool goes_on);

  // Makes and locks the folder, and reads what will be copied into it, so that little can fail once the run
  // is over.
  void prepare(const TokenizerFiles& tokenizer, const Sharding& sharding);

  // The ranks that write: all, or if some cannot see the folder, the leader alone. Null for the others.
  [[nodiscard]] Team* writers();

  // The template goes with the result, and generation will stop at the ends of its turns.
  void keep(const ChatTemplate& chat);

  // The result as it stands. `command` is the command line that repeats the run.
  [[nodiscard]] Contents contents(Network& network, const FileTypes& types, const History& history,
                                  const std::string& command) const;
  void write(Contents contents, Network& network);

 private:
  void check_folder() const;
  void find_writers(const Sharding& sharding);
  void add_adapter(Contents& contents, Network& network) const;
  void add_whole_model(Contents& contents, Network& network, const FileTypes& types) const;

  const Settings& settings_;
  Source& source_;
  Team& team_;
  Team alone_;
  bool is_shared_ = true;
  Path folder_;
  bool goes_on_;
  std::optional<FileLock> lock_;
  std::unique_ptr<CompanionFiles> companions_;
};

}  // namespace hone
