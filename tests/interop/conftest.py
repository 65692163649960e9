"""Models and data for the live tests. harness.py runs hone and the reference on them."""

import json
import os
import random
import string
import sys
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "scripts"))

import pytest
import torch
from harness import (
    assert_close,
    inspect,
    random_text,
    reference_loss,
    saved_tensors,
    train,
    trained_parameters,
    write_rows,
)
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from make_model_fixtures import FAMILIES, VOCABULARY, as_in_files, write_model
from tokenizers import Tokenizer, decoders, models
from transformers.utils import logging

SPECIAL_TOKENS = ["<unk>", "<s>", "</s>", "<pad>"]

# After one step of SGD at this rate, a weight's change holds all the digits of its gradient.
RATE = 2.0**16
ONE_HUGE_STEP = {
    "optim": "sgd",
    "learning_rate": RATE,
    "max_grad_norm": 0,
    "max_steps": 1,
    "lr_scheduler_type": "constant",
}

logging.disable_progress_bar()
torch.set_num_threads(min(4, torch.get_num_threads()))  # more only slow models as small as these


def write_letter_tokenizer(folder):
    spellings = [*SPECIAL_TOKENS, *string.ascii_letters][:VOCABULARY]
    tokenizer = Tokenizer(models.BPE({spelling: i for i, spelling in enumerate(spellings)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


@pytest.fixture(autouse=True, scope="session")
def data_cache(tmp_path_factory):
    os.environ["HONE_DATA_CACHE"] = str(tmp_path_factory.mktemp("tokens"))


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def tiny_model(tmp_path_factory):
    """Writes a family's tiny model, with a token for each letter and any changes to its config."""

    def write(family, **changes):
        folder = tmp_path_factory.mktemp(family)
        write_model(replace(FAMILIES[family], config=FAMILIES[family].config | changes), folder)
        write_letter_tokenizer(folder)
        return folder

    return write


@pytest.fixture
def dataset(tmp_path):
    """Seven rows with unequal shares of targets; some are far longer than any tiny model's window."""
    generator = random.Random(0)
    shapes = [(4, 9), (1, 34), (20, 2), (2, 3), (12, 21), (3, 15), (8, 1)]
    rows = [
        {"prompt": random_text(generator, prompt) + "<pad>", "completion": random_text(generator, completion)}
        for prompt, completion in shapes
    ]
    return write_rows(tmp_path / "rows.jsonl", rows)


@pytest.fixture
def assert_same_gradients(tmp_path):
    """Gives the step's entry in the log."""

    def check(model, reference, dataset, loss_of=reference_loss, **options):
        loss = loss_of(reference, inspect(model, dataset))
        loss.backward()
        (step,) = train(model, dataset, tmp_path / "output", **ONE_HUGE_STEP, **options)
        parameters = trained_parameters(reference)
        before, after = as_in_files(reference, parameters), saved_tensors(tmp_path / "output")
        assert after.keys() == before.keys()
        assert_close("loss", step["loss"], loss)
        ours = {name: (before[name] - after[name]) / RATE for name in before}
        assert_close(
            "gradients", ours, as_in_files(reference, {name: p.grad for name, p in parameters.items()})
        )
        return step

    return check


@pytest.fixture
def from_hub():
    """Gives the folder of a published model, which is downloaded unless it is in the cache."""

    def fetch(name, *, weights=True):
        patterns = ["config.json", "token*.json", *(["model.safetensors"] if weights else [])]
        try:
            return Path(snapshot_download(name, allow_patterns=patterns))
        except LocalEntryNotFoundError as error:
            pytest.skip(f"the Hub cannot be reached for {name}: {error}")

    return fetch
