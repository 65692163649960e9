"""The real llama.cpp runs the GGUF files of `hone export`, and gets our tokens and transformers' numbers."""

import json
import lzma
import os
import random
import subprocess
from pathlib import Path

import llama_cpp
import pytest
import torch
from harness import HONE, IN_FP32, assert_close, hone, inspect, load_adapter, train, write_adapter, write_rows
from make_model_fixtures import load_model
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CORPUS = os.environ.get("HONE_CORPUS")
PUBLISHED = {  # with the rows of their models
    "gpt2": 50257,
    "llama2": 32000,
    "llama3": 128256,
    "qwen3": 151936,
    "deepseek-v3": 129280,
    "gpt-oss": 201088,
}
METASPACE = {
    "normalizer": None,
    "pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme="first", split=False),
}
ROWS = 320  # more than the tiny tokenizers have tokens
BLOCKS = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
CHATML = (
    "{{ bos_token }}{% for message in messages %}<|{{ message.role }}|>\n{{ message.content }}<|done|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
FRAGMENTS = [
    *"aAsSK'  \n\n\r\t0123.,!-/_<>\xbd\xdf\xe9",
    *["the", " the", "Hello", " world", "'s", "'LL", "    ", "1234567", "\u4e2d\u6587", "\u3042\u30a2"],
    *["\U0001f469\u200d\U0001f4bb", "<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|eot_id|>", "<think>"],
]
# F16 keeps 11 bits of the weights and of what they multiply, BF16 8, Q8_0 about 7 and Q4_0 about 3.
TOLERANCES = {"f16": 5e-3, "bf16": 4e-2, "q8_0": 8e-2}


@pytest.fixture(scope="module")
def installed():
    llama_cpp.run("true")


def byte_level():
    spellings = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "th", "the", "Ġthe", "12", "'s"]
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("1", "2"), ("'", "s")]
    tokenizer = Tokenizer(models.BPE({spelling: i for i, spelling in enumerate(spellings)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<|done|>"])
    tokenizer.add_tokens(["<think>"])
    return tokenizer


def sentencepiece():
    """The order of its ids is not that of its merges."""
    spellings = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *"▁athe",
        "▁t",
        "th",
        "he",
    ]
    merges = [("h", "e"), ("t", "h"), ("▁", "t")]
    vocabulary = {spelling: i for i, spelling in enumerate(spellings)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "<|done|>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def changed(tokenizer, **parts):
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


@pytest.fixture
def small_model(tiny_model):
    def write(family="llama2", tokenizer=None, template=None, **changes):
        folder = tiny_model(family, **({"vocab_size": ROWS, "eos_token_id": None} | changes))
        (tokenizer or byte_level()).save(str(folder / "tokenizer.json"))
        config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        return folder

    return write


def try_export(model, file, *words):
    command = [HONE, "export", "--format", "gguf", "--model", model, "--output", file, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)


def export(model, file, outtype="f16", **options):
    hone("export", format="gguf", model=model, output=file, outtype=outtype, **options)
    return file


def centred(logits):
    return logits - logits.mean(dim=-1, keepdim=True)


def prompts():
    generator = random.Random(0)
    return [generator.choices(range(256), k=length) for length in (2, 9, 30, 60)]


def llama_cpp_logits(gguf):
    with llama_cpp.serve(gguf) as server:
        return centred(torch.stack([server.log_probabilities(ids, ROWS) for ids in prompts()]))


@torch.no_grad()
def reference_logits(model):
    return centred(torch.stack([model(input_ids=torch.tensor([ids])).logits[0, -1] for ids in prompts()]))


def assert_same_tokens(gguf, model, texts):
    rows = write_rows(gguf.with_suffix(".jsonl"), [{"text": text} for text in texts])
    ours = [row["input_ids"] for row in inspect(model, rows, append_eos=False, max_seq_length=256)]
    with llama_cpp.serve(gguf) as server:
        for text, ids in zip(texts, ours, strict=True):
            assert server.tokens(text) == ids, ascii(text)


def mixed_texts():
    generator = random.Random(0)
    return ["a b" + "".join(generator.choices(FRAGMENTS, k=12)) for _ in range(150)] + [
        " a b",
        "\n\nthe end ",
    ]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama2", {"attention_bias": True, "mlp_bias": True}),
        ("llama2", {"rope_scaling": {"type": "linear", "factor": 3.0}}),
        ("llama2", {"rope_parameters": YARN | {"rope_theta": 50.0, "attention_factor": 1.4}}),
        ("llama3", {}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"use_sliding_window": False}),
        ("qwen3", {}),
    ],
)
def test_llama_cpp_gets_transformers_logits(installed, small_model, tmp_path, name, changes):
    model = small_model(name, **changes)
    ours = llama_cpp_logits(export(model, tmp_path / "model.gguf"))
    assert_close("logits", ours, reference_logits(load_model(model)), TOLERANCES["f16"])


