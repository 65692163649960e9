"""Captions against transformers' CLIP and T5 classes, and Unigram against the `tokenizers` library."""

import json
import lzma
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from test_tokenizer import CORPUS, FRAGMENTS, HONE, every_character
from tokenizers import Tokenizer, pre_tokenizers, trainers
from transformers import CLIPTokenizer, T5Tokenizer

PRINT_TOKENS = Path(HONE).parent / "tests/text/print_tokens"
START, END = "<|startoftext|>", "<|endoftext|>"
MORE_FRAGMENTS = [
    *"!!?\x01\x7f\xa8\xaa\xad\u03a3\u0600\u0915\u094d\u0958\u1161\u200b\u2122\ufb01\ufe0f\ufeff\uff21\uff76\uff9e",
    *[START, END, END.upper(), "</w>", "<pad>", "<unk>", "<extra_id_0>", "<extra_id_99>", "<Toy>", "<toy>"],
    *["A photo of", " a heron", "  at DAWN", "...", "----", "000", "zzz", "\r\n", "\U0001f1e9\U0001f1ea"],
]


def captions():
    generator = random.Random(0)
    mixed = ["".join(generator.choices(FRAGMENTS + MORE_FRAGMENTS, k=i % 16)) for i in range(400)]
    # A run of one letter has many cuts with the same tokens, between which rounding decides.
    runs = [f"{start}{letter * n}" for start in ("", "The") for letter in "0.-*azIX" for n in range(2, 24)]
    return [*mixed, *runs, "heron" * 2000, "\u4e2d" * 2000]


def print_tokens(folder, texts, tmp_path, *lengths):
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    printed = subprocess.check_output([PRINT_TOKENS, folder, tmp_path / "texts.json", *map(str, lengths)])
    return list(map(json.loads, printed.splitlines()))


def assert_same(texts, ours, theirs):
    assert not [ascii(text[:80]) for text, a, b in zip(texts, ours, theirs, strict=True) if a != b]


def assert_same_captions(kind, folder, tmp_path):
    reference, texts, lengths = kind.from_pretrained(folder), captions(), (2, 9, 40)
    whole = reference(texts, verbose=False).input_ids
    theirs = []
    for length in lengths:
        rows = reference(texts, padding="max_length", max_length=length, truncation=True).input_ids
        theirs += [[row, len(ids) > length] for row, ids in zip(rows, whole, strict=True)]
    assert_same(texts * len(lengths), print_tokens(folder, texts, tmp_path, *lengths), theirs)
    return reference


def assert_same_before_and_after_saving(kind, folder, tmp_path):
    reference = assert_same_captions(kind, folder, tmp_path)
    reference.add_tokens(["<Toy>"])
    reference.save_pretrained(tmp_path / "saved")
    assert_same_captions(kind, tmp_path / "saved", tmp_path)


@pytest.fixture(scope="module")
def clip_model():
    """The published vocabulary if there is a corpus, or else a small one of its form."""
    if CORPUS:
        packed = Path(CORPUS, "tokenizers/clip/tokenizer.json.xz").read_bytes()
        return json.loads(Tokenizer.from_buffer(lzma.decompress(packed)).to_str())["model"]
    tokenizer = CLIPTokenizer().backend_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=700, end_of_word_suffix="</w>", show_progress=False)
    tokenizer.train_from_iterator(captions()[:300], trainer)
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    spellings = dict.fromkeys([*letters, *(c + "</w>" for c in letters), *map("".join, merges), START, END])
    return {"vocab": {spelling: i for i, spelling in enumerate(spellings)}, "merges": merges}


@pytest.mark.parametrize("lists_tokens", [False, True])
@pytest.mark.parametrize("pad", [END, "!"])
def test_clip_gives_the_ids_of_transformers(clip_model, pad, lists_tokens, tmp_path):
    def token(content):
        return {"content": content, "lstrip": False, "rstrip": False, "normalized": content != "!"}

    roles = {"bos_token": token(START), "eos_token": token(END), "unk_token": token(END)}
    config = {"tokenizer_class": "CLIPTokenizer", "model_max_length": 77, "pad_token": pad}
    config |= {role: entry | {"__type": "AddedToken"} for role, entry in roles.items()}
    if lists_tokens:
        listed = {clip_model["vocab"][one]: token(one) | {"special": True} for one in (pad, START, END)}
        config["added_tokens_decoder"] = listed
    folder = tmp_path / "published"
    folder.mkdir()
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "special_tokens_map.json").write_text(json.dumps(roles | {"pad_token": pad}))
    (folder / "vocab.json").write_text(json.dumps(clip_model["vocab"]))
    (folder / "merges.txt").write_text(
        "#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in clip_model["merges"])
    )
    assert_same_before_and_after_saving(CLIPTokenizer, folder, tmp_path)


@pytest.fixture(params=["google-t5/t5-small", "google/flan-t5-small"])
def t5(request, from_hub):
    return from_hub(request.param, weights=False)


def test_t5_gives_the_ids_of_transformers(t5, tmp_path):
    assert_same_before_and_after_saving(T5Tokenizer, t5, tmp_path)


def assert_same_as_the_library(folder, texts, tmp_path):
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    rows = [encoding.ids for encoding in reference.encode_batch_fast(texts)]
    theirs = map(list, zip(rows, reference.decode_batch(rows, skip_special_tokens=False), strict=True))
    assert_same(texts, print_tokens(folder, texts, tmp_path), theirs)


def test_unigram_encodes_and_decodes_as_the_library_does(t5, tmp_path):
    assert_same_as_the_library(t5, captions(), tmp_path)


def test_the_precompiled_map_treats_every_character_as_the_library_does(from_hub, tmp_path):
    # With only bytes for tokens, the ids show all that the normalizer did.
    published = json.loads((from_hub("google-t5/t5-small", weights=False) / "tokenizer.json").read_text())
    vocabulary = [["<unk>", 0], *([f"<0x{byte:02X}>", 0] for byte in range(256))]
    model = {"type": "Unigram", "unk_id": 0, "byte_fallback": True, "vocab": vocabulary}
    file = {"normalizer": published["normalizer"], "model": model, "decoder": {"type": "ByteFallback"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    # A mapped character that starts a short grapheme swallows its marks, so these show where graphemes start.
    generator = random.Random(0)
    parts = "a\r\n\x01\xa9\xaa\u0301\u0600\u0903\u0915\u094d\u0958\u1100\u1161\u11a8\uac00"
    parts += "\u200c\u200d\u2122\ufe0f"
    clusters = ["".join(generator.choices(parts, k=500)) for _ in range(200)]
    alone = every_character("\xaa{0} {0}\u0301 ")
    decomposed = [unicodedata.normalize("NFD", text) for text in every_character("{}")]
    assert_same_as_the_library(tmp_path, [*captions(), *clusters, *alone, *decomposed], tmp_path)
