"""hone and huggingface_hub share one cache: each uses what the other fetched from a mock Hub on loopback."""

import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub.constants
import pytest
from filelock import FileLock
from harness import HONE, ROOT
from PIL import Image
from tiny_pipelines import config_of, pipeline_of
from tokenizers import Tokenizer, models, pre_tokenizers

MODEL = "acme/tiny"
COMMIT = "c0ffee00" * 5


def model_files():
    vocabulary = {letter: i for i, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["</s>"])
    config = {
        "model_type": "llama",
        "vocab_size": 257,
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "eos_token_id": 256,
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "tokenizer_config.json": b'{"eos_token": "</s>"}',
    }


FILES = model_files()


def etag(name):
    return hashlib.sha1(b"blob %d\0" % len(FILES[name]) + FILES[name]).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def name(self):
        return self.path.partition("/resolve/")[2].partition("/")[2]

    def do_HEAD(self):
        name = self.name()
        self.send_response(200 if name in FILES else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", len(FILES.get(name, b"")))
        if name in FILES:
            self.send_header("ETag", f'"{etag(name)}"')
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()

    def do_GET(self):
        name = self.name()
        if name in FILES:
            self.server.downloads.append(name)
        self.do_HEAD()
        self.wfile.write(FILES.get(name, b""))

    def log_message(self, *_):
        pass


class Hub:
    """The mock, a cache, and the two clients."""

    def __init__(self, server, folder):
        self.downloads = server.downloads = []
        self.endpoint = f"http://127.0.0.1:{server.server_port}"
        self.folder = folder
        self.cache = folder / "hub"

    def start_hone(self, offline=False):
        rows = self.folder / "rows.jsonl"
        rows.write_text('{"text": "!#"}\n')
        settings = {"HF_HOME": self.folder, "HF_ENDPOINT": self.endpoint, "HF_HUB_OFFLINE": str(int(offline))}
        return subprocess.Popen(
            [HONE, "inspect", "--model", MODEL, "--dataset", rows, "--json"],
            env=settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def python_download(self, name):
        return huggingface_hub.hf_hub_download(
            MODEL, name, cache_dir=self.cache, endpoint=self.endpoint, token=False
        )


def assert_tokenizes(hone):
    output, errors = hone.communicate(timeout=60)
    assert hone.returncode == 0, errors
    assert json.loads(output)["input_ids"] == [0, 2, 256]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Hub(server, tmp_path)
        server.shutdown()


def test_python_reads_what_hone_cached(hub):
    assert_tokenizes(hub.start_hone())

    for name, contents in FILES.items():
        found = huggingface_hub.try_to_load_from_cache(MODEL, name, hub.cache)
        assert Path(found).read_bytes() == contents
        assert hub.python_download(name) == found
    assert sorted(hub.downloads) == sorted(FILES)

    absent = huggingface_hub.try_to_load_from_cache(MODEL, "chat_template.jinja", hub.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert scan.warnings == []
    assert [(repo.repo_id, repo.refs["main"].commit_hash) for repo in scan.repos] == [(MODEL, COMMIT)]


@pytest.mark.parametrize("offline", [False, True])
def test_hone_reads_what_python_cached(hub, offline):
    for name in FILES:
        hub.python_download(name)
    assert_tokenizes(hub.start_hone(offline))
    assert sorted(hub.downloads) == sorted(FILES)


def test_hone_waits_for_a_download_that_python_has_begun(hub):
    locks = hub.cache / ".locks/models--acme--tiny"
    locks.mkdir(parents=True)
    with FileLock(locks / f"{etag('tokenizer.json')}.lock"):
        hone = hub.start_hone()
        assert any("waiting for another program" in line for line in hone.stderr)
        assert "tokenizer.json" not in hub.downloads
    assert_tokenizes(hone)


def run_on(hub, command, mode, *more, offline=False):
    rows = hub.folder / "prepared.jsonl"
    if not rows.exists():
        rows.write_text('{"text": "!#"}\n')
    settings = {"HF_HOME": hub.folder, "HF_ENDPOINT": hub.endpoint, "HF_HUB_OFFLINE": str(int(offline))}
    settings |= {"HONE_DATA_CACHE": hub.folder / "tokens", "PATH": os.environ["PATH"]}
    words = [
        "--model",
        MODEL,
        "--dataset",
        rows,
        "--mode",
        mode,
        "--output_dir",
        hub.folder / "result",
        *more,
    ]
    return subprocess.run(
        [HONE, command, *words, "--device", "cpu"], env=settings, capture_output=True, text=True, check=False
    )


def test_after_prepare_a_run_needs_no_network_and_does_not_tokenize(hub):
    assert run_on(hub, "train", "pretrain", offline=True).returncode == 2
    assert "safetensors" in run_on(hub, "prepare", "lora").stderr  # which this mock lacks
    assert run_on(hub, "prepare", "pretrain").returncode == 0
    stores = {file: file.stat().st_ino for file in (hub.folder / "tokens").iterdir()}
    outcome = run_on(hub, "train", "pretrain", offline=True)
    assert outcome.returncode == 0, outcome.stderr
    assert stores and stores == {file: file.stat().st_ino for file in (hub.folder / "tokens").iterdir()}


def test_ranks_that_share_a_cache_download_each_file_once(hub):
    outcome = run_on(hub, "train", "pretrain", "--gpus", "3")
    assert outcome.returncode == 0, outcome.stderr
    assert sorted(hub.downloads) == sorted(FILES)


def test_of_a_pipeline_only_what_is_read_is_downloaded(hub, tmp_path, monkeypatch):
    pipeline_of(config_of("sdxl")).save_pretrained(tmp_path / "sdxl")
    needed = [file for file in (tmp_path / "sdxl").rglob("*") if file.is_file()]
    files = {str(file.relative_to(tmp_path / "sdxl")): file.read_bytes() for file in needed}
    spare = {"sd_xl_base_1.0.safetensors": b"1", "unet/diffusion_pytorch_model.fp16.safetensors": b"2"}
    monkeypatch.setitem(globals(), "FILES", files | spare)
    Image.new("RGB", (16, 16)).save(tmp_path / "a.png")
    words = [
        "--model",
        MODEL,
        "--dataset",
        tmp_path / "a.png",
        "--instance_prompt",
        "a",
        "--resolution",
        "16",
    ]
    settings = {"HF_HOME": hub.folder, "HF_ENDPOINT": hub.endpoint, "XDG_CACHE_HOME": tmp_path}
    subprocess.run([HONE, "prepare", *words], env=settings, check=True)
    assert not spare.keys() & hub.downloads
    more = ["--device", "cpu", "--max_steps", "1", "--output_dir", tmp_path / "output"]
    subprocess.run([HONE, "train", *words, *more], env=settings | {"HF_HUB_OFFLINE": "1"}, check=True)
    assert (tmp_path / "output/pytorch_lora_weights.safetensors").exists()


def test_prepare_fetches_the_image_processor_of_a_model_that_sees(hub, monkeypatch):
    folder = ROOT / "tests/fixtures/models/mllama"
    names = ["config.json", "preprocessor_config.json"]
    files = FILES | {name: (folder / name).read_bytes() for name in names}
    config = json.loads(files["config.json"])
    config["text_config"]["vocab_size"] = 257
    monkeypatch.setitem(globals(), "FILES", files | {"config.json": json.dumps(config).encode()})
    assert run_on(hub, "prepare", "pretrain").returncode == 0
    assert "preprocessor_config.json" in hub.downloads
    outcome = run_on(hub, "train", "pretrain", offline=True)
    assert outcome.returncode == 0 and "no row of the training data has an image" in outcome.stderr
