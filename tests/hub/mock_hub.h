// The fixture of the Hub's tests: an empty cache, and a mock of the Hub that holds acme/tiny, both as a model
// and as a data set.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "hub/hub.h"
#include "hub/mock_server.h"
#include "support/files.h"

namespace hone::test {

// Sets a variable, or with null unsets it, for the life of the object.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// Like the real one, the mock redirects twice over: weights to a storage host, and small files to itself.
class Hub : public testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  static inline const ModelParts everything{.config = true, .tokenizer = true, .weights = true};

  Hub();

  Path locate(const ModelParts& parts = everything, const std::string& revision = "main");
  std::string refusal(const ModelParts& parts = everything, const std::string& revision = "main");
  std::string failure(const ModelParts& parts = everything);  // the message of the RunError

  // Moves the branch main to a new commit.
  void push(const Files& files);

  [[nodiscard]] Path repository() const { return settings.cache / "models--acme--tiny"; }
  [[nodiscard]] Path weights_blob(const std::string& suffix = "") const;
  [[nodiscard]] std::vector<std::string> ranges_asked();

  const std::string weights = "0123456789abcdefghijklmnopqrstuvwxyz";
  std::map<std::string, Files> commits;
  std::string head;

  // These may change a reply before it is sent.
  std::function<void(const Request&, Reply&)> on_hub;
  std::function<void(const Request&, Reply&)> on_storage;

  ScopedVariable no_proxy{"no_proxy", "*"};
  TempFolder folder;
  hub::Settings settings;
  MockServer storage;
  MockServer server;

 private:
  Reply answer_as_hub(const Request& request);
  Reply answer_with_listing(const std::string& target);
  Reply answer_as_storage(const Request& request);
};

}  // namespace hone::test
