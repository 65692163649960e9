// Which files a name leads to, in the cache and on the Hub, and what is said when there are none.
#include <future>
#include <set>

#include "hub/mock_hub.h"
#include "support/errors.h"

namespace hone::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

std::set<std::string> listing(const Path& folder) {
  std::set<std::string> names;
  for (const auto& item : fs::directory_iterator(folder)) names.insert(item.path().filename());
  return names;
}

void hang_up(const Request& /*request*/, Reply& reply) { reply.status = 0; }

// Some mirrors say neither what is missing nor at which commit.
void bare_404(const Request& /*request*/, Reply& reply) {
  if (reply.status >= 400) reply = {.status = 404};
}

TEST_F(Hub, ALocalFolderIsReturnedAsItIs) {
  EXPECT_EQ(locate_model(folder.path(), everything, "main", settings), folder.path());
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, ANameThatIsPlainlyAPathNeverReachesTheHub) {
  for (const std::string name : {"./tiny", "../tiny", "/no/tiny", "~/tiny", "a/b/c", "tiny/", "my model",
                                 "a--b", "acme/..", "acme/config.json", ""}) {
    EXPECT_THAT(test::refusal([&] { locate_model(name, everything, "main", settings); }),
                AllOf(HasSubstr(name), HasSubstr("no such folder")));
  }
  const Path file = folder.write("model.safetensors", "");
  EXPECT_THAT(test::refusal([&] { locate_model(file, everything, "main", settings); }),
              HasSubstr("is a file"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, TheCacheHasTheLayoutOfHuggingfaceHub) {
  const Path snapshot = locate();
  EXPECT_EQ(snapshot, repository() / "snapshots" / head);
  EXPECT_THAT(listing(snapshot),
              ElementsAre("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"));
  EXPECT_EQ(read_file(snapshot / "config.json"), "hello\n");
  EXPECT_EQ(read_file(repository() / "refs/main"), head);
  EXPECT_THAT(listing(repository() / ".no_exist" / head),
              ElementsAre("chat_template.jinja", "generation_config.json", "special_tokens_map.json"));

  // The hashes are those of `git hash-object` and `sha256sum`.
  EXPECT_EQ(fs::read_symlink(snapshot / "config.json"),
            "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a");
  EXPECT_EQ(fs::read_symlink(snapshot / "model.safetensors"),
            "../../blobs/74e7e5bb9d22d6db26bf76946d40fff3ea9f0346b884fd0694920fccfad15e33");
  EXPECT_THAT(listing(repository() / "blobs"), SizeIs(4));
}

TEST_F(Hub, OnlyThePartsAskedForAreFetched) {
  EXPECT_THAT(listing(locate({.config = true})), ElementsAre("config.json"));
  push({{"adapter_config.json", "{}"}, {"adapter_model.safetensors", "lora"}, {"README.md", ""}});
  EXPECT_THAT(listing(locate({.adapter = true})),
              ElementsAre("adapter_config.json", "adapter_model.safetensors"));
}

TEST_F(Hub, ShardsFollowTheirIndexIntoSubfolders) {
  push({{"model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors", "b": "x/2.safetensors"}})"},
        {"1.safetensors", "one"},
        {"x/2.safetensors", "two"}});
  const Path snapshot = locate({.weights = true});
  EXPECT_EQ(read_file(snapshot / "1.safetensors"), "one");
  EXPECT_EQ(read_file(snapshot / "x/2.safetensors"), "two");

  settings.offline = true;
  EXPECT_EQ(locate({.weights = true}), snapshot);
  fs::remove(fs::canonical(snapshot / "1.safetensors"));
  EXPECT_THAT(refusal({.weights = true}), HasSubstr("lacks 1.safetensors"));
}

