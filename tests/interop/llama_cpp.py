"""Runs the real llama.cpp, which scripts/llama_cpp.sh installs."""

import http.client
import json
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import torch
from harness import ROOT

SCRIPT = ROOT / "scripts/llama_cpp.sh"


def run(*command):
    result = subprocess.run([SCRIPT, *command], capture_output=True, text=True, timeout=900, check=False)
    if result.returncode == 77:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr


class Server:
    def __init__(self, port):
        self.port = port

    def ask(self, path, **fields):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        try:
            connection.request("POST" if fields else "GET", path, json.dumps(fields) if fields else None)
            return json.load(connection.getresponse())
        finally:
            connection.close()

    def is_ready(self):
        try:
            return self.ask("/health").get("status") == "ok"
        except ConnectionError:
            return False

    def tokens(self, text):
        return self.ask("/tokenize", content=text, add_special=True)["tokens"]

    def chat_prompt(self, messages):
        return self.ask("/apply-template", messages=messages)["prompt"]

    def greedy(self, prompt, count, **fields):
        fields |= {"temperature": 0, "return_tokens": True, "cache_prompt": False}
        return self.ask("/completion", prompt=prompt, n_predict=count, **fields)

    def log_probabilities(self, ids, vocabulary):
        """Of each token that could come next. The bias keeps the sampled one valid UTF-8."""
        answer = self.greedy(ids, 1, n_probs=vocabulary, logit_bias=[["a", 1000]])
        entries = sorted(answer["completion_probabilities"][0]["top_logprobs"], key=lambda entry: entry["id"])
        return torch.tensor([entry["logprob"] for entry in entries])


@contextmanager
def serve(gguf):
    """Attention is kept in fp32, so that the file's own rounding is nearly all that there is."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --no-warmup --fit off --parallel 1 --threads 1"
    options += " --ctx-size 256 --flash-attn off --cache-type-k f32 --cache-type-v f32"
    log = gguf.with_suffix(".log")
    with log.open("w") as output:
        command = [SCRIPT, "llama-server", "--model", gguf, *options.split()]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        server, deadline = Server(port), time.monotonic() + 300
        while not server.is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
            time.sleep(0.02)
        yield server
    finally:
        process.kill()
        process.wait()