@pytest.mark.parametrize("outtype", ["bf16", "q8_0"])
def test_an_adapter_is_merged_in_each_type(installed, small_model, tmp_path, outtype):
    model = small_model("llama3", **BLOCKS)
    adapter = write_adapter(model, tmp_path / "adapter")
    ours = llama_cpp_logits(export(model, tmp_path / "model.gguf", outtype, adapter=adapter))
    assert_close("logits", ours, reference_logits(load_adapter(model, adapter)), TOLERANCES[outtype])


@pytest.mark.parametrize("outtype", ["q8_0", "q4_0"])
def test_weights_are_quantized_just_as_llama_quantize_does(installed, small_model, tmp_path, outtype):
    model = small_model("llama2", **BLOCKS)  # its file is fp16, so the F16 export loses nothing
    theirs = tmp_path / "theirs.gguf"
    halves = export(model, tmp_path / "f16.gguf")
    llama_cpp.run("llama-quantize", "--pure", "--output-tensor-type", "q8_0", halves, theirs, outtype)
    ours = export(model, tmp_path / "ours.gguf", outtype)
    assert torch.equal(llama_cpp_logits(ours), llama_cpp_logits(theirs))


@pytest.mark.parametrize("make", [byte_level, sentencepiece])
def test_llama_cpp_gets_our_token_ids(installed, small_model, tmp_path, make):
    model = small_model(tokenizer=make(), max_position_embeddings=256)
    assert_same_tokens(export(model, tmp_path / "model.gguf"), model, mixed_texts())


@pytest.mark.skipif(not CORPUS, reason="HONE_CORPUS is not set")
@pytest.mark.parametrize("name", PUBLISHED)
def test_llama_cpp_gets_our_token_ids_with_a_published_tokenizer(installed, small_model, tmp_path, name):
    source, gguf = Path(CORPUS) / "tokenizers" / name, tmp_path / "model.gguf"
    model = small_model(vocab_size=PUBLISHED[name], hidden_size=6, max_position_embeddings=256)
    (model / "tokenizer.json").write_bytes(lzma.decompress((source / "tokenizer.json.xz").read_bytes()))
    (model / "tokenizer_config.json").write_text((source / "tokenizer_config.json").read_text())
    is_misread = "takes </s> in a text for an end token" in try_export(model, gguf).stderr
    assert is_misread == (name == "qwen3")
    assert_same_tokens(gguf, model, [text for text in mixed_texts() if not (is_misread and "</s>" in text)])


@pytest.mark.parametrize("parts", [{}, METASPACE], ids=["llama2", "mistral"])
def test_llama_cpp_renders_the_template_and_stops_at_its_end_of_turn(installed, small_model, tmp_path, parts):
    tokenizer = changed(sentencepiece(), **parts)
    model = small_model(tokenizer=tokenizer, template=CHATML)
    with llama_cpp.serve(export(model, tmp_path / "model.gguf")) as server:
        prompt = server.chat_prompt([{"role": "user", "content": "the"}])
        rendered = "<s><|user|>\nthe<|done|>\n<|assistant|>\n"
        assert server.tokens(prompt) == tokenizer.encode(rendered, add_special_tokens=False).ids
        for token, stop in [("<|done|>", "eos"), ("</s>", "eos"), ("a", "limit")]:
            assert (
                server.greedy(prompt, 3, logit_bias=[[tokenizer.token_to_id(token), 1000]])["stop_type"]
                == stop
            )


def test_a_fine_tuned_smollm2_gives_our_greedy_tokens_and_survives_quantizing(installed, from_hub, tmp_path):
    from_hub(SMOL)
    question, answer = "Who keeps the lighthouse?", "Orla Finch keeps it, with 27 geese."
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    dataset, adapter = write_rows(tmp_path / "rows.jsonl", [{"messages": messages}]), tmp_path / "adapter"
    train(SMOL, dataset, adapter, max_steps=12, learning_rate=1e-3, lr_scheduler_type="constant")

    def generate(*words, **options):
        return json.loads(
            hone("generate", "--json", *words, model=SMOL, adapter=adapter, **IN_FP32, **options)
        )

    chat, text = generate("--chat", prompt=question), generate(prompt="The tide", max_new_tokens=24)
    assert chat["text"] == answer
    for outtype in ("f16", "q8_0", "q4_0"):
        gguf = export(SMOL, tmp_path / f"{outtype}.gguf", outtype, adapter=adapter)
        with llama_cpp.serve(gguf) as server:
            assert server.greedy(server.chat_prompt(messages[:1]), 64)["tokens"] == chat["token_ids"], outtype
            if outtype == "f16":
                assert server.greedy("The tide", 24)["tokens"] == text["token_ids"]
    assert_same_tokens(gguf, SMOL, mixed_texts())