TEST_F(Hub, PickledWeightsAreFetchedOnlyIfThereAreNoSafetensors) {
  const auto fetched = [&](const Files& files, const ModelParts& parts) {
    push(files);
    settings.offline = false;
    const Path snapshot = locate(parts);
    settings.offline = true;
    EXPECT_EQ(locate(parts), snapshot);
    return listing(snapshot);
  };
  Files files{{"pytorch_model.bin.index.json", R"({"weight_map": {"a": "1.bin"}})"}, {"1.bin", "one"}};
  EXPECT_THAT(fetched(files, {.weights = true}), ElementsAre("1.bin", "pytorch_model.bin.index.json"));
  files["pytorch_model.bin"] = "all";
  EXPECT_THAT(fetched(files, {.weights = true}), ElementsAre("pytorch_model.bin"));
  files["model.safetensors.index.json"] = R"({"weight_map": {"a": "1.safetensors"}})";
  files["1.safetensors"] = "one";
  EXPECT_THAT(fetched(files, {.weights = true}),
              ElementsAre("1.safetensors", "model.safetensors.index.json"));

  on_hub = bare_404;  // so the cache cannot know that there are no safetensors
  EXPECT_THAT(fetched({{"adapter_config.json", "{}"}, {"adapter_model.bin", "lora"}}, {.adapter = true}),
              ElementsAre("adapter_config.json", "adapter_model.bin"));
}

TEST_F(Hub, ABadIndexIsRefusedBeforeAnyShardIsFetched) {
  const auto refusal_for = [&](std::string_view shard) {
    push({{"model.safetensors.index.json",
           fmt::format(R"({{"weight_map": {{"a": "1.safetensors", "b": "{}"}}}})", shard)},
          {"1.safetensors", "one"}});
    return refusal({.weights = true});
  };
  EXPECT_THAT(refusal_for("../../2.safetensors"), HasSubstr("inside the model's folder"));
  EXPECT_THAT(refusal_for("2.safetensors"), HasSubstr("has no 2.safetensors"));
  EXPECT_THAT(storage.take_requests(), IsEmpty());
}

TEST_F(Hub, ACachedModelCostsOneLookupOfItsBranchAndNoneOfItsCommit) {
  const Path snapshot = locate();
  server.take_requests();
  EXPECT_EQ(locate(everything, head), snapshot);
  EXPECT_THAT(server.take_requests(), IsEmpty());
  EXPECT_EQ(locate(), snapshot);
  EXPECT_THAT(server.take_requests(), SizeIs(2));  // the lookup and its redirect
}

TEST_F(Hub, ANewCommitReusesTheBlobsThatDidNotChange) {
  const Path old = locate();
  storage.take_requests();
  push({{"config.json", "new"}, {"tokenizer.json", "tokens"}, {"model.safetensors", weights}});
  const Path fresh = locate();
  EXPECT_EQ(read_file(fresh / "config.json"), "new");
  EXPECT_EQ(read_file(old / "config.json"), "hello\n");
  EXPECT_EQ(read_file(fresh / "model.safetensors"), weights);
  EXPECT_EQ(read_file(repository() / "refs/main"), head);
  EXPECT_THAT(storage.take_requests(), IsEmpty());
}

TEST_F(Hub, AllFilesComeFromOneCommitThoughTheBranchMoves) {
  const std::string first = head;
  on_hub = [&](const Request&, Reply&) { push({{"config.json", "new"}, {"model.safetensors", "new"}}); };
  const Path snapshot = locate();
  EXPECT_EQ(snapshot.filename(), first);
  EXPECT_EQ(read_file(snapshot / "model.safetensors"), weights);
}

TEST_F(Hub, ARevisionMayHoldSlashesButNotLeaveTheCache) {
  locate(everything, "refs/pr/1");
  EXPECT_EQ(read_file(repository() / "refs/refs/pr/1"), head);
  EXPECT_THAT(refusal(everything, "../../main"), HasSubstr("is not a branch"));
}

TEST_F(Hub, ADeletedOrTruncatedBlobIsFetchedAgain) {
  const Path snapshot = locate();
  fs::remove(weights_blob());
  EXPECT_EQ(read_file(locate() / "model.safetensors"), weights);
  fs::resize_file(weights_blob(), 3);
  fs::remove(snapshot / "model.safetensors");
  EXPECT_EQ(read_file(locate() / "model.safetensors"), weights);
}

TEST_F(Hub, TwoProgramsAtOnceDownloadAFileOnce) {
  auto other = std::async(std::launch::async, [&] { return locate(); });
  const Path snapshot = locate();
  EXPECT_EQ(other.get(), snapshot);
  EXPECT_EQ(read_file(snapshot / "model.safetensors"), weights);
  EXPECT_THAT(storage.take_requests(), SizeIs(1));
}

