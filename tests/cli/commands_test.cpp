// Whole commands on a tiny model.
#include "commands.h"

#include <nlohmann/json.hpp>

#include "formats/safetensors.h"

namespace hone::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST_F(Commands, AnOverfittedModelGivesItsAnswerAndStopsByItself) {
  rows = folder.write("one.jsonl", R"({"prompt": "two and two is", "completion": " four."})");
  result_of(train() + Words{"--max_steps", "60", "--learning_rate", "1e-2"});
  const Words generate{"generate", "--adapter", output, "--device", "cpu", "--prompt", "two and two is"};
  const Json answer = result_of(generate);
  EXPECT_EQ(answer["text"], " four.");
  EXPECT_EQ(answer["token_ids"].back(), end_token);
  EXPECT_EQ(hone(generate).out, "two and two is four.\n");
}

TEST_F(Commands, WhatIsSavedHasTheLossThatTrainingEndedWith) {
  const double base = result_of(eval())["loss"];
  for (const char* mode : {"lora", "full", "pretrain"}) {
    const Json trained = result_of(train() + Words{"--mode", mode, "--eval_dataset", rows, "--learning_rate",
                                                   "1e-2", "--save_dtype", "fp32", "--overwrite_output_dir"});
    const Json reloaded =
        result_of(eval() + Words{mode == std::string("lora") ? "--adapter" : "--model", output});
    EXPECT_NEAR(reloaded["loss"], trained["eval_loss"], 1e-5) << mode;
    EXPECT_LT(reloaded["loss"], base - 0.1) << mode;
  }
  EXPECT_FALSE(exists(output / "adapter_config.json"));
}

TEST_F(Commands, UpdatesBelowTheSpacingOfBf16SurviveBeingSaved) {
  const double base = result_of(eval())["loss"];
  const double trained = result_of(
      train() + Words{"--mode", "full", "--eval_dataset", rows, "--learning_rate", "2e-5"})["eval_loss"];
  const double reloaded = result_of(eval() + Words{"--model", output})["loss"];
  EXPECT_NEAR((base - reloaded) / (base - trained), 1, 0.3);
}

TEST_F(Commands, AWholeModelIsToldToStopAtTheEndTokenThatItLearnt) {
  folder.write("model/generation_config.json", R"({"eos_token_id": 5, "top_k": 3})");
  result_of(train() + Words{"--mode", "full"});
  EXPECT_EQ(read_json_object(output / "generation_config.json"),
            Json({{"eos_token_id", {5, end_token}}, {"top_k", 3}}));
}

TEST_F(Commands, AnAdapterFindsALocalBaseFromAnyFolder) {
  result_of(train() + Words{"--model", relative(model)});
  EXPECT_EQ(read_json_object(output / "adapter_config.json")["base_model_name_or_path"], model.string());
}

TEST_F(Commands, EvalMeasuresTheRowsThatWereTyped) {
  const Path one = folder.write("one.jsonl", R"({"text": "abc"})");
  const Words configured =
      with_model("eval") + Words{"--config", folder.write("run.yaml", "eval_dataset: " + one.string())};
  EXPECT_EQ(result_of(configured)["rows"], 1);
  EXPECT_EQ(result_of(configured + Words{"--dataset", rows})["rows"], 5);
}

TEST_F(Commands, WhatHasNoEffectEarnsAWarning) {
  EXPECT_THAT(hone(train() + Words{"--mode", "full", "--lora_r", "4"}).err,
              HasSubstr("warning: the LoRA options"));
  folder.write("model/generation_config.json", R"({"repetition_penalty": 1.1})");
  folder.write("model/adapter_config.json", "{}");
  EXPECT_THAT(hone(with_model("generate") + Words{"--prompt", "a", "--max_new_tokens", "1"}).err,
              testing::AllOf(HasSubstr("repetition_penalty is not applied"),
                             HasSubstr("not used without --adapter")));
}

TEST_F(Commands, WeightsAreSavedInTheTypeTheyCameIn) {
  result_of(train() + Words{"--mode", "full"});
  EXPECT_EQ(TensorFiles::open_model(output).tensors().front().dtype, DType::bf16);
  EXPECT_EQ(read_json_object(output / "config.json")["dtype"], "bfloat16");
}

