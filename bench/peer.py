#!/usr/bin/env python3
"""Times a workload's training steps in PyTorch and Hugging Face's libraries, and prints a line of JSON.

It takes the first GPU, in bf16, or else the CPU, in fp32. Like `hone bench`, it draws weights and tokens at
random, and a step includes clipping and AdamW.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from peer_diffusion import denoising_batch, make_denoiser
from peer_recommenders import RecommenderTraining
from peer_vision import image_inputs, make_seeing_model, sees
from peft import LoraConfig, inject_adapter_in_model
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModelForCausalLM
from workloads import Workload, read_workloads

UNTIMED_STEPS = 3
FEWEST_TIMED_STEPS = 5
CUDNN_FIRST = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def make_language_model(workload: Workload, dtype: torch.dtype) -> Any:
    config = AutoConfig.for_model(**workload.config)
    model = (
        make_seeing_model(config, dtype)
        if sees(config)
        else AutoModelForCausalLM.from_config(config, dtype=dtype)
    )
    model.config.use_cache = False
    return model


def make_model(workload: Workload, device: torch.device, dtype: torch.dtype) -> Any:
    with device:
        model = (make_denoiser if workload.draws else make_language_model)(workload, dtype)
    options = workload.options
    if "memory" in options:  # it has no other way to meet a limit
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if options["mode"] == "lora":
        targets = options["lora_target_modules"]
        lora = LoraConfig(
            r=options["lora_r"],
            lora_alpha=options["lora_alpha"],
            target_modules=targets if targets == "all-linear" else targets.split(","),
        )
        # This leaves the adapters in the model's type, which is quicker than PEFT's usual fp32.
        inject_adapter_in_model(lora, model)
    return model.train()


class Training:
    def __init__(self, workload: Workload, device: torch.device, dtype: torch.dtype, compiled: bool) -> None:
        self.model = make_model(workload, device, dtype)
        self.compiled = compiled
        self.workload = workload
        self.shape = (
            workload.options["per_device_train_batch_size"],
            workload.options.get("max_seq_length", 1),
        )
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters, lr=1e-5, fused=True)
        if compiled:
            self.compiled_head = torch.compile(self.head)
            for module in self.model.modules():
                if type(module).__name__ in self.model._no_split_modules:
                    module.compile()

    def head(self, hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logits = self.model.get_output_embeddings()(hidden.flatten(end_dim=1))
        return torch.nn.functional.cross_entropy(logits.float(), targets.flatten())

    def loss(self, tokens: torch.Tensor, images: dict[str, torch.Tensor]) -> Any:
        if not self.compiled:
            return self.model(input_ids=tokens, labels=tokens, **images).loss
        hidden = self.model.base_model(input_ids=tokens, **images).last_hidden_state
        if images:  # the head has no row for an image's token
            return self.compiled_head(hidden[:, :-1], tokens[:, 1:])
        return self.compiled_head(hidden, tokens.roll(-1, dims=1))

    def next_batch(self) -> Callable[[], Any]:
        """Draws one, and gives the function for its loss."""
        if self.workload.draws:
            noisy, arguments, targets = denoising_batch(self.model, self.workload)
            return lambda: torch.nn.functional.mse_loss(
                self.model(noisy, **arguments).sample.float(), targets
            )
        config = self.model.config
        tokens = torch.randint(config.get_text_config().vocab_size, self.shape, device=self.model.device)
        images = image_inputs(self.model, tokens) if sees(config) else {}
        return lambda: self.loss(tokens, images)

    def timed_step(self) -> float:
        loss_of_batch = self.next_batch()
        began = time.perf_counter()
        with sdpa_kernel(CUDNN_FIRST, set_priority=True) if self.compiled else nullcontext():
            loss = loss_of_batch()
            loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, max_norm=1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        value = loss.item()  # the copy queues behind the update, so the step has ended
        if not math.isfinite(value):
            raise SystemExit(f"error: the loss is {value}")
        return time.perf_counter() - began


def main() -> None:
    workloads = read_workloads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--compile", action="store_true", help="compile blocks and loss, and prefer cuDNN")
    parser.add_argument("--seconds", type=float, default=5, help="the least time to measure for")
    parser.add_argument("--bf16", action="store_true", help="on the CPU too")
    args = parser.parse_args()

    has_gpu = torch.cuda.is_available()
    dtype = torch.bfloat16 if has_gpu or args.bf16 else torch.float32
    workload, device = workloads[args.workload], torch.device("cuda" if has_gpu else "cpu")
    if workload.recommends and args.compile:
        parser.error("torch.compile does not take sparse gradients")
    training = (
        RecommenderTraining(workload, device, dtype)
        if workload.recommends
        else Training(workload, device, dtype, args.compile)
    )
    seconds: list[float] = []
    while len(timed := seconds[UNTIMED_STEPS:]) < FEWEST_TIMED_STEPS or sum(timed) < args.seconds:
        seconds.append(training.timed_step())
    result = {
        "workload": args.workload,
        "peer": "compiled" if args.compile else "plain",
        "device": torch.cuda.get_device_name() if has_gpu else "cpu",
        "samples_per_s" if workload.draws or workload.recommends else "tokens_per_s": math.prod(
            training.shape
        )
        / statistics.median(timed),
        "peak_gib": round(torch.cuda.max_memory_allocated() / 2**30, 2) if has_gpu else None,
        "first_step_s": round(seconds[0], 1),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
