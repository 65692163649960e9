"""Writes tests/text/fixtures/: small tokenizers, and what the `tokenizers` library makes of some texts.

The texts are model-written. The vocabularies are learnt from them with no pre-tokenizer, so that merges
cross every kind of boundary and a wrong cut shows in the ids.
"""

import base64
import itertools
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

from charsmap import charsmap
from tokenizers import Tokenizer, pre_tokenizers

Part = dict[str, Any]

OUTPUT = Path(__file__).parent.parent / "tests/text/fixtures"
TEXTS = [
    "",
    " ",
    "The cat's hat, and THE CAT'S HAT'\u017f",
    "  two  spaces \t\n\n x\r\n  \n",
    "12345 apples -- 6.7--89 \u00bd\u00b2 \u0663\u0663",
    "-a--b- a_b (c) [d]! aaaa",
    "caf\u00e9 cafe\u0301 a\u0301\u0323 \u0130\u03a3 \uff08\ufb01\uff09 \u1100\u1161\u11a8 \uac00\u11a7",
    "\u4e2d\u6587\u3042\u30a2\u3002\u00a0\u0085\U0001f469\u200d\U0001f4bb \u2581x",
    # Letters, digits and marks of Unicode 10 to 17, of which each part of the library knows only some.
    "a\U00011f04's\U00011f50123\U00011de0 \u1c89 a\u1df9\u0334 \U00011935\U00011930 \u32ff",
    "<s>the hat</s> the <s> cat <s><s>x<s>>",
    "the <left>  <right> \n <both>  cat, cat_ cats Hat hat\u00e9",
]
# In no vocabulary: whole, the first has fallback bytes and the second lacks one.
TEXTS_OF_UNKNOWNS = ["a\u0416\u0416b\u2603\u2603\u0416 \u2603"]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
REGEXES = {
    "cases": r"[\p{Lu}\p{Lt}\p{Lo}\p{M}]*[\p{Ll}\p{Lo}\p{M}]+" + CONTRACTIONS + "?|" + SPACES,
    "ranges": "[\u4e00-\u9fa5\u3040-\u309f]+|" + r"[\x41-\x{43}\u00e9\]\-]|[\p{P}\p{S}]+",
    "nested_classes": r" ?[^(\s|[.,!\u3002])]+",
    "intersections": r"[\p{L}&&[^\p{Han}a]]+|\p{^L}\P{N}",
    "anchors": r"^.|\s+$|\bc|t\B|\A..|.\z",
    "words": r"\d\D|\w+|[\W][\w]",
    "repeats": r"\d{1,2}+|a{,3}b|(?>c+?)a{2}?|(?<=t)h*+|{",
    "empty_matches": r"a*|(?=\d)",
    "ignoring_case": r"(?i)'[sdmt]|the|[^a-z ]",
}


def part(kind: str, **fields: object) -> Part:
    return {"type": kind, **fields}


def learn(words: list[list[str]], alphabet: list[str], prefix: str = "") -> Part:
    vocabulary = dict.fromkeys([*alphabet, *itertools.chain(*words)])
    merges = []
    while pairs := Counter(
        pair for word in words for pair in itertools.pairwise(word) if len("".join(pair)) < 9
    ):
        left, right = pairs.most_common(1)[0][0]
        joined = left + right.removeprefix(prefix)
        merges.append([left, right])
        vocabulary[joined] = None
        for word in words:
            for at in range(len(word)):
                if word[at : at + 2] == [left, right]:
                    word[at : at + 2] = [joined]
    return part("BPE", vocab={token: index for index, token in enumerate(vocabulary)}, merges=merges)


def models() -> dict[str, Part]:
    speller = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spelt = [list(speller.pre_tokenize_str(text)[0][0]) for text in TEXTS if text]
    # "Ġcats" is a token that no merge makes, so only ignore_merges reaches it.
    in_bytes = learn(spelt, [*sorted(pre_tokenizers.ByteLevel.alphabet()), "\u0120cats"])
    in_bytes["merges"] = [" ".join(pair) for pair in in_bytes["merges"]]
    fallback = [f"<0x{byte:02X}>" for byte in range(256) if byte != 0x98]
    marked = [list(text.replace(" ", mark)) for text in TEXTS for mark in " \u2581"]
    pieces = learn(marked, ["<unk>", "<s>", "</s>", *fallback])
    words = [[word[0], *(f"##{c}" for c in word[1:])] for text in TEXTS for word in text.split()]
    affixed = learn([[*word[:-1], word[-1] + "</w>"] for word in words], ["<unk>"], "##")
    # Few scores, so that many cuts tie, and with more digits than the library reads exactly.
    scores = itertools.cycle([-2.0122928619384766, -3.9598512649536133, -7.4370903968811035])
    scored = [[spelling, next(scores)] for spelling in pieces["vocab"]]
    return {
        "scored": part("Unigram", vocab=scored, unk_id=0),
        "bytes": in_bytes,
        "pieces": pieces | {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True},
        "affixed": affixed
        | {"unk_token": "<unk>", "continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"},
    }