TEST_F(Commands, TheLogHasEachStepAndEvaluationAndTheLastShortStepTrains) {
  const Json result =
      result_of(train() + Words{"--per_device_train_batch_size", "1", "--gradient_accumulation_steps", "3",
                                "--eval_split", "1", "--num_train_epochs", "2", "--logging_steps", "1",
                                "--eval_steps", "3", "--warmup_steps", "2"});
  EXPECT_EQ(result["steps"], 4);
  std::vector<double> rates;
  std::vector<int> evaluations;
  const Json state = read_json_object(output / "trainer_state.json");
  for (const Json& entry : state["log_history"]) {
    if (entry.contains("eval_loss")) evaluations.push_back(entry["step"]);
    if (entry.contains("loss")) rates.push_back(entry["learning_rate"]);
  }
  EXPECT_THAT(rates, testing::ElementsAre(0, 1e-4, 2e-4, 1e-4));
  EXPECT_THAT(evaluations, testing::ElementsAre(3, 4));
}

TEST_F(Commands, TheSameSeedGivesTheSameBytesOnAnyNumberOfThreads) {
  const auto adapter_of = [&](const Words& more) {
    result_of(train() +
              Words{"--lora_dropout", "0.1", "--per_device_train_batch_size", "2", "--overwrite_output_dir"} +
              more);
    return read_file(output / "adapter_model.safetensors");
  };
  const std::string first = adapter_of({"--threads", "1"});
  EXPECT_TRUE(adapter_of({"--threads", "3"}) == first);
  EXPECT_FALSE(adapter_of({"--seed", "1"}) == first);
}

TEST_F(Commands, InspectNeedsNoWeightsAndTellsTargetsFromContextInWords) {
  remove(model / "model.safetensors");
  const Outcome outcome = hone({"inspect", "--model", model, "--dataset", rows, "--max_seq_length", "30"});
  EXPECT_THAT(outcome.out, HasSubstr("rows.jsonl:4: 22 tokens, 7 targets\n  context: \"<s>two and two is\"\n "
                                     " target:  \" four.</s>\"\n"));
  EXPECT_THAT(outcome.out, HasSubstr("1 cut, 0 dropped"));
}

TEST_F(Commands, RowsThatLoseTheirAnswerAreCountedAndLeftOut) {
  const Outcome outcome = hone(eval() + Words{"--max_seq_length", "8", "--json"});
  EXPECT_THAT(outcome.err,
              HasSubstr("warning: 1 row dropped for having no target, the first at " + rows.string() + ":4"));
  EXPECT_EQ(Json::parse(outcome.out)["rows"], 4);
}

TEST_F(Commands, InspectShowsAFewRowsToPeopleAndAllToPrograms) {
  const Words inspect{"inspect", "--model", model, "--dataset", rows, rows};
  EXPECT_THAT(hone(inspect).out, HasSubstr("and 5 more"));
  EXPECT_THAT(hone(inspect).out, HasSubstr("lengths: shortest 3, median 14, 90% up to 39"));
  EXPECT_THAT(hone(inspect + Words{"--tokens"}).out, HasSubstr("  target:       4 \"a\"\n"));
  EXPECT_EQ(std::ranges::count(hone(inspect + Words{"--json"}).out, '\n'), 10);
}

TEST_F(Commands, WhatWasCutOrSkippedIsSaidAgainWhenTheCacheIsUsed) {
  rows = folder.write("some.jsonl", "{\"text\": \"a long row\"}\n{\"text\": 1}\n");
  const Words command = eval() + Words{"--skip_bad_rows", "--max_seq_length", "4"};
  const std::string first = hone(command).err;
  EXPECT_THAT(first, HasSubstr("1 row cut to 4 tokens"));
  EXPECT_THAT(first, HasSubstr("1 row skipped as bad, the first at " + rows.string() + ":2: \"text\" is 1"));
  EXPECT_EQ(hone(command).err, first);
}

TEST_F(Commands, PretrainingSplitsLongTextsAndLosesNoTarget) {
  EXPECT_EQ(result_of(eval() + Words{"--mode", "pretrain", "--max_seq_length", "22"})["tokens"],
            result_of(eval())["tokens"]);
}

TEST_F(Commands, PackingChangesNeitherTheLossNorDropoutAndTheBatchCountsWindows) {
  model = tiny_model(folder, "gpt2", R"({"attn_pdrop": 0.2, "resid_pdrop": 0.2})");
  const Words common = train() + Words{"--overwrite_output_dir", "--num_train_epochs", "1"};
  const Json apart = result_of(common);
  const Json packed = result_of(common + Words{"--packing"});
  EXPECT_NEAR(packed["train_loss"], apart["train_loss"], 1e-5);
  EXPECT_NEAR(result_of(eval() + Words{"--packing"})["loss"], result_of(eval())["loss"], 1e-5);
  EXPECT_GT(std::abs(double{apart["train_loss"]} - double{result_of(eval())["loss"]}), 1e-3);
  EXPECT_EQ(result_of(common + Words{"--packing", "--per_device_train_batch_size", "1"})["steps"], 3);
}

