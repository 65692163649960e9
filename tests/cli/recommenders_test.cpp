// NCF and DLRM through the command line. tests/interop holds their arithmetic to PyTorch's.
#include "commands.h"

namespace hone::test {
namespace {

class Recommenders : public testing::Test {
 protected:
  // Six users, each with five of eleven items. A user's first row is the latest.
  static std::string ratings(const char* format) {
    std::string text;
    for (int row = 0; row < 30; ++row)
      text += fmt::format(fmt::runtime(format), row / 5, (row / 5 * 3 + row % 5 * 2) % 11, 59 - row);
    return text;
  }

  static std::string criteo(bool has_labels) {
    std::string text;
    for (int row = 0; row < 40; ++row) {
      if (has_labels) text += fmt::format("{}\t", row % 2);
      for (int i = 0; i < 39; ++i) {
        if ((row + i) % 7 != 0)
          text += i < 13 ? std::to_string(row * i - 2) : fmt::format("{:08x}", (row % (i - 11)) * 0x1e2f3a1);
        text += i == 38 ? '\n' : '\t';
      }
    }
    return text;
  }

  [[nodiscard]] Words training(const Path& model, const Path& rows, const std::string& name = "run") const {
    return {"train",       "--model",  model, "--dataset",   rows, "--output_dir",
            folder / name, "--device", "cpu", "--max_steps", "4",  "--per_device_train_batch_size",
            "16"};
  }
  [[nodiscard]] std::string weights_in(const std::string& name) const {
    return read_file(folder / name / "model.safetensors");
  }