def byte_level(*, prefix: bool = False, regex: bool = True) -> Part:
    return part("ByteLevel", add_prefix_space=prefix, trim_offsets=False, use_regex=regex)


def split(regex: str, behavior: str = "Isolated", *, invert: bool = False) -> Part:
    return part("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def replace(old: str, new: str) -> Part:
    return part("Replace", pattern={"String": old}, content=new)


def metaspace(**fields: object) -> Part:
    return part("Metaspace", replacement="\u2581", **fields)


def added(content: str, *flags: str) -> Part:
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"id": 0, "content": content} | {name: name in flags for name in names}


def template(*pieces: str) -> Part:
    single = [{"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}} for name in pieces]
    ids = {"<s>": [1], "</s>": [2, 0]}
    special = {name: {"id": name, "ids": some, "tokens": [name] * len(some)} for name, some in ids.items()}
    return part("TemplateProcessing", single=single, pair=single, special_tokens=special)


def on_bytes(*steps: Part, **parts: object) -> Part:
    sequence = part("Sequence", pretokenizers=steps)
    return {"base": "bytes", "pre_tokenizer": sequence, "decoder": byte_level(), **parts}


def on_pieces(**parts: object) -> Part:
    return {"base": "pieces", **parts}


def families() -> dict[str, Part]:
    special = [added("<s>", "special"), added("</s>", "special")]
    strip = part("Strip", content=" ", start=1, stop=0)
    unmark = [replace("\u2581", " "), part("ByteFallback"), part("Fuse"), strip]
    llama = on_pieces(
        added_tokens=special, post_processor=template("<s>", "A"), decoder=part("Sequence", decoders=unmark)
    )
    mark = part("Sequence", normalizers=[part("Prepend", prepend="\u2581"), replace(" ", "\u2581")])
    return {
        "gpt2": on_bytes(byte_level(), added_tokens=special, post_processor=byte_level()),
        "smollm2": on_bytes(part("Digits", individual_digits=True), byte_level()),
        "qwen": on_bytes(split(LLAMA3.replace("{1,3}", "")), byte_level(regex=False), normalizer=part("NFC")),
        "llama3": on_bytes(
            split(LLAMA3),
            byte_level(regex=False),
            model={"ignore_merges": True},
            post_processor=part("Sequence", processors=[byte_level(), template("<s>", "A")]),
        ),
        "llama2": llama | {"normalizer": mark},
        "llama2_normalized_specials": llama
        | {"normalizer": mark, "added_tokens": [added("<s>", "special", "normalized")]},
        "mistral": llama | {"pre_tokenizer": metaspace(prepend_scheme="first", split=False)},
    }


def normalizers() -> dict[str, Part]:
    steps = {name: part(name) for name in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents"]}
    steps["strip_left"] = part("Strip", strip_left=True, strip_right=False)
    steps["strip_right"] = part("Strip", strip_left=False, strip_right=True)
    steps["replace_regex"] = part("Replace", pattern={"Regex": r"\s+"}, content=" ")
    steps["replace_nothing"] = replace("", "-")
    first = metaspace(prepend_scheme="first")
    return {name: on_pieces(normalizer=step, pre_tokenizer=first) for name, step in steps.items()}


def splitters() -> dict[str, Part]:
    steps = {name: part(name) for name in ["Whitespace", "WhitespaceSplit", "Punctuation"]}
    steps["contiguous_digits"] = part("Digits", individual_digits=False)
    steps["delimiter"] = part("CharDelimiterSplit", delimiter="-")
    steps["split_string"] = part("Split", pattern={"String": "."}, behavior="Removed", invert=False)
    for behavior in ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]:
        steps[behavior] = split("[- ]", behavior)
        steps[f"{behavior}_inverted"] = split("[- ]", behavior, invert=True)
    steps |= {f"regex_{name}": split(regex) for name, regex in REGEXES.items()}
    return {name: on_bytes(step, byte_level(prefix=True, regex=False)) for name, step in steps.items()}


def others() -> dict[str, Part]:
    spaces = {f"metaspace_{name}": metaspace(prepend_scheme=name) for name in ["always", "first", "never"]}
    spaces["metaspace_legacy"] = metaspace(add_prefix_space=True, str_rep="\u2581")
    tokens = [
        *(added("<s>", "special"), added("<s>>"), added("<left>", "lstrip"), added("<right>", "rstrip")),
        *(added("<both>", "lstrip", "rstrip"), added("cat", "single_word"), added("HAT", "normalized")),
        *(added("\n"), added("\u4e2d\u6587 "), added("")),
    ]
    strip = part("Strip", content="\u2581", start=2, stop=0)
    fused = [part("Fuse"), strip, replace("\u2581", "_")]
    return {
        **{
            name: on_pieces(pre_tokenizer=s, decoder=s, added_tokens=tokens[:1]) for name, s in spaces.items()
        },
        "added_tokens": on_bytes(byte_level(), added_tokens=tokens, normalizer=part("Lowercase")),
        "unknowns_apart": on_pieces(model={"fuse_unk": False, "byte_fallback": False}),
        "unknowns_dropped": on_pieces(model={"unk_token": None}),
        "affixes": {"base": "affixed", "pre_tokenizer": part("WhitespaceSplit")},
        "template_on_both_sides": on_pieces(post_processor=template("<s>", "A", "</s>")),
        "roberta": on_pieces(post_processor=part("RobertaProcessing", cls=["<s>", 1], sep=["</s>", 2])),
        "strip_each_token": on_pieces(pre_tokenizer=metaspace(), decoder=strip),
        "strip_fused_tokens": on_pieces(pre_tokenizer=metaspace(), decoder=part("Sequence", decoders=fused)),
    }


def unigrams() -> dict[str, Part]:
    replacements = {
        "\t": " ",
        "\r": " ",
        "\xa0": " ",
        "\xbd": "1/2",
        "\ufb01": "fi",
        "e\u0301": "\xe9",
        "T": "",
    }
    packed = base64.b64encode(charsmap(replacements | {"\u1161": "a"})).decode()
    mapped = {"base": "scored", "normalizer": part("Precompiled", precompiled_charsmap=packed)}
    return {
        "t5": mapped
        | {
            "added_tokens": [added("<s>", "special"), added("</s>", "special")],
            "pre_tokenizer": part("Sequence", pretokenizers=[part("WhitespaceSplit"), metaspace()]),
            "post_processor": template("A", "</s>"),
            "decoder": metaspace(),
        },
        "precompiled": mapped | {"pre_tokenizer": metaspace(prepend_scheme="first")},
        "unigram_with_bytes": {"base": "scored", "model": {"byte_fallback": True}},
    }


def answers(case: Part, bases: dict[str, Part], texts: list[str]) -> Part:
    parts = {key: value for key, value in case.items() if key != "base"}
    tokenizer = Tokenizer.from_str(json.dumps(parts | {"model": bases[case["base"]] | case.get("model", {})}))
    ids = [tokenizer.encode(text).ids for text in texts]
    found: Part = {"base": case["base"], "parts": parts, "ids": ids, "decoded": []}
    # Real sequences, and random ones, which break characters apart and run past the vocabulary.
    generator = random.Random(0)
    noise = [generator.choices(range(limit), k=8) for limit in (260, 260, 2 * tokenizer.get_vocab_size())]
    real = [] if case.get("decoder") in (None, byte_level()) and "added_tokens" not in case else ids
    for some in real + noise:
        decoded = [tokenizer.decode(some, skip_special_tokens=skip) for skip in (False, True)]
        found["decoded"].append([some, *decoded])
    return found


def write(name: str, entries: dict[str, Any]) -> None:
    lines = (
        f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in entries.items()
    )
    (OUTPUT / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    bases = models()
    texts = TEXTS + TEXTS_OF_UNKNOWNS
    cases = families() | normalizers() | splitters() | others() | unigrams()
    OUTPUT.mkdir(exist_ok=True)
    write("inputs.json", {"texts": texts, **bases})
    write("cases.json", {name: answers(case, bases, texts) for name, case in cases.items()})


if __name__ == "__main__":
    main()