TEST_F(Hub, OfflineTheCacheAloneAnswers) {
  settings.offline = true;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("HF_HUB_OFFLINE"), HasSubstr(settings.cache.string())));
  settings.offline = false;
  const Path snapshot = locate({.config = true});
  server.take_requests();
  settings.offline = true;
  EXPECT_EQ(locate({.config = true}), snapshot);
  EXPECT_THAT(refusal({.weights = true}), HasSubstr("lacks its weights"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Hub, WhenTheHubIsDownTheCacheIsUsedAtOnceAndThatIsSaid) {
  const Path snapshot = locate();
  server.take_requests();
  on_hub = hang_up;
  CaptureStderr();
  EXPECT_EQ(locate(), snapshot);
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("using the cached copy"));
  EXPECT_THAT(server.take_requests(), SizeIs(1));
}

TEST_F(Hub, ATemplateForToolsComesWithTheDefaultOne) {
  const std::string file = "additional_chat_templates/tool_use.jinja";
  push({{"config.json", "{}"}, {"tokenizer.json", "{}"}, {"chat_template.jinja", "a"}, {file, "b"}});
  EXPECT_EQ(read_file(locate({.tokenizer = true}) / file), "b");
}

TEST_F(Hub, AnUpdateThatIsCutShortLeavesTheOldSnapshotInUse) {
  const Path old = locate();
  push({{"config.json", "new"}, {"tokenizer.json", "new"}, {"model.safetensors", "new"}});
  on_storage = hang_up;
  EXPECT_EQ(locate(), old);
  EXPECT_EQ(read_file(repository() / "refs/main"), old.filename());
}

TEST_F(Hub, WhatAMirrorMerelyLacksIsNotRecordedAsAbsent) {
  on_hub = bare_404;
  locate();
  EXPECT_FALSE(fs::exists(repository() / ".no_exist"));
  settings.offline = true;
  CaptureStderr();
  locate();
  EXPECT_THAT(GetCapturedStderr(), AllOf(HasSubstr("going on without"), HasSubstr("chat_template.jinja")));
}

TEST_F(Hub, AGatedModelSaysWhereToAskAndHowToLogIn) {
  on_hub = [](const Request&, Reply& reply) {
    reply = {.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}};
  };
  EXPECT_THAT(refusal(),
              AllOf(HasSubstr("gated"), HasSubstr(server.url() + "/acme/tiny"), HasSubstr("HF_TOKEN")));
  EXPECT_THAT(server.take_requests(), SizeIs(1));
  settings.token = "hf_secret";
  EXPECT_THAT(refusal(), AllOf(HasSubstr("check that your token"), Not(HasSubstr("hf_secret"))));
}

TEST_F(Hub, AMissingModelOrRevisionIsNamed) {
  const auto missing = [&] { locate_model("acme/typo", everything, "main", settings); };
  EXPECT_THAT(test::refusal(missing),
              AllOf(HasSubstr("acme/typo"), HasSubstr("spelling"), HasSubstr("private")));
  EXPECT_THAT(refusal(everything, "v9"), HasSubstr(R"(no branch, tag or commit "v9")"));
  on_hub = bare_404;
  EXPECT_THAT(test::refusal(missing), AllOf(HasSubstr("acme/typo"), HasSubstr("spelling")));
  EXPECT_FALSE(fs::exists(settings.cache));
}

TEST_F(Hub, AModelWithoutAUsablePartSaysWhatToDo) {
  push({{"config.json", "{}"}, {"tokenizer.model", "pieces"}});
  EXPECT_THAT(refusal({.tokenizer = true}), AllOf(HasSubstr("no tokenizer.json"), HasSubstr("--tokenizer")));
  EXPECT_THAT(refusal({.adapter = true}), HasSubstr("not a PEFT adapter"));
  push({{"adapter_config.json", "{}"}, {"adapter.gguf", ""}});
  EXPECT_THAT(refusal({.config = true}), HasSubstr("--adapter"));
  EXPECT_THAT(refusal({.adapter = true}), HasSubstr("has no adapter_model.safetensors or adapter_model.bin"));
  EXPECT_THAT(refusal({.weights = true}), HasSubstr("has no model.safetensors"));
}

}  // namespace
}  // namespace hone::test
