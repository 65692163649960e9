"""Llama 3.2 Vision through the command line, against transformers and PEFT in float64."""

import base64
import io
import json
import shutil
import string

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from conftest import ONE_HUGE_STEP, RATE, SPECIAL_TOKENS
from harness import (
    IN_FP32,
    ROOT,
    assert_close,
    assert_same_names,
    evaluate,
    hone,
    inspect,
    saved_tensors,
    train,
    trained_parameters,
    write_rows,
)
from launching import Training, mpirun, run
from make_vision_fixture import IMAGE, inputs_of, load_model, mean_loss, name_in_files, random_picture
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from tokenizers import Tokenizer, decoders, models
from transformers import AutoProcessor

pytestmark = pytest.mark.filterwarnings("ignore:`hidden_state` is deprecated")

TEMPLATE = """{{- "<s>" }}
{%- for message in messages %}
    {{- message.role[0] | upper }}
    {%- if message.content is string %}{{ message.content }}
    {%- else %}
        {%- for part in message.content %}{{ "<|image|>" if part.type == "image" else part.text }}{% endfor %}
    {%- endif %}
    {{- "</s>" }}
{%- endfor %}
{{- "A" if add_generation_prompt }}"""
MARK = {"type": "image"}
# Between them they take every arrangement of up to four tiles.
SIZES = [[(13, 6)], [], [(5, 7), (9, 30), (40, 37)], [(22, 7)], [(7, 15), (90, 11)], [(6, 23)], []]
PICTURES = [[random_picture(*size) for size in row] for row in SIZES]
ROOM = {"max_images": 3}


def text(words):
    return {"type": "text", "text": words}


def messages_of(number, parts):
    """The last of several pictures comes in a turn of its own."""
    turns = [parts[:-1], parts[-1:]] if len(parts) > 1 else [parts]
    return [
        message
        for turn in turns
        for message in (
            {"role": "user", "content": [text("see"), *turn, text("what"[: 1 + number])]},
            {"role": "assistant", "content": [text(string.ascii_lowercase[number : 3 * number + 4])]},
        )
    ]


