"""Writes each tokenizer of the C++ tests, with its vocabulary cut down so that mutations hit the rest."""

import json
import sys
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "text/fixtures"


def small_model(model: dict) -> dict:
    if model["type"] == "Unigram":
        return model | {"vocab": model["vocab"][:4] + model["vocab"][-20:]}
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"][:6]]
    prefix = model.get("continuing_subword_prefix") or ""
    pieces = [piece for left, right in merges for piece in (left, right, left + right.removeprefix(prefix))]
    spellings = dict.fromkeys(["<unk>", "<s>", "</s>", "<0x0A>", "<0xC3>", "<0xA9>", *"aehtĠ▁", *pieces])
    return model | {"vocab": {spelling: i for i, spelling in enumerate(spellings)}, "merges": merges}


def main() -> None:
    inputs = json.loads((FIXTURES / "inputs.json").read_text())
    text = "<s> the thé\n\n 123's</s>e\u0301\u0323 ½ 中文!? A"
    for name, case in json.loads((FIXTURES / "cases.json").read_text()).items():
        model = small_model(inputs[case["base"]] | case["parts"].get("model", {}))
        file = json.dumps(case["parts"] | {"model": model}, ensure_ascii=False, separators=(",", ":"))
        Path(sys.argv[1], name).write_text(f"{file}\0{text}")
        if name == "t5":
            config = json.dumps({"tokenizer_class": "T5Tokenizer", "extra_ids": 2})
            Path(sys.argv[1], "t5_caption").write_text(f"{config}\1{file}\0{text}")
    listed = {"0": {"content": "!", "special": True}}
    config = json.dumps(
        {"tokenizer_class": "CLIPTokenizer", "pad_token": "!", "added_tokens_decoder": listed}
    )
    vocabulary = json.dumps({token: i for i, token in enumerate(["!", "t", "h", "th", "<|endoftext|>"])})
    Path(sys.argv[1], "clip_caption").write_text(f"{config}\1{vocabulary}\1#version: 0.2\nt h\n\0{text}")


if __name__ == "__main__":
    main()
