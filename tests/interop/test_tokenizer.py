"""hone's token ids against those of the `tokenizers` library, live.

HONE names the program. HONE_CORPUS, if set, names a folder with tokenizers/NAME/tokenizer.json.xz.
"""

import json
import lzma
import os
import random
import subprocess
from pathlib import Path

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

ROOT = Path(__file__).parents[2]
HONE = os.environ.get("HONE", str(ROOT / "build/hone"))
CORPUS = os.environ.get("HONE_CORPUS")
PUBLISHED = ["gpt2", "llama2", "llama3", "qwen3", "deepseek-v3", "gpt-oss", "gpt-neox-olmo", "clip", "t5"]
FRAGMENTS = [
    *"aAsSK'  \n\n\r\t0123.,!-/_<>\x00\x1c\x85\xa0\xbd\xdf\xe9\u0130\u017f\u0301\u0323\u200d\u2581\u3000",
    *["the", " the", "Hello", " world", "'s", "'LL", "    ", "1234567", "\u4e2d\u6587", "\u3042\u30a2"],
    *["\u1100\u1161\u11a8", "\uff08", "\U0001f469\u200d\U0001f4bb", "\U00011f04", "\U00011f50", "\u1c89"],
    *["<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|eot_id|>", "<think>"],
]
# The planes that hold characters, less the surrogates.
CHARACTERS = [chr(c) for c in [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200)]]


def mixed_texts():
    generator = random.Random(0)
    return ["a b" + "".join(generator.choices(FRAGMENTS, k=12)) for _ in range(300)] + [
        "".join(generator.choices(FRAGMENTS, k=12)) + "a b" for _ in range(300)
    ]


def long_runs():
    return [letter * 20_000 + " x" for letter in "A \n7\u4e2d"]


def every_character(context):
    chunks = (CHARACTERS[start : start + 256] for start in range(0, len(CHARACTERS), 256))
    return ["a b" + "".join(context.format(letter) for letter in chunk) for chunk in chunks]


def framed_once(ids, frame):
    """A row that spells out the first or last token which the tokenizer adds does not get a second."""
    while frame.special_tokens_mask[0] and ids[:2] == 2 * frame.ids[:1]:
        ids = ids[1:]
    while frame.special_tokens_mask[-1] and ids[-2:] == 2 * frame.ids[-1:]:
        ids = ids[:-1]
    return ids


def assert_same_ids(tokenizer, texts, folder):
    """`folder` already holds the tokenizer's file."""
    rows = folder.parent / "rows.jsonl"
    rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    options = ["--model", folder, "--dataset", rows, "--append_eos", "false", "--max_seq_length", "10000000"]
    result = subprocess.run([HONE, "inspect", "--json", *options], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    ours = [row["input_ids"] for row in map(json.loads, result.stdout.splitlines()) if "input_ids" in row]
    frame = tokenizer.encode("a")
    theirs = [framed_once(encoding.ids, frame) for encoding in tokenizer.encode_batch_fast(texts)]
    wrong = [ascii(text[:80]) for text, a, b in zip(texts, ours, theirs, strict=True) if a != b]
    assert not wrong


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    digits = pre_tokenizers.Digits(individual_digits=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, pre_tokenizers.ByteLevel()])
    return tokenizer, ["<|endoftext|>"]


def sentencepiece():
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer, ["<unk>", "<s>", AddedToken("</s>", lstrip=True, rstrip=True)]


@pytest.mark.parametrize("make", [byte_level, sentencepiece])
def test_a_freshly_trained_tokenizer_gives_the_same_ids(make, folder):
    tokenizer, special = make()
    trainer = trainers.BpeTrainer(vocab_size=600, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(mixed_texts()[:100], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_same_ids(tokenizer, [*mixed_texts(), *long_runs(), "a b \u0416\u0416 c"], folder)


def tagging_classes():
    """Turns each character into a digit for its class, so that the ids show the class."""
    classes = [r"[\p{N}&&[^0-9]]", r"\p{Lu}|\p{Lt}", r"\p{Ll}", r"\p{L}", r"\p{M}", r"\p{P}", r"\p{S}", r"\s"]
    return normalizers.Sequence([normalizers.Replace(Regex(c), str(tag)) for tag, c in enumerate(classes)])


@pytest.mark.parametrize(
    ("normalizer", "splitter", "context"),
    [
        pytest.param(tagging_classes(), None, "{}", id="regex classes"),
        pytest.param(normalizers.NFC(), None, "a{}\u0323", id="NFC"),
        pytest.param(normalizers.NFKD(), None, "\u0301{}", id="NFKD"),
        pytest.param(normalizers.Lowercase(), None, "{}", id="Lowercase"),
        pytest.param(None, pre_tokenizers.Digits(), "{}a", id="Digits"),
    ],
)
def test_every_character_is_treated_as_the_library_treats_it(normalizer, splitter, context, folder):
    # The suffix makes the end of each word show in the ids.
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True, end_of_word_suffix="$"))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitter
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_same_ids(tokenizer, every_character(context), folder)


@pytest.mark.skipif(not CORPUS, reason="HONE_CORPUS is not set")
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_tokenizer_gives_the_same_ids(name, folder):
    file = folder / "tokenizer.json"
    file.write_bytes(lzma.decompress(Path(CORPUS, "tokenizers", name, "tokenizer.json.xz").read_bytes()))
    source = (ROOT / "src/text/tokenizer/bpe.cpp").read_text()
    assert_same_ids(Tokenizer.from_file(str(file)), [*mixed_texts(), *long_runs(), source], folder)