constexpr const char* conversation =
    R"({"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yes"}, )"
    R"({"role": "user", "content": "hi"}, {"role": "assistant", "content": "no"}]})";

// Its answers end in <s>, which is not the tokenizer's end token.
constexpr const char* chat_template =
    "{% for m in messages %}{{ m.role[0] }}.{{ m.content }}{{ '<s>' if m.role == 'assistant' else '.' }}"
    "{% endfor %}{% if add_generation_prompt %}a.{% endif %}";

TEST_F(Commands, AChatModelKeepsItsTemplateRemembersTheChatAndStopsAtItsEndOfTurn) {
  rows = folder.write("chat.jsonl", conversation);
  const Words with_template{"--chat_template", folder.write("mine.jinja", chat_template)};
  result_of(train() + with_template + Words{"--max_steps", "80", "--learning_rate", "1e-2"});
  EXPECT_EQ(result_of({"inspect", "--adapter", output, "--dataset", rows}),
            result_of(Words{"inspect", "--model", model, "--dataset", rows} + with_template));

  const Words generate{"generate", "--adapter", output, "--device", "cpu"};
  EXPECT_EQ(hone(generate + Words{"--chat", "--prompt", "hi"}).out, "yes\n");
  EXPECT_EQ(result_of(generate + Words{"--prompt", "u.hi.a."})["token_ids"].back(), 1);
  ASSERT_NE(std::freopen(folder.write("typed.txt", "hi\r\n\nhi").c_str(), "r", stdin), nullptr);
  EXPECT_EQ(hone(generate).out, "yes\nno\n");
  expect_refused(generate, {"--prompt is missing"});
}

TEST_F(Commands, ABaseModelGetsTheDefaultTemplateWhichIsSaidOnceAndSaved) {
  rows = folder.write("chat.jsonl", conversation);
  const std::string said = hone(train() + Words{"--eval_dataset", rows}).err;
  EXPECT_THAT(said, HasSubstr("no chat template"));
  EXPECT_EQ(said.find("no chat template"), said.rfind("no chat template"));
  EXPECT_TRUE(exists(output / "chat_template.jinja"));
}

TEST_F(Commands, OnlyTheAnswersThatARowAsksForAreTargets) {
  write_file(model / "chat_template.jinja", chat_template);
  const auto shown = [&](std::string_view row) {
    return hone({"inspect", "--model", model, "--dataset", folder.write("chat.jsonl", row)}).out;
  };
  EXPECT_THAT(shown(conversation),
              HasSubstr("  target:  \"yes<s>\"\n  context: \"u.hi.a.\"\n  target:  \"no<s>\"\n"));
  const std::string last_alone = "  context: \"u.hi.a.yes<s>u.hi.a.\"\n  target:  \"no<s>\"\n";
  Json row = Json::parse(conversation);
  row["messages"][1]["weight"] = 0;
  EXPECT_THAT(shown(row.dump()), HasSubstr(last_alone));
  row = {{"prompt", Json::parse(conversation)["messages"]}, {"completion", "no"}};
  row["prompt"].erase(3);
  EXPECT_THAT(shown(row.dump()), HasSubstr(last_alone));
}

TEST_F(Commands, RowsOfWhichTheTemplateLeavesSomethingOutAreCounted) {
  write_file(model / "chat_template.jinja", chat_template);
  Json row = Json::parse(conversation);
  row["tools"] = {{{"name", "tide"}}};
  rows = folder.write("chat.jsonl", std::string(conversation) + "\n" + row.dump() + "\n" + row.dump());
  EXPECT_THAT(hone({"inspect", "--model", model, "--dataset", rows}).err,
              HasSubstr("2 rows from which the chat template leaves out the tools, the first at " +
                        rows.string() + ":2"));
}

TEST_F(Commands, EvaluatingOnATrainingFileEarnsAWarning) {
  const Words inspect{"inspect", "--model", model, "--dataset", rows, "--eval_dataset"};
  EXPECT_THAT(hone(inspect + Words{relative(rows)}).err,
              HasSubstr("is in both --dataset and --eval_dataset"));
  EXPECT_THAT(hone(inspect + Words{folder.write("other.txt", "abc")}).err, Not(HasSubstr("is in both")));
}

template <typename Number>
std::string packed(std::initializer_list<Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(Number)};
}