def png_of(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


@pytest.fixture
def model(tmp_path):
    folder = shutil.copytree(
        ROOT / "tests/fixtures/models/mllama", tmp_path / "model", ignore=shutil.ignore_patterns("expected*")
    )
    spellings = [*SPECIAL_TOKENS, *string.ascii_letters][:IMAGE]
    tokenizer = Tokenizer(models.BPE({spelling: i for i, spelling in enumerate(spellings)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens([*SPECIAL_TOKENS, "<|image|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    config |= {"pad_token": "<pad>", "unk_token": "<unk>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def rows(tmp_path):
    """In TRL's form."""
    records = []
    for number, pictures in enumerate(PICTURES):
        names = [f"{number}-{i}.png" for i in range(len(pictures))]
        for name, picture in zip(names, pictures, strict=True):
            picture.save(tmp_path / name)
        records.append({"messages": messages_of(number, [MARK] * len(names)), "images": names})
    return write_rows(tmp_path / "rows.jsonl", records)


def reference_loss(reference, model, rows, pictures=PICTURES, **options):
    examples = inspect(model, rows, **ROOM, **options)
    inputs = [inputs_of(model, row["input_ids"], own) for row, own in zip(examples, pictures, strict=True)]
    return mean_loss(reference, inputs, [row["labels"] for row in examples])


def load_adapter(model, folder):
    reference = PeftModel.from_pretrained(load_model(model), folder, is_trainable=True).eval()
    assert_same_names(
        saved_tensors(folder), get_peft_model_state_dict(reference, save_embedding_layers=False)
    )
    return reference


@pytest.mark.parametrize("frozen", [False, True])
def test_full_training_has_transformers_gradients_and_saves_a_whole_model(model, rows, tmp_path, frozen):
    reference = load_model(model)
    loss = reference_loss(reference, model, rows, train_on="all")
    loss.backward()
    options = {"mode": "full", "train_on": "all", "freeze_vision_tower": frozen} | ROOM | ONE_HUGE_STEP
    (step,) = train(model, rows, tmp_path / "out", **options)
    assert_close("loss", step["loss"], loss)
    before, after = saved_tensors(model), saved_tensors(tmp_path / "out")
    assert_same_names(after, before)
    assert_close(
        "gradients",
        {name: (before[name] - after[name]) / RATE for name in before},
        {
            name_in_files(name): parameter.grad * (not frozen or "vision_model" not in name)
            for name, parameter in reference.named_parameters()
        },
    )
    load_model(tmp_path / "out")


def test_lora_has_pefts_gradients(model, rows, tmp_path):
    torch.manual_seed(0)
    config = LoraConfig(r=4, lora_alpha=6, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(load_model(model).float(), config).save_pretrained(tmp_path / "adapter")
    reference = load_adapter(model, tmp_path / "adapter")
    reference_loss(reference, model, rows).backward()
    train(model, rows, tmp_path / "out", adapter=tmp_path / "adapter", **ROOM, **ONE_HUGE_STEP)
    parameters, after = trained_parameters(reference), saved_tensors(tmp_path / "out")
    ours = {name: (parameters[name] - tensor) / RATE for name, tensor in after.items()}
    assert_close("gradients", ours, {name: parameter.grad for name, parameter in parameters.items()})


@pytest.mark.parametrize("frozen", [False, True])
def test_peft_and_an_export_get_the_loss_of_our_adapter(model, rows, tmp_path, frozen):
    adapter, merged = tmp_path / "adapter", tmp_path / "merged"
    options = {"max_steps": 3, "learning_rate": 0.02, "lora_dropout": 0.1, "freeze_vision_tower": frozen}
    train(model, rows, adapter, **options, **ROOM)
    assert any("vision_model" in name for name in saved_tensors(adapter)) != frozen
    loss = evaluate(model, rows, adapter=adapter, **ROOM)
    assert loss < 0.9 * evaluate(model, rows, **ROOM)
    assert_close("PEFT's loss", loss, reference_loss(load_adapter(model, adapter), model, rows))

    hone("export", "--verify", adapter=adapter, output=merged, device="cpu")
    assert_close("the export's loss", loss, reference_loss(load_model(merged), merged, rows))
    with pytest.raises(AssertionError, match=r"mllama.*GGUF export is implemented only"):
        hone("export", adapter=adapter, output=tmp_path / "model.gguf", format="gguf")

    processor = AutoProcessor.from_pretrained(adapter)
    prompt = processor.apply_chat_template(messages_of(2, [MARK] * 3))
    theirs = processor([PICTURES[2]], prompt, add_special_tokens=False, return_tensors="pt")
    assert theirs["input_ids"].tolist() == [inspect(model, rows, **ROOM)[2]["input_ids"]]
    assert_close("pixels", theirs["pixel_values"], inputs_of(model, [IMAGE] * 3, PICTURES[2])["pixel_values"])


def test_qlora_learns_the_same_with_every_saving(model, rows, tmp_path):
    options = {"mode": "qlora", "max_steps": 3, "learning_rate": 0.02, "lora_dropout": 0.1} | ROOM
    plain = [step["loss"] for step in train(model, rows, tmp_path / "plain", **options)]
    options |= {"recompute": "full", "offload": "all"}
    options |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}
    assert plain[-1] < 0.9 * plain[0]
    assert_close("losses", [step["loss"] for step in train(model, rows, tmp_path / "lean", **options)], plain)


@pytest.mark.parametrize(("shard", "frozen"), [("none", False), ("optimizer", False), ("full", True)])
def test_ranks_and_a_resumed_run_give_the_weights_of_one_process(model, rows, tmp_path, shard, frozen):
    options = {"mode": "full", "freeze_vision_tower": frozen, "save_steps": 2, "optim": "sgd"} | ROOM
    training = Training(model, rows, tmp_path, **options)
    run(training.command("one"))
    sizes = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 3}
    run([*mpirun(2), *training.command("two", shard=shard, **sizes)])
    training.assert_same("two", "one")
    run(training.command("resumed", resume_from_checkpoint=tmp_path / "two/checkpoint-2"))
    training.assert_same("resumed", "one")


@pytest.mark.parametrize("count", [0, 2])
def test_generation_gives_transformers_tokens(model, rows, tmp_path, count):
    pictures = PICTURES[4][:count]
    ids = Tokenizer.from_file(str(model / "tokenizer.json")).encode(f"<s>U{'<|image|>' * count}what</s>A").ids
    output = load_model(model).generate(**inputs_of(model, ids, pictures), max_new_tokens=12, do_sample=False)
    images = ["--image", str(tmp_path / "4-0.png"), str(tmp_path / "4-1.png")] if count else []
    ours = hone(
        "generate", "--json", "--chat", *images, model=model, prompt="what", max_new_tokens=12, **IN_FP32
    )
    assert json.loads(ours)["token_ids"] == output[0, len(ids) :].tolist()
    assert len(set(json.loads(ours)["token_ids"])) > 2


def test_every_form_of_row_gives_the_same_loss(model, rows, tmp_path):
    def in_openais_form(number, pictures):
        urls = [f"data:image/png;base64,{base64.b64encode(png_of(picture)).decode()}" for picture in pictures]
        return {
            "messages": messages_of(
                number, [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            )
        }

    def in_llavas_form(record):
        def spelt(message):
            return "".join(part.get("text", "<image>") for part in message["content"])

        turns = [{"from": message["role"], "value": spelt(message)} for message in record["messages"]]
        return {"conversations": turns, "image": record["images"]}

    records = [json.loads(line) for line in rows.read_text().splitlines()]
    table = [
        record | {"images": [{"bytes": png_of(picture), "path": None} for picture in pictures]}
        for record, pictures in zip(records, PICTURES, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(table), tmp_path / "rows.parquet")
    files = [
        tmp_path / "rows.parquet",
        write_rows(tmp_path / "openai.jsonl", [in_openais_form(*row) for row in enumerate(PICTURES)]),
        write_rows(tmp_path / "llava.jsonl", [in_llavas_form(record) for record in records]),
    ]
    assert [evaluate(model, file, **ROOM) for file in files] == [evaluate(model, rows, **ROOM)] * len(files)


def test_rows_need_neither_a_template_nor_parts(model, rows, tmp_path):
    config = json.loads((model / "tokenizer_config.json").read_text())
    (model / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": None}))
    records = [{"question": "what", "response": "this"}, {"text": "a<|image|>caption"}]
    file = write_rows(tmp_path / "plain.jsonl", [record | {"photo": "0-0.png"} for record in records])
    named = {"dataset_columns": "image=photo"}
    expected = reference_loss(load_model(model), model, file, [PICTURES[0]] * 2, **named)
    assert_close("loss", evaluate(model, file, **named), expected)


def test_a_row_that_is_cut_keeps_only_the_pictures_of_its_tokens(model, rows, tmp_path):
    file = write_rows(tmp_path / "long.jsonl", [json.loads(rows.read_text().splitlines()[2])])
    (tmp_path / "2-2.png").unlink()
    expected = reference_loss(load_model(model), model, file, [PICTURES[2][:2]], max_seq_length=20)
    assert_close("loss", evaluate(model, file, max_seq_length=20, max_images=2), expected)


def test_the_cache_notices_a_picture_that_changes_or_breaks(model, rows, tmp_path):
    first = evaluate(model, rows, **ROOM)
    whole = (tmp_path / "0-0.png").read_bytes()
    PICTURES[3][0].save(tmp_path / "0-0.png")
    assert evaluate(model, rows, **ROOM) != first

    (tmp_path / "0-0.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(AssertionError, match=r"rows.jsonl:1: .*0-0.png"):
        inspect(model, rows, **ROOM)
    assert len(inspect(model, rows, skip_bad_rows=True, **ROOM)) == len(PICTURES) - 1
    (tmp_path / "0-0.png").write_bytes(whole)
    assert evaluate(model, rows, skip_bad_rows=True, **ROOM) == first


def test_what_cannot_be_seen_is_refused(model, rows, tiny_model, tmp_path):
    def with_row(name, **row):
        return write_rows(tmp_path / f"{name}.jsonl", [row])

    (tmp_path / "blind.jinja").write_text(TEMPLATE.replace("<|image|>", ""))
    for message, file, options in [
        (r"rows.jsonl:3: the row has 3 images, but --max_images is 1", rows, {}),
        (r"--packing is not implemented", rows, {"packing": True}),
        (r"has 1 image, but its tokens have 0", rows, {"chat_template": tmp_path / "blind.jinja"}),
        (r"has 0 images, but its tokens have 1", with_row("token", text="a<|image|>b"), {}),
        (r"mark the places of 1 image, .* has 0", with_row("mark", messages=messages_of(0, [MARK])), {}),
    ]:
        with pytest.raises(AssertionError, match=message):
            inspect(model, file, **options)
    blind = tiny_model("llama2")
    with pytest.raises(AssertionError, match='"image", which a text model cannot take'):
        inspect(blind, rows)
    with pytest.raises(AssertionError, match="is a text model"):
        hone("generate", model=blind, prompt="a", image=tmp_path / "0-0.png", **IN_FP32)


def test_bench_gives_each_row_an_image(model):
    timed = json.loads(hone("bench", "--json", model=model, max_steps=1, max_seq_length=16, **IN_FP32))
    assert timed["images_per_s"] == pytest.approx(timed["tokens_per_s"] / 16)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "Llama-3.2-Vision-11B", "mode": "qlora", "memory": "11GiB"},
        {
            "model": "Llama-3.2-Vision-90B",
            "mode": "full",
            "memory": "78GiB",
            "world_size": 16,
            "shard": "full",
        },
    ],
    ids=["11B", "90B"],
)
def test_the_published_models_fit(options):
    machine = {"target": "sm_90", "host_memory": "16GiB", "per_device_train_batch_size": 1}
    assert json.loads(hone("plan", "--json", **machine, **options))["fits"]