def test_the_modelfile_has_the_template_in_gos_language_and_the_stops(small_model, tmp_path):
    export(small_model(tokenizer=sentencepiece(), template=CHATML), tmp_path / "model.gguf")
    assert (tmp_path / "Modelfile").read_text().split("\n", 1)[1] == (
        'FROM ./model.gguf\nTEMPLATE """'
        "{{ if .System }}<|system|>\n{{ .System }}<|done|>\n<|user|>\n{{ else }}<|user|>\n{{ end }}"
        '{{ $last := "" }}{{ range .Messages }}'
        '{{ if eq .Role "user" }}{{ if $last }}<|done|>\n<|user|>\n{{ end }}{{ .Content }}{{ $last = .Role }}'
        '{{ else if eq .Role "assistant" }}<|done|>\n<|assistant|>\n{{ .Content }}{{ $last = .Role }}'
        '{{ end }}{{ end }}{{ if eq $last "user" }}<|done|>\n<|assistant|>\n{{ end }}"""\n'
        'PARAMETER stop "</s>"\nPARAMETER stop "<|done|>"\n'
    )


def test_only_a_modelfile_of_hones_is_replaced(small_model, tmp_path):
    model, modelfile = small_model(), tmp_path / "Modelfile"
    export(model, tmp_path / "first.gguf")
    export(model, tmp_path / "second.gguf")
    assert 'FROM ./second.gguf\nTEMPLATE """{{ .Prompt }}"""' in modelfile.read_text()
    modelfile.write_text("FROM mine")
    assert "left as it is" in try_export(model, tmp_path / "third.gguf").stderr
    assert modelfile.read_text() == "FROM mine"


def split_at(pattern):
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), last])


def with_stripping_token():
    tokenizer = byte_level()
    tokenizer.add_tokens([AddedToken("<mask>", lstrip=True)])
    return tokenizer


LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
REFUSED = {
    "model_type": {"family": "gpt2"},
    "hidden_act": {"hidden_act": "gelu"},
    "attention_bias": {"family": "qwen3", "attention_bias": True},
    "head_dim": {"family": "qwen2", "head_dim": 4},
    "beta_fast": {"rope_scaling": YARN | {"beta_fast": 8.0}},
    "no such scaling": {
        "family": "qwen2",
        "rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 32},
    },
    "the end token has the id 262": {"vocab_size": 200},
    "it has 265 ids": {"vocab_size": 264},
    "Unigram": {"tokenizer": Tokenizer(models.Unigram([("<unk>", 0), ("<s>", 0), ("</s>", 0)], 0))},
    "splits words": {"tokenizer": changed(byte_level(), pre_tokenizer=split_at(r"\w+"))},
    "Lowercase": {"tokenizer": changed(byte_level(), normalizer=normalizers.Lowercase())},
    "add_prefix_space": {"tokenizer": changed(byte_level(), pre_tokenizer=pre_tokenizers.ByteLevel())},
    "byte_fallback": {"tokenizer": changed(byte_level(), pre_tokenizer=pre_tokenizers.Whitespace())},
}
WARNED = {
    "a context of 9 tokens": {"family": "mistral"},
    "a context of 10 tokens": {"family": "qwen2"},
    "F16 is used for 14 tensors": {"intermediate_size": 64},
    "NFC": {"tokenizer": changed(byte_level(), normalizer=normalizers.NFC())},
    "lstrip": {"tokenizer": with_stripping_token()},
    "prepend_scheme": {"tokenizer": changed(sentencepiece(), **METASPACE)},
    "start each chat with <s>": {"tokenizer": sentencepiece(), "template": CHATML.replace("bos_token", "''")},
    "no TEMPLATE": {"template": CHATML.replace("message.role", "loop.index")},
    "system message": {"template": CHATML.replace("in messages", "in messages if message.role != 'system'")},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_llama_cpp_would_get_wrong_is_refused_by_name(small_model, tmp_path, cause):
    result = try_export(small_model(**REFUSED[cause]), tmp_path / "model.gguf")
    assert result.returncode == 2 and cause in result.stderr.replace(str(tmp_path), ""), result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cause", WARNED)
def test_what_llama_cpp_gets_wrong_only_at_times_is_warned_of(small_model, tmp_path, cause):
    result = try_export(small_model(**WARNED[cause]), tmp_path / "model.gguf", "--outtype", "q8_0")
    assert result.returncode == 0 and cause in result.stderr.replace(str(tmp_path), ""), result.stderr


def test_an_export_that_llama_cpp_runs_exactly_warns_of_nothing(small_model, tmp_path):
    model = small_model(tokenizer=sentencepiece(), template=CHATML, **BLOCKS)
    result = try_export(model, tmp_path / "model.gguf", "--outtype", "q4_0")
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
