// Which files a word of --dataset leads to.
#include "hub/dataset.h"

#include "hub/file_names.h"
#include "hub/mock_hub.h"
#include "support/errors.h"

namespace hone::test {
namespace {

namespace fs = std::filesystem;
using hub::Names;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

constexpr const char* card = R"(---
license: mit
configs:
- config_name: en
  default: true
  data_files:
  - split: train_sft
    path: [en/a-*, ./extra.jsonl]
  - split: dev
    path: en/b-*
- config_name: de
  data_dir: de
- config_name: all
  data_files: "**/*.jsonl"
- config_name: gone
  data_files: [gone/*]
---
# Words
)";

class Dataset : public Hub {
 protected:
  void make(const Names& files) {
    fs::remove_all(root);
    for (const std::string& file : files) folder.write("set/" + file, file == "README.md" ? card : "");
  }

  // `rest` follows the name of the folder.
  Names local(const std::string& rest = "") { return names_in(root, root + rest); }
  Names remote(const std::string& rest = "") {
    return names_in(cached / "snapshots" / head, "acme/tiny" + rest);
  }
  std::string refused(const std::string& word) {
    return test::refusal([&] { locate_dataset(word, settings); });
  }

  Names names_in(const Path& base, const std::string& word) {
    Names names;
    for (const Path& path : locate_dataset(word, settings)) names.push_back(path.lexically_relative(base));
    return names;
  }

  const std::string root = folder / "set";
  const Path cached = settings.cache / "datasets--acme--tiny";
};

TEST(Glob, StarsAndSetsMatchAsInAShell) {
  for (const char* pattern :
       {"a/b/c1.txt", "**", "**/c?.txt", "a/**/b/*", "*/*/*.txt", "a/b/[a-d][!a].t*t", "**.txt"}) {
    EXPECT_TRUE(hub::matches(pattern, "a/b/c1.txt")) << pattern;
  }
  for (const char* pattern :
       {"", "*", "*/*.txt", "**/1.txt", "a?b/*", "a/b/[!c]*", "a/b/c1.tx", "a/b/c1.txt?", "a/b/["}) {
    EXPECT_FALSE(hub::matches(pattern, "a/b/c1.txt")) << pattern;
  }
}

TEST_F(Dataset, AFolderGivesItsDataFilesInOrderAndNothingElse) {
  make({"b.jsonl", "a.JSONL.gz", "deep/er/c.jsonl", "readme.txt", "LICENSE.txt", "notes.md",
        "dataset_info.json", ".hidden.jsonl", ".git/x.json", "__MACOSX/b.jsonl", "~$b.csv", "make.py"});
  fs::create_directory_symlink(root, root + "/deep/loop");
  CaptureStderr();
  EXPECT_EQ(local(), (Names{"a.JSONL.gz", "b.jsonl", "deep/er/c.jsonl"}));
  EXPECT_EQ(GetCapturedStderr(), "");
}

TEST_F(Dataset, TrainAndTestFilesAreKeptApart) {
  const std::vector<std::pair<Names, Names>> layouts{
      {{"data/train-00000-of-00002.parquet", "data/train-00001-of-00002-ab.parquet"},
       {"data/test-00000-of-00001.parquet"}},
      {{"Train/test_cases.csv"}, {"x/eval_1/a.csv"}},
      {{"contest_train.txt", "training2.txt"}, {"my-test.txt"}},
      {{"split=train/part-0.parquet"}, {"split=test/part-0.parquet"}},
      {{"TrainData.csv"}, {"testset.csv"}},
  };
  for (const auto& [train, test] : layouts) {
    Names all = train;
    all.insert(all.end(), test.begin(), test.end());
    make(all);
    EXPECT_EQ(local(), train);
    EXPECT_EQ(local(":test"), test);
    EXPECT_THAT(refused(root + ":dev"), HasSubstr(R"(has no split "dev"; it has test and train)"));
  }
}

TEST_F(Dataset, NothingIsLeftOutOrMixedInSilence) {
  const auto warnings = [&](const Names& files, const std::string& rest, const Names& expected) {
    make(files);
    CaptureStderr();
    EXPECT_EQ(local(rest), expected);
    return GetCapturedStderr();
  };
  EXPECT_THAT(warnings({"train.csv", "more.csv"}, "", {"train.csv"}), HasSubstr("no split: more.csv"));
  EXPECT_THAT(warnings({"a.csv", "b.xlsx"}, "", {"a.csv"}), HasSubstr("cannot be read: b.xlsx"));
  EXPECT_THAT(warnings({"a.csv", "b.txt"}, "", {"a.csv", "b.txt"}), HasSubstr("several formats"));
  EXPECT_THAT(warnings({"test.csv"}, "", {"test.csv"}), HasSubstr(R"(its only split, "test")"));
  EXPECT_THAT(warnings({"a.csv", "test.csv"}, "/*", {"a.csv", "test.csv"}), HasSubstr("several splits"));
  EXPECT_THAT(refused(root), HasSubstr("it has test, and files of no split: a.csv"));
}

TEST_F(Dataset, AFolderWithNoDataSaysWhatItHolds) {
  make({"data-00000-of-00001.arrow", "state.json", "dataset_info.json"});
  EXPECT_THAT(refused(root), AllOf(HasSubstr("only data-00000-of-00001.arrow"), HasSubstr("to_parquet")));
}

TEST_F(Dataset, AGlobReachesSubfoldersOnlyWithTwoStars) {
  make({"a.csv", "b.jsonl", "x/c.jsonl", "x/y/d.jsonl", ".e.jsonl", "[f].csv"});
  EXPECT_EQ(local("/*.jsonl"), Names{"b.jsonl"});
  EXPECT_EQ(local("/*/*"), Names{"x/c.jsonl"});
  EXPECT_EQ(local("/**/*.jsonl"), (Names{"b.jsonl", "x/c.jsonl", "x/y/d.jsonl"}));
  EXPECT_EQ(local("/[f].csv"), Names{"[f].csv"});
  EXPECT_THAT(refused(root + "/*.tsv"), HasSubstr("no file matches"));
}

TEST_F(Dataset, AMegatronPairAppearsOnceHoweverItIsNamed) {
  make({"web_text.bin", "web_text.idx"});
  for (const char* rest : {"", "/web_text", "/web_text.bin", "/web_text.idx", "/*", "/*.bin"}) {
    EXPECT_EQ(local(rest), Names{"web_text.idx"}) << rest;
  }
}

TEST_F(Dataset, TheReadmeNamesConfigsAndSplits) {
  make({"README.md", "en/a-1.jsonl", "en/b-1.jsonl", "extra.jsonl", "de/train.csv", "de/test.csv"});
  EXPECT_EQ(local(":train_sft"), (Names{"en/a-1.jsonl", "extra.jsonl"}));
  EXPECT_EQ(local(":en:validation"), Names{"en/b-1.jsonl"});
  EXPECT_EQ(local(":de:test"), Names{"de/test.csv"});
  EXPECT_EQ(local(":all:"), (Names{"en/a-1.jsonl", "en/b-1.jsonl", "extra.jsonl"}));
  EXPECT_THAT(refused(root), HasSubstr(R"(has no split "train"; it has dev and train_sft)"));
  EXPECT_THAT(refused(root + ":fr:train"), HasSubstr("its configs are en, de, all and gone"));
  EXPECT_THAT(refused(root + ":gone:train"), HasSubstr("gone/*, and there are none"));

  folder.write("set/README.md", "---\r\nconfigs:\r\n- config_name: a\r\n- config_name: b\r\n---\r\n");
  EXPECT_THAT(refused(root), HasSubstr("no default config"));
  folder.write("set/README.md", "---\nconfigs:\n- data_files: [{split: a}]\n---\n");
  EXPECT_THAT(refused(root), HasSubstr("README.md cannot be read"));
}

TEST_F(Dataset, AMissingFileNeverReachesTheHub) {
  for (const char* word : {"data/train.jsonl", "./a/b", "rows", "a/b/c:train", ""}) {
    EXPECT_THAT(refused(word), HasSubstr("no such file or folder"));
  }
  make({"a.csv"});
  EXPECT_THAT(refused(root + "/a.csv:train"), HasSubstr("has no splits"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Dataset, OnlyTheSplitIsDownloadedIntoTheSharedCache) {
  push({{"README.md", card}, {"de/train.parquet", "rows"}, {"de/train.csv", ""}, {"de/test.csv", ""}});
  EXPECT_EQ(remote(":de:train"), Names{"de/train.parquet"});
  EXPECT_EQ(hub::files_under(cached / "snapshots" / head), (Names{"README.md", "de/train.parquet"}));
  EXPECT_EQ(read_file(cached / "snapshots" / head / "de/train.parquet"), "rows");
  EXPECT_EQ(read_file(cached / "refs/main"), head);
  server.take_requests();
  remote(":de:train");
  EXPECT_EQ(server.take_requests().size(), 1);
  EXPECT_THAT(refused("acme/other"), HasSubstr("nor a data set that you may read"));
}

TEST_F(Dataset, TheCacheServesOfflineButNeverAPartOfASplit) {
  push({{"train-1.txt", "a"}, {"train-2.txt", "b"}, {"test.txt", "c"}});
  const Names train = remote();
  on_hub = [](const Request&, Reply& reply) { reply.status = 0; };
  EXPECT_EQ(remote(), train);
  EXPECT_THROW(remote(":test"), RunError);

  server.take_requests();
  settings.offline = true;
  EXPECT_EQ(remote(), train);
  fs::remove(cached / "snapshots" / head / "train-2.txt");
  EXPECT_THAT(refused("acme/tiny"), HasSubstr("lacks train-2.txt"));
  EXPECT_THAT(refused("acme/other"), HasSubstr("lacks this data set"));

  fs::remove_all(cached / ".listings");
  CaptureStderr();
  EXPECT_EQ(remote(), Names{"train-1.txt"});
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("may hold only some of the files"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Dataset, ALargeRepositoryIsListedPageByPage) {
  Files files{{"z.bin", "tokens"}, {"z.idx", "index"}};
  for (int i = 0; i < 2100; ++i) files[fmt::format("images/{}.png", i)] = "";
  push(files);
  EXPECT_EQ(remote(), Names{"z.idx"});
  EXPECT_EQ(read_file(cached / "snapshots" / head / "z.bin"), "tokens");
}

TEST_F(Dataset, OfPicturesOnlyTheSplitIsFetchedWithItsCaptions) {
  const auto fetched = [&](const Files& files) {
    push(files);
    const PictureFiles found = locate_pictures("acme/tiny", "", settings);
    for (const auto* paths : {&found.tables, &found.pictures})
      EXPECT_TRUE(std::ranges::all_of(*paths, is_file));
    return hub::files_under(cached / "snapshots" / head);
  };
  EXPECT_EQ(fetched({{"train/a.png", "1"}, {"train/a.txt", "2"}, {"test/b.png", "3"}, {"test/b.txt", "4"}}),
            (Names{"train/a.png", "train/a.txt"}));
  EXPECT_EQ(fetched({{"train.parquet", "1"}, {"test.parquet", "2"}, {"banner.png", "3"}}),
            Names{"train.parquet"});
  for (const std::string pattern : {"x/**", "x/*.png", "x/metadata.csv"}) {
    const std::string readme = "---\nconfigs:\n- config_name: default\n  data_files: " + pattern + "\n---\n";
    EXPECT_EQ(
        fetched({{"README.md", readme}, {"x/a.png", "1"}, {"x/metadata.csv", "2"}, {"banner.png", "3"}}),
        (Names{"README.md", "x/a.png", "x/metadata.csv"}));
  }
  settings.offline = true;
  EXPECT_EQ(locate_pictures("acme/tiny", "", settings).tables,
            std::vector{cached / "snapshots" / head / "x/metadata.csv"});
}

TEST_F(Dataset, AFalseListingWritesNothing) {
  push({{"../train.jsonl", ""}});
  EXPECT_THAT(refused("acme/tiny"), HasSubstr("not safe to write"));
  for (const char* body : {"<html>", R"({"sha": "../x"})"}) {
    on_hub = [&](const Request&, Reply& reply) { reply.body = body; };
    EXPECT_THROW(remote(), RunError);
  }
  EXPECT_FALSE(fs::exists(cached));
}

}  // namespace
}  // namespace hone::test