TEST_F(Commands, LongMegatronDocumentsAreSplitUnlessTheyAreToBeCut) {
  constexpr char uint16_code = 8;
  folder.write("corpus.idx", std::string("MMIDIDX\0\0", 9) + packed<int64_t>({1}) + uint16_code +
                                 packed<int64_t>({2, 3}) + packed<int32_t>({5, 2}) +
                                 packed<int64_t>({0, 10}) + packed<int64_t>({0, 1, 2}));
  folder.write("corpus.bin", packed<uint16_t>({4, 5, 6, 7, 8, 9, 10}));
  const Words inspect{"inspect",         "--model",          model, "--dataset",
                      folder / "corpus", "--max_seq_length", "3",   "--json"};
  const Outcome split = hone(inspect);
  for (const std::string ids : {"[4,5,6]", "[6,7,8]", "[9,10]"})
    EXPECT_THAT(split.out, HasSubstr("\"input_ids\":" + ids));
  EXPECT_THAT(split.err,
              HasSubstr("2 rows of Megatron documents, split into 3 pieces, 8 tokens, 5 of them targets"));
  EXPECT_THAT(hone(inspect + Words{"--split_long_rows", "false"}).err, HasSubstr("1 row cut to 3 tokens"));
}

TEST_F(Commands, AChatThatOutgrowsTheModelForgetsItsOldestTurnsAndKeepsItsSystemMessage) {
  model = tiny_model(folder, "gpt2");
  // The last message makes the template tell what is remembered.
  write_file(
      model / "chat_template.jinja",
      std::string("{% if messages[-1].content == 'tell' %}{{ raise_exception(messages | rejectattr('role', "
                  "'eq', 'assistant') | join('/', attribute='content')) }}{% endif %}") +
          chat_template);
  const auto said = [&](const std::string& lines) {
    EXPECT_NE(std::freopen(folder.write("typed.txt", lines + "\ntell").c_str(), "r", stdin), nullptr);
    return hone(with_model("generate") + Words{"--system", "be", "--max_new_tokens", "2"}).err;
  };
  EXPECT_THAT(said("hi\nso"), testing::AllOf(HasSubstr("be/hi/so/tell"), Not(HasSubstr("forgotten"))));
  EXPECT_THAT(said("what is a knot\nwhy is it so"),
              testing::AllOf(HasSubstr("be/why is it so/tell"), HasSubstr("its start is forgotten")));
}

TEST_F(Commands, ADateInATemplateIsMentionedUnlessItIsFixed) {
  write_file(model / "chat_template.jinja", std::string("{{ strftime_now('%a') | lower }}") + chat_template);
  const Words inspect{"inspect", "--model", model, "--dataset", folder.write("chat.jsonl", conversation)};
  for (const auto& [seconds, day] : {std::pair("0", "\"thuu.hi"), std::pair("86400", "\"friu.hi")}) {
    setenv("SOURCE_DATE_EPOCH", seconds, 1);
    EXPECT_THAT(hone(inspect).out, HasSubstr(day));
    EXPECT_THAT(hone(inspect).err, Not(HasSubstr("SOURCE_DATE_EPOCH")));
  }
  setenv("SOURCE_DATE_EPOCH", "today", 1);
  expect_refused(inspect, {"SOURCE_DATE_EPOCH: expected seconds"});
  unsetenv("SOURCE_DATE_EPOCH");
  EXPECT_THAT(hone(inspect).err, HasSubstr("SOURCE_DATE_EPOCH="));
}

TEST_F(Commands, ABrokenTemplateStopsOnlyTheRowsThatNeedIt) {
  write_file(model / "chat_template.jinja", "{% if");
  EXPECT_EQ(hone(eval()).status, 0);
  rows = folder.write("chat.jsonl", conversation);
  expect_refused(eval(), {"chat.jsonl:1", "chat_template.jinja"});
}