  TempFolder folder;
  Path ncf = folder.write("ncf.json", R"({"model_type": "ncf", "mf_dim": 4, "mlp_layer_sizes": [8, 4]})");
  Path dlrm = folder.write(
      "dlrm.json",
      R"({"model_type": "dlrm_v2", "embedding_dim": 4, "dcn_low_rank_dim": 3, "dcn_num_layers": 1,
      "dense_arch_layer_sizes": [4], "over_arch_layer_sizes": [4, 1]})");
  Path rated = folder.write("ml/u.data", ratings("{}\t{}\t3\t{}\n"));
  Path clicks = folder.write("day_0", criteo(true));
};

TEST_F(Recommenders, EveryFormOfTheSameRatingsGivesTheSameModel) {
  result_of(training(ncf, rated));
  EXPECT_THAT(read_file(folder / "run/seen.txt"), testing::StartsWith("1 2 3 4;0\n"));
  folder.write("ml/movies.csv", "movieId,title\n1,One\n");
  const std::vector<std::pair<Path, Words>> forms{
      {folder / "ml", {}},
      {folder.write("ratings.dat", ratings("{}::{}::3::{}\r\n")), {}},
      {folder.write("ratings.csv", "userId,movieId,rating,timestamp\n" + ratings("{},{},3.5,{}\n")), {}},
      {folder.write(
           "floats.csv",
           "User_ID;Item;Time\n" + ratings("{0}.0;{1};2024-02-29 10:{2:02}:00+02:00\n{0};{1};1999-12-31\n")),
       {}},
      {folder.write(
           "own.jsonl",
           ratings("{{\"who\": \"user {}\", \"sku\": {}, \"at\": \"2024-02-29T23:59:59.{:02}Z\"}}\n")),
       {"--dataset_columns", "user=who", "item=sku", "time=at"}},
      {folder.write("years.tsv", "user\titem\t2024\ttime\n" + ratings("{}\t{}\t3\t20240229T1000{:02}+02\n")),
       {}}};
  for (const auto& [rows, more] : forms) {
    result_of(training(ncf, rows, "other") + more + Words{"--overwrite_output_dir"});
    EXPECT_EQ(weights_in("other"), weights_in("run")) << rows;
  }
}

TEST_F(Recommenders, EvalRepeatsTheFiguresOfTraining) {
  const Json trained = result_of(training(ncf, rated));
  const Json again = result_of({"eval", "--model", folder / "run", "--dataset", rated, "--device", "cpu"});
  EXPECT_NEAR(again["loss"], trained["eval_loss"], 1e-6);
  EXPECT_EQ(again["ndcg_at_10"], trained["eval_ndcg_at_10"]);
  EXPECT_EQ(again["rows"], 6);
  EXPECT_THAT(read_file(folder / "run/report.html"), testing::HasSubstr("Held-out NDCG@10"));

  const Json split = result_of(training(dlrm, clicks, "dlrm") + Words{"--eval_split", "12"});
  EXPECT_EQ(result_of({"eval", "--model", folder / "dlrm", "--dataset", clicks, "--eval_split", "12",
                       "--device", "cpu"})["auc"],
            split["eval_auc"]);
}

TEST_F(Recommenders, ALaterSplitTakesNoRowThatWasTrainedOn) {
  const Json trained = result_of(training(dlrm, clicks) + Words{"--eval_split", "12", "--seed", "7"});
  const Words evaluating{"eval", "--model",  folder / "run", "--dataset",
                         clicks, "--device", "cpu",          "--eval_split"};
  EXPECT_NEAR(result_of(evaluating + Words{"12"})["loss"], trained["eval_loss"], 1e-6);
  expect_refused(evaluating + Words{"13"}, {"takes 13 rows", "all except 12"});
}

TEST_F(Recommenders, TheOutputFolderMayHaveTheModelsName) {
  const Path before = std::filesystem::current_path();
  std::filesystem::current_path(folder / "ml");
  for (const char* output : {"ncf/first", "ncf"})
    result_of({"train", "--model", "ncf", "--dataset", rated, "--device", "cpu", "--max_steps", "1",
               "--output_dir", output});
  std::filesystem::current_path(before);
  EXPECT_EQ(weights_in("ml/ncf"), weights_in("ml/ncf/first"));
}

TEST_F(Recommenders, EveryRowIsScoredByWhatItHolds) {
  const Path rows = folder.write("rows.csv", "label,at,c\n1,1700000000,a\n0,1700000100,a\n");
  result_of(training(dlrm, rows) + Words{"--dense_columns", "at", "--categorical_columns", "c"});
  EXPECT_NEAR(read_json_object(folder / "run/ids.json")["dense"][0]["deviation"], 50 / 1.7e9, 1e-12);

  const auto scored = hone({"predict", "--model", folder / "run", "--device", "cpu", "--dataset",
                            folder.write("new.csv", "at,c\n1,a\n,\n\n2,b\n")});
  EXPECT_EQ(std::ranges::count(scored.out, '\n'), 3);
  EXPECT_THAT(scored.err, testing::HasSubstr("66% of the ids in \"c\" are new"));
}

TEST_F(Recommenders, AModelThatScoresAllAlikeHasNoHitsAndAnAucOfAHalf) {
  std::string rows = "user,item\n";
  for (int row = 0; row < 40; ++row) rows += fmt::format("{},{}\n", row / 2, row);
  const Path spread = folder.write("spread.csv", rows);
  for (const auto& [model, file] : {std::pair{ncf, spread}, {dlrm, clicks}}) {
    result_of(training(model, file) + Words{"--overwrite_output_dir"});
    std::string bytes = weights_in("run");
    std::fill(bytes.begin() + 8 + *reinterpret_cast<const int32_t*>(bytes.data()), bytes.end(), '\0');
    folder.write("run/model.safetensors", bytes);
    const Json figures = result_of({"eval", "--model", folder / "run", "--dataset", file, "--device", "cpu"});
    EXPECT_EQ(figures[model == ncf ? "hr_at_10" : "auc"], model == ncf ? 0 : 0.5);
  }
}

TEST_F(Recommenders, AResumedRunEndsWithTheSameBytes) {
  for (const auto& [model, rows] : {std::pair{ncf, rated}, {dlrm, clicks}}) {
    const Words options{"--save_steps",
                        "2",
                        "--eval_steps",
                        "1",
                        "--overwrite_output_dir",
                        "--eval_dataset",
                        model == ncf ? folder.write("test.csv", "user,item\n0,1\n") : rows};
    result_of(training(model, rows) + options);
    result_of(training(model, rows, "resumed") + options +
              Words{"--resume_from_checkpoint", folder / "run/checkpoint-2"});
    for (const char* file :
         {"model.safetensors", "trainer_state.json", "ids.json", "checkpoint-4/optimizer.safetensors"})
      EXPECT_EQ(read_file(folder / "resumed" / file), read_file(folder / "run" / file)) << file;
  }
  expect_refused(training(dlrm, folder.write("day_1", criteo(true) + criteo(true)), "run") +
                     Words{"--resume_from_checkpoint"},
                 {"other data", "rows of --dataset"});
}

TEST_F(Recommenders, TheSimulatorTakesTheCpusSteps) {
  for (const auto& [model, rows] : {std::pair{ncf, rated}, {dlrm, clicks}}) {
    const Words words =
        training(model, rows) + Words{"--overwrite_output_dir", "--precision", "fp32", "--max_steps", "2"};
    const double wanted = result_of(words)["train_loss"];
    EXPECT_NEAR(result_of(words + Words{"--device", "sim:gfx90a", "--offload", "all"})["train_loss"], wanted,
                1e-5);
  }
}

TEST_F(Recommenders, CriteosRowsAreScoredWithOrWithoutTheirLabels) {
  result_of(training(dlrm, clicks) + Words{"--max_table_rows", "4"});
  const Json config = read_json_object(folder / "run/config.json");
  EXPECT_EQ(config["num_dense_features"], 13);
  EXPECT_EQ(config["num_embeddings_per_feature"], std::vector<int>(26, 4));
  const auto scores_of = [&](const Path& rows) {
    return hone({"predict", "--model", folder / "run", "--dataset", rows, "--device", "cpu"}).out;
  };
  EXPECT_EQ(std::ranges::count(scores_of(clicks), '\n'), 40);
  EXPECT_EQ(scores_of(folder.write("test.txt", criteo(false))), scores_of(clicks));
}

TEST_F(Recommenders, ATextCellMayHoldAList) {
  const Path rows = folder.write("films.csv", "liked,genres\nTrue,a|b|c\nFalse,\nTrue,b\nFalse,c|b\n");
  result_of(training(dlrm, rows) +
            Words{"--label_column", "liked", "--categorical_columns", "genres", "--list_separator", "|"});
  EXPECT_EQ(read_json_object(folder / "run/config.json")["multi_hot_sizes"], std::vector{3});
  EXPECT_EQ(read_json_object(folder / "run/ids.json")["categorical"][0]["values"], (Words{"b", "c"}));

  const Path listed = folder.write(
      "pandas.csv", "liked,genres\nTrue,\"['a', 'b', 'c']\"\nFalse,[]\nTrue,['b']\nFalse,\"['c', 'b']\"\n");
  const Words words =
      training(dlrm, listed, "other") +
      Words{"--label_column", "liked", "--categorical_columns", "genres", "--overwrite_output_dir"};
  EXPECT_THAT(hone(words).err, testing::HasSubstr("seems to hold lists"));
  result_of(words + Words{"--list_separator", ","});
  EXPECT_EQ(weights_in("other"), weights_in("run"));
}

TEST_F(Recommenders, BadRowsAndColumnsAreRefusedByName) {
  const auto table = [&](const char* text) { return folder.write("rows.csv", text); };
  expect_refused(training(ncf, table("who,item\n1,2\n")),
                 {"rows.csv: has no column user", "who and item", "--dataset_columns user="});
  expect_refused(training(ncf, table("user,item\n1,2\n,3\n")), {"rows.csv:3: \"user\" is missing"});
  expect_refused(training(ncf, table("user,item,time\n1,2,2023-02-29\n")),
                 {"rows.csv:2: \"time\" is \"2023-02-29\""});
  expect_refused(training(ncf, table("user,item\n1,2\n3,4\n")), {"no user has an item to hold out"});
  expect_refused(training(ncf, folder.write("u.data", "1\t2\t3\t4\n1\t2\n")),
                 {"u.data:2: the row has 2 cells"});
  expect_refused(training(ncf, folder.write("long.jsonl", R"({"user": 123456789012345678901, "item": 1})")),
                 {"has lost its last digits"});
  expect_refused(
      training(dlrm, folder.write("late.jsonl", "{\"label\": 1, \"c1\": 1}\n{\"label\": 0, \"c2\": 1}\n")) +
          Words{"--categorical_columns", "c*"},
      {"late.jsonl:2: \"c2\" matches c*"});

  const Words named{"--dense_columns", "x", "--categorical_columns", "c"};
  expect_refused(training(dlrm, table("label,x,c\n1,2,a\n")), {"--dense_columns and --categorical_columns"});
  expect_refused(training(dlrm, table("y,x,c\n1,2,a\n")) + named, {"no column \"label\"", "--label_column"});
  expect_refused(training(dlrm, table("label,z,c\n1,2,a\n")) + named, {"rows.csv: has no column \"x\""});
  expect_refused(training(dlrm, table("label,x,c\n1,2,a\n")) + named + Words{"--dense_columns", "label"},
                 {"is the label"});
  expect_refused(training(dlrm, table("label,x,c\n1,2,a\n-1,2,a\n")) + named, {"rows.csv:3:", "0 or 1"});
  expect_refused(training(dlrm, table("label,x,c\n1,2,a\n1,3,a\n")) + named + Words{"--eval_split", "1"},
                 {"no AUC"});
  const Words with_bad_row = training(dlrm, table("label,x,c\n1,NA,a\n0,ten,b\n")) + named;
  expect_refused(with_bad_row, {"rows.csv:3: \"x\" is \"ten\""});
  EXPECT_THAT(hone(with_bad_row + Words{"--skip_bad_rows"}).err, testing::HasSubstr("skipped 1 bad row"));
}

TEST_F(Recommenders, WhatDoesNotSuitTheModelIsRefused) {
  expect_refused(training(ncf, rated) + Words{"--mode", "lora"}, {"trained whole"});
  expect_refused(training(ncf, rated) + Words{"--packing"}, {"--packing is given"});
  expect_refused(training(dlrm, clicks) + Words{"--num_negatives", "2"}, {"it is for NCF"});
  expect_refused(training(folder.write("odd.json", R"({"model_type": "ncf", "dropout": 0.1})"), rated),
                 {"\"dropout\"", "no such field"});
  expect_refused({"plan", "--model", "Qwen3-8B", "--min_count", "3"}, {"not a recommender"});
  expect_refused({"plan", "--model", dlrm, "--min_count", "3"}, {"no --dataset"});
  expect_refused({"plan", "--model", dlrm, "--master_weights", "false"}, {"always has them"});
  expect_refused({"recommend", "--model", "ncf", "--user", "1"}, {"has no weights"});

  result_of(training(ncf, rated));
  const Words recommending{"recommend", "--model", folder / "run", "--device", "cpu", "--user"};
  EXPECT_EQ(result_of(recommending + Words{"0"})["items"].size(), 6);
  expect_refused(recommending + Words{"6"}, {"--user is \"6\""});
  expect_refused({"generate", "--model", folder / "run"}, {"hone recommend"});
  expect_refused(training(folder / "run", folder.write("new.csv", "user,item\n0,77\n"), "more"),
                 {"new.csv:2: the model does not know the item \"77\""});
  folder.write("run/seen.txt", "1 2 3 4;0\n");
  expect_refused(recommending + Words{"0"}, {"seen.txt:2:"});
}

TEST_F(Recommenders, TheWholeDlrmPlansOnEightCardsOrBesideOneOnTheHost) {
  const Words words{"plan",   "--model",  "dlrm-v2", "--target",
                    "gfx942", "--memory", "80GiB",   "--per_device_train_batch_size",
                    "32768"};
  const Json divided = result_of(words + Words{"--world_size", "8"});
  EXPECT_EQ(divided["parameters"], 26'151'671'809);
  EXPECT_EQ(divided["host_bytes"], 0);
  EXPECT_GT(result_of(words)["host_bytes"], 2 * 104e9);
  EXPECT_THAT(hone(words + Words{"--host_memory", "128GiB"}).err,
              testing::HasSubstr("--optim rowwise_adagrad"));
}

TEST_F(Recommenders, BenchWritesMadsMetrics) {
  const Path csv = folder / "perf.csv";
  const Words words{"bench", "--device", "cpu", "--max_steps", "5", "--per_device_train_batch_size",
                    "4",     "--csv",    csv,   "--model"};
  EXPECT_GT(result_of(words + Words{"pyt_ncf_training"})["samples_per_s"], 0);
  result_of(words + Words{dlrm, "--max_table_rows", "100"});
  EXPECT_THAT(read_file(csv),
              testing::ContainsRegex("ncf_fp32,[0-9.e+]+,samples/s,.*,recs_per_s_mean,.*,recs_per_s_cv,"));
}

}  // namespace
}  // namespace hone::test
