"""Runs hone through its command line, and does the same work in PyTorch.

HONE names the program, and HONE_DEVICE the device to test (cpu). `pytest -s` shows the errors measured.
"""

import json
import math
import os
import string
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from make_model_fixtures import load_model, mean_loss
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file
from transformers import get_scheduler

ROOT = Path(__file__).parents[2]
HONE = os.environ.get("HONE", str(ROOT / "build/hone"))
DEVICE = os.environ.get("HONE_DEVICE", "cpu")
IN_FP32 = {"device": DEVICE, "precision": "fp32"}
TOLERANCE = 1e-4


def random_text(generator, length):
    return "".join(generator.choices(string.ascii_letters[:40], k=length))


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def hone(*words, **options):
    """Gives the standard output of a command, which must succeed."""
    command = [HONE, *words, *(word for name, value in options.items() for word in (f"--{name}", str(value)))]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert result.returncode == 0, f"{' '.join(command)}\n{result.stderr}"
    return result.stdout


def inspect(model, dataset, **options):
    lines = hone("inspect", "--json", model=model, dataset=dataset, **options).splitlines()
    return [json.loads(line) for line in lines]


def evaluate(model, dataset, **options):
    return json.loads(hone("eval", "--json", model=model, dataset=dataset, **IN_FP32, **options))["loss"]


def train(model, dataset, output, **options):
    """Trains on the rows in the file's order, and gives each step's entry in the log."""
    options = IN_FP32 | {"shuffle": False, "logging_steps": 1} | options
    hone("train", model=model, dataset=dataset, output_dir=output, **options)
    history = json.loads((output / "trainer_state.json").read_text())["log_history"]
    return [entry for entry in history if "loss" in entry]


def saved_tensors(folder):
    return {name: t for file in folder.glob("*.safetensors") for name, t in load_file(file).items()}


def trained_parameters(model):
    """By the names that they have in files."""
    return {name.replace(".default.", "."): p for name, p in model.named_parameters() if p.requires_grad}


def reference_loss(model, examples):
    rows, labels = ([torch.tensor(example[key]) for example in examples] for key in ("input_ids", "labels"))
    return mean_loss(model, rows, labels)


def with_experts(model, settings):
    """PEFT's all-linear leaves out GPT-OSS's experts, and breaks Llama 4's router."""
    if settings["target_modules"] != "all-linear" or model.config.model_type not in (
        "gpt_oss",
        "llama4_text",
    ):
        return settings
    parameters = ["experts.gate_up_proj", "experts.down_proj", "router.weight"]
    return settings | {"target_modules": ["q_proj", "o_proj", "up_proj"], "target_parameters": parameters}


def write_adapter(base, folder, *, fresh=False, **settings):
    """Has PEFT write an adapter. Unless it is fresh, B is random too, so that A has a gradient."""
    model = load_model(base, torch.float32)
    settings = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "task_type": "CAUSAL_LM"} | settings
    settings = with_experts(model, settings)
    config = LoraConfig(**settings, init_lora_weights=fresh, fan_in_fan_out=model.config.model_type == "gpt2")
    torch.manual_seed(0)
    get_peft_model(model, config).save_pretrained(folder)
    return folder


def load_adapter(base, folder, dtype=torch.float64):
    """PEFT only warns of keys that it misses and ignores those it does not know, so they are compared."""
    model = PeftModel.from_pretrained(load_model(base, dtype), folder, is_trainable=True).eval()
    wanted = get_peft_model_state_dict(model, save_embedding_layers=False)
    assert_same_names(saved_tensors(folder), wanted)
    return model


@dataclass(frozen=True)
class Recipe:
    """Options of `hone train`, with the meanings that transformers' Trainer gives them."""

    max_steps: int
    learning_rate: float
    per_device_train_batch_size: int = 2
    gradient_accumulation_steps: int = 1
    lr_scheduler_type: str = "linear"
    warmup_steps: int = 0
    weight_decay: float = 0.0
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    adam_epsilon: float = 1e-8
    max_grad_norm: float = 1.0


def train_reference(model, examples, recipe):
    """Trains in place, and gives a log like hone's."""
    named = trained_parameters(model)
    parameters = list(named.values())
    optimizer = torch.optim.AdamW(
        [
            {
                "params": [p],
                "weight_decay": recipe.weight_decay if p.dim() > 1 and "bias" not in name else 0.0,
            }
            for name, p in named.items()
        ],
        lr=recipe.learning_rate,
        betas=(recipe.adam_beta1, recipe.adam_beta2),
        eps=recipe.adam_epsilon,
    )
    schedule = get_scheduler(recipe.lr_scheduler_type, optimizer, recipe.warmup_steps, recipe.max_steps)
    size = recipe.per_device_train_batch_size * recipe.gradient_accumulation_steps
    epoch = [examples[start : start + size] for start in range(0, len(examples), size)]
    history = []
    for step in range(recipe.max_steps):
        loss = reference_loss(model, epoch[step % len(epoch)])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters, recipe.max_grad_norm or math.inf)
        history.append(
            {"loss": loss.item(), "grad_norm": norm.item(), "learning_rate": schedule.get_last_lr()[0]}
        )
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return history


def relative_error(ours, theirs):
    """The L2 norm of the difference over that of the reference."""
    ours, theirs = (torch.as_tensor(value, dtype=torch.float64).detach() for value in (ours, theirs))
    assert ours.shape == theirs.shape, f"{ours.shape} against {theirs.shape}"
    return 0.0 if torch.equal(ours, theirs) else ((ours - theirs).norm() / theirs.norm()).item()


def assert_same_names(ours, theirs):
    assert ours.keys() == theirs.keys(), f"only one side has {ours.keys() ^ theirs.keys()}"


def assert_close(what, ours, theirs, tolerance=TOLERANCE):
    """Takes two values, or two dicts of them, each of which must be close by itself."""
    if not isinstance(theirs, dict):
        ours, theirs = {what: ours}, {what: theirs}
    assert_same_names(ours, theirs)
    errors = {name: relative_error(ours[name], theirs[name]) for name in theirs}
    print(f"[{what}: {max(errors.values()):.1e}]", end=" ")
    too_large = {name: error for name, error in errors.items() if not error <= tolerance}
    assert not too_large, f"errors in {what} above {tolerance}: {too_large}"


def assert_same_steps(ours, theirs, tolerance=TOLERANCE):
    for key in ("loss", "grad_norm", "learning_rate"):
        columns = (dict(enumerate((entry[key] for entry in log), start=1)) for log in (ours, theirs))
        assert_close(key, *columns, tolerance)


def greedy_tokens(reference, tokenizer, prompt, count):
    ids = torch.tensor([tokenizer.encode(prompt).ids])
    output = reference.generate(
        input_ids=ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False
    )
    return output[0, ids.shape[1] :].tolist()


def assert_same_greedy_tokens(reference, tokenizer, prompt, count, **options):
    theirs = greedy_tokens(reference, tokenizer, prompt, count)
    assert len(theirs) == count and len(set(theirs)) > 2, f"the answer {theirs} would prove little"
    ours = json.loads(hone("generate", "--json", prompt=prompt, max_new_tokens=count, **IN_FP32, **options))
    assert ours["token_ids"] == theirs, f"{ours} against {theirs}"