TEST_F(Commands, AnUntrainedEndTokenIsWarnedOfAndTheAdviceTrainsIt) {
  rows = folder.write("one.jsonl", R"({"prompt": "two and two is", "completion": " four."})");
  const Words common = train() + Words{"--overwrite_output_dir", "--learning_rate", "1e-2"};
  EXPECT_THAT(hone(common).err, Not(HasSubstr("untrained")));
  const auto replace_end_row = [&](bool with_zeros) {
    const Path file = model / "model.safetensors";
    const TensorFiles files = TensorFiles::open(file);
    const StoredTensor& table = *files.find("model.embed_tokens.weight");
    std::string bytes = read_file(file);
    const size_t width = table.bytes.size() / table.shape[0];
    const size_t start = table.bytes.data() - table.mapping.bytes().data();
    bytes.replace(start + end_token * width, width,
                  with_zeros ? std::string(width, 0) : bytes.substr(start, width));
    write_file(file, bytes);
  };
  replace_end_row(false);
  EXPECT_THAT(hone(common).err, HasSubstr("the same as that of token 0"));
  replace_end_row(true);
  EXPECT_THAT(hone(common).err, HasSubstr("--lora_modules_to_save embed_tokens lm_head"));

  const Words advised =
      common + Words{"--max_steps", "60", "--lora_modules_to_save", "embed_tokens", "lm_head"};
  EXPECT_THAT(hone(advised).err, Not(HasSubstr("untrained")));
  const Json answer =
      result_of({"generate", "--adapter", output, "--device", "cpu", "--prompt", "two and two is"});
  EXPECT_EQ(answer["text"], " four.");
  EXPECT_EQ(answer["token_ids"].back(), end_token);
  expect_refused(common + Words{"--lora_modules_to_save", "mlp"}, {"\"mlp\"", "embed_tokens and lm_head"});
}

TEST_F(Commands, BenchNeedsOnlyAConfig) {
  const Json result = result_of(
      {"bench", "--model", model / "config.json", "--device", "cpu", "--max_steps", "5", "--profile"});
  EXPECT_EQ(result["steps"], 2);
  EXPECT_GT(result["grad_norm"], 0);
  EXPECT_EQ(result["profile"]["attention"]["calls"], 2);
}

TEST_F(Commands, TheProfileGivesEachOpItsWorkAndItsFloor) {
  const Json profile =
      result_of(with_model("bench") + Words{"--max_steps", "1", "--profile", "--max_seq_length", "32",
                                            "--per_device_train_batch_size", "1"})["profile"];
  const Json config = Json::parse(read_file(model / "config.json"));
  EXPECT_EQ(profile["activation"]["bytes"], 2 * 3 * 32 * 4 * config["intermediate_size"].get<int>());
  EXPECT_GT(profile["attention"]["flops"], 0);
  for (const Json& op : profile) EXPECT_GT(op["floor_seconds"], 0);
}

TEST_F(Commands, Fp8IsRefusedWhereThereIsNone) {
  expect_refused(train() + Words{"--precision", "fp8"}, {"CPU", "has no FP8", "--precision bf16"});
  EXPECT_FALSE(is_file(output / "adapter_config.json"));
  const Words plan{"plan", "--model", model, "--precision", "fp8", "--target"};
  for (const char* target : {"gfx1101", "gfx90a", "sm_86"})
    expect_refused(plan + Words{target}, {target, "has no FP8"});
  for (const char* target : {"gfx942", "gfx950", "gfx1201", "sm_89", "sm_90a", "sm_120"})
    EXPECT_THAT(hone(plan + Words{target}).out, HasSubstr("parameters in float8_e4m3fn")) << target;
}

TEST_F(Commands, Fp8RunsOnRandomWeightsAndDecodes) {
  const Words in_fp8{"--model", model, "--device", "sim:gfx942", "--precision", "fp8"};
  EXPECT_GT(result_of(Words{"bench", "--max_steps", "1", "--max_seq_length", "8"} + in_fp8)["grad_norm"], 0);
  const Words generate{"generate", "--prompt", "abc", "--max_new_tokens", "1"};
  EXPECT_EQ(result_of(generate + in_fp8)["token_ids"],
            result_of(generate + Words{"--model", model, "--device", "cpu"})["token_ids"]);
}

TEST_F(Commands, GenerationStopsAtTheLastLearnedPosition) {
  model = tiny_model(folder, "gpt2");
  const Outcome outcome = hone(with_model("generate") + Words{"--prompt", std::string(37, 'c'), "--json"});
  EXPECT_THAT(outcome.err, HasSubstr("it will stop after 3 new tokens"));
  EXPECT_EQ(Json::parse(outcome.out)["token_ids"].size(), 3);
}

TEST_F(Commands, PipedProgressIsPlainLines) {
  const std::string progress = hone(train() + Words{"--logging_steps", "1"}).err;
  EXPECT_THAT(progress,
              testing::ContainsRegex(
                  "\nstep 2 of 3, loss [0-9.]+, [0-9,]+ tokens/s, [0-9.]+ of [0-9.]+ GiB, [0-9]+ s left\n"));
  EXPECT_THAT(progress, testing::AllOf(Not(HasSubstr("\r")), Not(HasSubstr("\033"))));
}

}  // namespace
}  // namespace hone::test
