#include "cli/options.h"

#include <algorithm>

#define SET_FOR_PICTURES(field, value) \
  DO(request.settings.pictures.field = value; note_picture_option(request, given))

namespace hone::cli {
namespace {

constexpr int64_t many = 1'000'000'000;
constexpr double almost_one = 0.9999999;

Mode mode_of(const Given& given) {
  const std::string& word = given.text();
  if (word == "finetune_lora" || word == "HF_finetune_lora") return Mode::lora;
  if (word == "finetune_fw" || word == "posttrain") return Mode::full;
  if (word == "HF_pretrain") return Mode::pretrain;
  if (word == "finetune_qlora") return Mode::qlora;
  return given.choice<Mode>(
      {{"lora", Mode::lora}, {"qlora", Mode::qlora}, {"full", Mode::full}, {"pretrain", Mode::pretrain}});
}

std::optional<DType> precision_of(const Given& given) {
  return given.choice<std::optional<DType>>(
      {{"auto", std::nullopt}, {"fp32", DType::f32}, {"bf16", DType::bf16}, {"fp8", DType::e4m3}});
}

void set_bf16(std::optional<DType>& precision, bool is_on) {
  if (precision == DType::e4m3) return;  // which is bf16 in all but its products
  if (is_on) {
    precision = DType::bf16;
  } else if (precision == DType::bf16) {
    precision.reset();
  }
}

OptimizerKind optimizer_of(const Given& given) {
  if (given.text() == "adamw_torch" || given.text() == "adamw_torch_fused") return OptimizerKind::adamw;
  if (given.text() == "paged_adamw_32bit") return OptimizerKind::adamw;
  if (given.text() == "adamw_bnb_8bit" || given.text() == "paged_adamw_8bit")
    return OptimizerKind::adamw_8bit;
  return given.choice<OptimizerKind>({{"adamw", OptimizerKind::adamw},
                                      {"adamw_8bit", OptimizerKind::adamw_8bit},
                                      {"sgd", OptimizerKind::sgd},
                                      {"adagrad", OptimizerKind::adagrad},
                                      {"rowwise_adagrad", OptimizerKind::rowwise_adagrad}});
}

Schedule schedule_of(const Given& given) {
  using enum Schedule;
  return given.choice<Schedule>({{"linear", linear},
                                 {"cosine", cosine},
                                 {"constant", constant},
                                 {"constant_with_warmup", constant_with_warmup}});
}

Amount amount_of(const Given& given, const char* all) {
  return given.choice<Amount>({{"auto", Amount::as_needed}, {"none", Amount::none}, {all, Amount::all}});
}

void set_checkpointing(Amount& recompute, bool is_on) {
  if (is_on) {
    recompute = Amount::all;
  } else if (recompute == Amount::all) {
    recompute = Amount::as_needed;
  }
}

int64_t step_limit_of(const Given& given) { return given.text() == "-1" ? -1 : given.integer(1, many); }

double split_of(const Given& given) {
  const double split = given.number(0, many);
  return split < 1 ? split : static_cast<double>(given.integer(1, many));
}

void rename_columns(DataSettings& settings, const Given& given) {
  for (const std::string& pair : given.list()) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || equals + 1 == pair.size())
      given.reject("each must be USUAL=YOURS, such as prompt=question");
    settings.columns[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
}

// Bare, it is a switch.
std::optional<std::string> checkpoint_of(const Given& given) {
  if (!given.words.empty() && !is_flag_word(given.words.front())) return given.path();
  return given.flag() ? std::optional<std::string>("") : std::nullopt;
}

SaveStrategy strategy_of(const Given& given) {
  using enum SaveStrategy;
  return given.text() == "false"
             ? no
             : given.choice<SaveStrategy>({{"steps", steps}, {"epoch", epoch}, {"no", no}});
}

int gpus_of(const Given& given) {
  return given.text() == "all" ? ScaleSettings::all_gpus : static_cast<int>(given.integer(1, 256));
}

std::optional<Shard> shard_of(const Given& given) {
  using enum Shard;
  return given.choice<std::optional<Shard>>(
      {{"auto", std::nullopt}, {"none", none}, {"optimizer", optimizer}, {"full", full}});
}

void note_picture_option(Request& request, const Given& given) {
  if (request.settings.pictures.first_given.empty()) request.settings.pictures.first_given = given.place();
}

int pixels_of(const Given& given) { return static_cast<int>(given.integer(1, 4096)); }

// One of Megatron's. A size of 1 asks for nothing.
Option other_parallelism(std::vector<std::string_view> names, std::string_view kind,
                         std::string_view value = "N") {
  return {std::move(names), value, "", [kind, value](Request&, const Given& given) {
            if (value.empty() ? !given.flag() : given.text() == "1") return;
            given.reject(fmt::format(
                "hone has no {} parallelism\n  To divide a model among cards, give --shard full.", kind));
          }};
}

Option unimplemented_switch(std::string_view name) {
  return {{name}, "", "", [](Request&, const Given& given) {
            if (given.flag()) given.reject("that is not implemented in this version");
          }};
}

Option unimplemented(std::string_view name, const std::vector<std::string>& harmless = {}) {
  return {{name}, "VALUE...", "", [harmless](Request&, const Given& given) {
            if (given.words.size() == 1 && std::ranges::count(harmless, given.text()) > 0) return;
            given.reject("that is not implemented in this version");
          }};
}

}  // namespace

DType file_type_of(const Given& given) {
  using enum DType;
  return given.choice<DType>(
      {{"fp32", f32}, {"bf16", bf16}, {"fp16", f16}, {"float32", f32}, {"bfloat16", bf16}, {"float16", f16}});
}

// clang-format off
Group model_options() {
  return {"Model", {
      {{"model", "model_name_or_path", "pretrained_model_name_or_path"}, "NAME", "a Hub id or a folder; where no weights are needed, a config.json or a name from hone models",
       SET(model.model, path())},
      {{"revision", "model_revision"}, "NAME", "the model's branch, tag or commit on the Hub (main)",
       SET(model.revision, text())},
      {{"tokenizer"}, "NAME", "a Hub id, a folder or a tokenizer.json, in place of the model's",
       SET(model.tokenizer, path())},
      {{"adapter"}, "NAME", "a PEFT adapter to use, or to go on training; --model defaults to its base",
       SET(model.adapter, path())},
      {{"chat_template"}, "FILE", "a Jinja chat template, in place of the model's", SET(model.chat_template, path())}}};
}

Group data_options() {
  return {"Data", {
      {{"dataset"}, "NAME...", "files, folders, globs, or Hub data sets as NAME[:SPLIT]", SET(data.dataset, paths())},
      {{"eval_dataset"}, "NAME...", "held-out rows", SET(data.eval_dataset, paths())},
      {{"eval_split"}, "N", "hold out this share of --dataset, or from 1 on this many rows",
       DO(request.settings.data.eval_split = split_of(given))},
      {{"dataset_text_field"}, "NAME", "train on this column, as plain text",
       DO(request.settings.data.columns["text"] = given.text())},
      {{"dataset_columns"}, "USUAL=YOURS...", "other names for the columns, such as prompt=question completion=answer",
       DO(rename_columns(request.settings.data, given))},
      {{"skip_bad_rows"}, "", "count and skip rows that cannot be read, and do not stop", SET(data.skip_bad_rows, flag())},
      {{"max_seq_length", "max_length"}, "N", "cut rows to this many tokens (2048, or the model's limit if lower)",
       SET(data.max_seq_length, integer(2, 1 << 24))},
      {{"max_images"}, "N", "the most images in a row, for a model that sees; memory is kept for them (1)",
       SET(data.max_images, integer(0, 64))},
      {{"split_long_rows"}, "", "split long texts, and do not cut them (true for pretrain and Megatron files)",
       SET(data.split_long_rows, flag())},
      {{"packing"}, "", "fill windows of --max_seq_length with whole rows; batch sizes then count windows",
       SET(data.packing, flag())},
      {{"train_on"}, "PART", "completion or all (completion)",
       SET(data.train_on_prompt, choice<bool>({{"completion", false}, {"all", true}}))},
      {{"append_eos"}, "", "end each text or completion with the end token, if it lacks it (true)", SET(data.append_eos, flag())},
      {{"shuffle"}, "", "train in a new order each epoch (true)", SET(data.shuffle, flag())}}};
}

Group picture_options() {
  return {"Pictures, for diffusion models", {
      {{"resolution"}, "N", "the side of a square with a picture's area (1024)", SET_FOR_PICTURES(resolution, pixels_of(given))},
      {{"aspect_buckets"}, "", "crop to the nearest of a few shapes, and not to a square (true)", SET_FOR_PICTURES(aspect_buckets, given.flag())},
      {{"image_column"}, "NAME", "the column of pictures (image or file_name)", SET_FOR_PICTURES(image_column, given.text())},
      {{"caption_column"}, "NAME", "the column of captions (text, caption or prompt)", SET_FOR_PICTURES(caption_column, given.text())},
      {{"instance_prompt"}, "TEXT", "the caption of pictures that have none", SET_FOR_PICTURES(instance_prompt, given.text())},
      {{"proportion_empty_prompts"}, "X", "leave out this share of the captions (0)", SET_FOR_PICTURES(proportion_empty_prompts, given.number(0, 1))},
      {{"snr_gamma"}, "X", "SDXL: weigh the loss by min-SNR; 5 is usual (off)", SET_FOR_PICTURES(snr_gamma, given.number(1e-6, 1e6))},
      {{"timestep_shift"}, "X", "FLUX: train on more noise; 1 is evenly (as it samples, by a picture's size)",
       SET_FOR_PICTURES(timestep_shift, given.number(1e-3, 1e3))},
      {{"guidance_scale"}, "X", "FLUX: the guidance that it is told of in training (3.5)", SET_FOR_PICTURES(guidance_scale, given.number(0, 1e3))}}};
}

Group sample_options() {
  return {"Samples, for diffusion models", {
      {{"validation_prompt"}, "TEXT...", "draw each of these before, during and after training", SET_FOR_PICTURES(validation_prompts, given.words)},
      {{"validation_steps"}, "N", "every N steps (--save_steps)", SET_FOR_PICTURES(validation_steps, given.integer(1, many))},
      {{"num_inference_steps"}, "N", "steps of denoising (50 for SDXL, 28 for FLUX)",
       SET_FOR_PICTURES(num_inference_steps, static_cast<int>(given.integer(1, 1000)))}}};
}

Group drawing_options() {
  return {"Drawing, with a diffusion model", {
      {{"output"}, "FILE", "the PNG file to draw --prompt into", SET_FOR_PICTURES(output, given.path())},
      {{"resolution"}, "N", "its width and height (1024)", SET_FOR_PICTURES(resolution, pixels_of(given))},
      {{"width"}, "N", "its width alone", SET_FOR_PICTURES(width, pixels_of(given))},
      {{"height"}, "N", "its height alone", SET_FOR_PICTURES(height, pixels_of(given))},
      {{"negative_prompt"}, "TEXT", "SDXL: what to move away from", SET_FOR_PICTURES(negative_prompt, given.text())},
      {{"guidance_scale"}, "X", "how closely to follow the prompt (5 for SDXL, 3.5 for FLUX)", SET_FOR_PICTURES(guidance_scale, given.number(0, 1e3))},
      {{"num_inference_steps"}, "N", "steps of denoising (50 for SDXL, 28 for FLUX)",
       SET_FOR_PICTURES(num_inference_steps, static_cast<int>(given.integer(1, 1000)))}}};
}

Group batch_options() {
  return {"Batches", {
      {{"per_device_train_batch_size"}, "N", "rows in a micro-batch (8; 256 for recommenders)",
       SET(steps.per_device_train_batch_size, integer(1, 1 << 20))},
      {{"per_device_eval_batch_size"}, "N", "rows in a batch of evaluation (as in training)",
       SET(steps.per_device_eval_batch_size, integer(1, 1 << 20))}}};
}

Group mode_options() {
  return {"Mode", {
      {{"mode"}, "MODE", "lora, qlora, full, or pretrain from fresh weights (lora)", DO(request.settings.mode = mode_of(given))},
      {{"freeze_vision_tower"}, "", "neither train nor adapt the tower of a model that sees", SET(model.freeze_vision_tower, flag())}}};
}

Group inspection_options() {
  return {"Inspection", {
      {{"rows"}, "N", "show the first N rows (5; with --json, all)", DO(request.rows = given.integer(0, INT64_MAX))},
      {{"tokens"}, "", "show each token on a line of its own, with its id", DO(request.tokens = given.flag())},
      {{"threads"}, "N", "CPU threads (one for each core)", SET(device.threads, integer(1, 4096))}}};
}

Group step_options() {
  return {"Run", {
      {{"num_train_epochs"}, "X", "passes over the data (3)", SET(steps.num_train_epochs, number(1e-6, 1e6))},
      {{"max_steps"}, "N", "optimizer steps, in place of epochs",
       DO(request.settings.steps.max_steps = step_limit_of(given))},
      {{"gradient_accumulation_steps"}, "N", "micro-batches in a step (1)",
       SET(steps.gradient_accumulation_steps, integer(1, 1 << 16))},
      {{"recompute"}, "HOW", "auto, none or full: what the backward pass makes again (auto: what it must)",
       DO(request.settings.device.recompute = amount_of(given, "full"))},
      {{"gradient_checkpointing"}, "", "the same as --recompute full",
       DO(set_checkpointing(request.settings.device.recompute, given.flag()))}}};
}

Group optimizer_options() {
  return {"Optimizer", {
      {{"optim"}, "NAME", "adamw, adamw_8bit or sgd; for recommenders also adagrad or rowwise_adagrad (adamw; adagrad for DLRM)", DO(request.settings.optimizer.optim = optimizer_of(given))},
      {{"learning_rate"}, "X", "the peak rate (2e-4 with LoRA, 2e-5 for full, 6e-4 for pretrain)",
       SET(optimizer.learning_rate, number(0, 1e12))},
      {{"lr_scheduler_type"}, "NAME", "linear, cosine, constant or constant_with_warmup (linear)",
       DO(request.settings.optimizer.lr_scheduler_type = schedule_of(given))},
      {{"warmup_steps"}, "N", "steps of rising rate (0)", SET(optimizer.warmup_steps, integer(0, many))},
      {{"warmup_ratio"}, "X", "the same as a share of all steps, if --warmup_steps is 0",
       SET(optimizer.warmup_ratio, number(0, 1))},
      {{"weight_decay"}, "X", "never on biases and norms (0)", SET(optimizer.weight_decay, number(0, 1e3))},
      {{"adam_beta1"}, "X", "the decay of the first moment (0.9)", SET(optimizer.adam_beta1, number(0, almost_one))},
      {{"adam_beta2"}, "X", "the decay of the second moment (0.999)", SET(optimizer.adam_beta2, number(0, almost_one))},
      {{"adam_epsilon"}, "X", "added to the denominator (1e-8)", SET(optimizer.adam_epsilon, number(1e-30, 1))},
      {{"max_grad_norm"}, "X", "clip gradients to this norm; 0 is off (1)", SET(optimizer.max_grad_norm, number(0, 1e30))},
      {{"master_weights"}, "", "in bf16, keep weights, gradients and moments in fp32",
       SET(optimizer.master_weights, flag())}}};
}

Group lora_options() {
  return {"LoRA", {
      {{"lora_r"}, "N", "the rank (16)", SET(lora.lora_r, integer(1, 1 << 16))},
      {{"lora_alpha"}, "X", "the update is scaled by alpha / rank (32)", SET(lora.lora_alpha, number(1e-9, 1e9))},
      {{"lora_dropout"}, "X", "dropout on the update's input (0)", SET(lora.lora_dropout, number(0, 0.999))},
      {{"lora_target_modules"}, "NAME...", "the layers to adapt, embed_tokens and lm_head among them (all-linear)", SET(lora.lora_target_modules, list())},
      {{"lora_modules_to_save"}, "NAME...", "also train these whole: embed_tokens, lm_head or norms",
       SET(lora.lora_modules_to_save, list())},
      {{"use_rslora"}, "", "scale by alpha / sqrt(rank)", SET(lora.use_rslora, flag())}}};
}

Group output_options() {
  return {"Output", {
      {{"output_dir"}, "DIR", "where the result goes (trainer_output)", SET(output.output_dir, path())},
      {{"overwrite_output_dir"}, "", "replace a run that is already there", SET(output.overwrite_output_dir, flag())},
      {{"resume_from_checkpoint"}, "[DIR]", "go on from a checkpoint; bare, from the newest sound one in --output_dir, if any",
       DO(request.settings.output.resume_from_checkpoint = checkpoint_of(given))},
      {{"save_strategy"}, "WHEN", "write checkpoints by steps, by epoch, or no (steps)",
       DO(request.settings.output.save_strategy = strategy_of(given))},
      {{"save_steps"}, "N", "every N steps, and at the end (500)", SET(output.save_steps, integer(1, many))},
      {{"save_total_limit"}, "N", "keep only the last N checkpoints (all that fit)", SET(output.save_total_limit, integer(1, many))},
      {{"save_dtype"}, "TYPE", "fp32, bf16 or fp16 (that of the model's files; fp32 for an adapter)",
       DO(request.settings.output.save_dtype = file_type_of(given))},
      {{"logging_steps"}, "N", "log every N steps, and the last (10)", SET(output.logging_steps, integer(1, many))},
      {{"eval_steps"}, "N", "evaluate every N steps, and at the end (each epoch)",
       SET(output.eval_steps, integer(1, many))}}};
}

Group device_options() {
  return {"Device", {
      {{"device"}, "NAME", "auto, cpu, cuda[:N] or hip[:N] (auto: a GPU if there is one)", SET(device.device, text())},
      {{"precision"}, "TYPE", "auto, fp32, bf16 or fp8 (auto: bf16 on a GPU, fp32 on a CPU)",
       DO(request.settings.device.precision = precision_of(given))},
      {{"bf16", "force_bf16"}, "", "the same as --precision bf16",
       DO(set_bf16(request.settings.device.precision, given.flag()))},
      {{"deterministic"}, "", "give the same bits on every run, on a GPU too", SET(device.deterministic, flag())},
      {{"threads"}, "N", "CPU threads (one for each core)", SET(device.threads, integer(1, 4096))}}};
}

Group report_options() {
  return {"Report", {
      {{"output_dir"}, "DIR", "the run's folder, which may also come first and bare (trainer_output)", SET(output.output_dir, path())}}};
}

Group memory_options() {
  return {"Memory", {
      {{"memory"}, "SIZE", "the most device memory to take, such as 11GiB (what is free)", SET(device.memory, bytes())},
      {{"host_memory"}, "SIZE", "the most host memory to take; 4-bit weights beyond it stream from disk (what is free)",
       SET(device.host_memory, bytes())},
      {{"load_in_4bit"}, "", "keep the linear layers in NF4 (true for qlora, and for an adapter trained with it)",
       SET(model.load_in_4bit, flag())},
      {{"offload"}, "HOW", "auto, none or all: what waits in the host's memory (auto: what must)",
       DO(request.settings.device.offload = amount_of(given, "all"))}}};
}

Group scale_options() {
  return {"Scale", {
      {{"gpus"}, "N", "start a rank on each of N cards of this node, or on all (one rank, or those of a launcher)",
       DO(request.settings.scale.gpus = gpus_of(given))},
      {{"shard"}, "WHAT", "auto, none, optimizer or full: what the ranks divide (auto: the fastest that fits)",
       DO(request.settings.scale.shard = shard_of(given))},
      {{"ddp_timeout"}, "SECONDS", "give up when no rank has made progress for so long (600)", SET(scale.ddp_timeout, number(1, 1e12))}}};
}

Group plan_options() {
  return {"Plan", {
      {{"target"}, "NAME", "plan for another machine's card, such as gfx1101 or sm_90, or its cpu", SET(device.target, text())},
      {{"world_size"}, "N", "plan for this many ranks, on all nodes together (--gpus, or 1)",
       DO(request.settings.scale.world_size = static_cast<int>(given.integer(1, 1 << 16)))}}};
}

Group generation_options() {
  return {"Generation", {
      {{"prompt"}, "TEXT", "the text to continue; without one, a chat on standard input", SET(generation.prompt, text())},
      {{"chat"}, "", "answer --prompt as a user's message, through the chat template", SET(generation.chat, flag())},
      {{"image"}, "FILE...", "JPEG or PNG pictures that go before --prompt, for a model that sees", SET(generation.images, paths())},
      {{"system"}, "TEXT", "the system message of a chat", SET(generation.system, text())},
      {{"max_new_tokens"}, "N", "stop here, if the model has not (64; 512 in a chat)",
       SET(generation.max_new_tokens, integer(1, 1 << 24))},
      {{"temperature"}, "X", "0 takes the likeliest token (0)", SET(generation.temperature, number(0, 1e3))},
      {{"top_p"}, "X", "draw only from the likeliest tokens that add up to this (1)", SET(generation.top_p, number(0, 1))}}};
}

Group shortening_options() {
  return {"Size", {
      {{"layers"}, "N", "keep only the model's first N layers, to time one that is too large (all)",
       SET(model.layers, integer(1, 1 << 16))}}};
}

Group bench_options() {
  return {"Benchmark", {
      {{"profile"}, "", "also time each op of one step", DO(request.profile = given.flag())},
      {{"csv"}, "FILE", "append the result to this file, in the columns of ROCm's MAD", DO(request.csv = given.path())}}};
}

Group doctor_options() {
  return {"Machine", {
      {{"sysroot"}, "DIR", "judge the /sys and /dev that were captured in this folder", DO(request.sysroot = given.text())}}};
}

Group selftest_options() {
  return {"Checks", {
      {{"filter"}, "TEXT", "run only the checks whose names hold this", DO(request.filter = given.text())},
      {{"large"}, "", "add checks on large shapes", DO(request.large = given.flag())}}};
}

Group general_options() {
  return {"General", {
      {{"config"}, "FILE...", "options from YAML or JSON files; a later one wins, and the command line over all", [](Request&, const Given&) {}},
      {{"seed"}, "N", "for all that is random (42)", SET(seed, integer(0, INT64_MAX))},
      {{"json"}, "", "print the result as JSON", DO(request.json = given.flag())},
      {{"plain"}, "", "print progress as plain lines, even on a terminal", DO(request.plain = given.flag())}}};
}

// Where they have no effect, `--deterministic false` and `--save_strategy no` are let through.
Group unimplemented_options() {
  return {"", {
      unimplemented_switch("deterministic"), unimplemented("save_strategy", {"no"}),
      unimplemented_switch("fp16"),
      unimplemented("shard", {"auto", "none"}), unimplemented("gpus", {"1"}),
      {{"world_size"}, "N", "", [](Request&, const Given& given) {
         if (given.text() != "1") given.reject("it is for `hone plan`\n  A run has the ranks of --gpus, or of its launcher.");
       }},
      other_parallelism({"tensor_model_parallel_size", "tensor_parallel_size", "tp_size"}, "tensor"),
      other_parallelism({"pipeline_model_parallel_size", "pipeline_parallel_size"}, "pipeline"),
      other_parallelism({"virtual_pipeline_model_parallel_size", "num_layers_per_virtual_pipeline_stage"}, "pipeline"),
      other_parallelism({"context_parallel_size"}, "context"),
      other_parallelism({"expert_model_parallel_size", "expert_tensor_parallel_size"}, "expert"),
      other_parallelism({"sequence_parallel"}, "sequence", "")}};
}
// clang-format on

}  // namespace hone::cli
