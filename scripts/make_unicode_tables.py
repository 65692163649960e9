"""Writes src/text/tokenizer/unicode_tables.inc by asking the `tokenizers` library about each character.

The library mixes several versions of Unicode: one in its regex engine, one in Rust's standard library,
and older ones in its normalizers. Models were trained on its answers, so those are what we record.
"""

import itertools
import textwrap
from collections.abc import Iterable
from pathlib import Path

import tokenizers
from charsmap import charsmap
from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).parent.parent / "src/text/tokenizer/unicode_tables.inc"
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
SCRIPTS = "Han Hiragana Katakana Hangul Latin"
EVERYTHING = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
# The slower probes skip the planes that are empty or private, and NUL, which separates their questions.
IN_USE = [letter for letter in EVERYTHING[1:] if ord(letter) >> 16 in (0, 1, 2, 3, 14)]


def survivors(normalizer: normalizers.Normalizer) -> set[str]:
    return set(normalizer.normalize_str(EVERYTHING))


def outside(expression: str) -> set[str]:
    return survivors(normalizers.Replace(Regex(expression + "+"), ""))


def pieces(splitter: pre_tokenizers.PreTokenizer, text: str) -> list[str]:
    return [piece for piece, _ in splitter.pre_tokenize_str(text)]


def isolated_by(splitter: pre_tokenizers.PreTokenizer) -> set[str]:
    text = "aa" + "aa".join(IN_USE) + "aa"
    return {piece for piece in pieces(splitter, text) if len(piece) == 1}


def normalize_each(normalizer: normalizers.Normalizer, texts: Iterable[str]) -> dict[str, str]:
    return dict(zip(IN_USE, normalizer.normalize_str("\0".join(texts)).split("\0"), strict=True))


def normalization_properties() -> dict[str, set[str]]:
    canonical = normalize_each(normalizers.NFD(), IN_USE)
    compatible = normalize_each(normalizers.NFKD(), IN_USE)
    # Marks of the highest and the lowest combining class change places unless a starter parts them.
    between = normalize_each(normalizers.NFD(), (f"\u0345{letter}\u0334" for letter in IN_USE))
    marks = {c for c in IN_USE if canonical[c] == c and between[c] != f"\u0345{c}\u0334"}
    followers = marks | {part for parts in canonical.values() for part in parts[1:]}
    bases = {parts[0] for parts in canonical.values() if len(parts) > 1}
    attaching = {c for c in IN_USE if {canonical[c][0], compatible[c][0]} & followers}
    decomposing = {c for c in IN_USE if compatible[c] != c}
    return {"hone_normalizes": attaching | bases | decomposing, "hone_attaches": attaching}


def breaking_at(context: str, start: str) -> set[str]:
    """The characters that, put in `context`, make the `start` after it begin a grapheme.

    Precompiled replaces a short grapheme whole if its first character is in the map, so the accent is lost.
    """
    probes = (f"{context.format(letter)}{start}\u0300" for letter in IN_USE)
    answers = normalize_each(normalizers.Precompiled(charsmap({start: "!"})), probes)
    return {letter for letter, answer in answers.items() if answer.endswith("!")}


def grapheme_properties() -> dict[str, set[str]]:
    def joining(context: str, start: str) -> set[str]:
        return set(IN_USE) - breaking_at(context, start)

    after_a = normalize_each(normalizers.Precompiled(charsmap({"a": "!"})), (f"a{c}" for c in IN_USE))
    marks = {letter for letter, answer in after_a.items() if answer == "!"}
    prefixes = joining("{}", "a")
    return {
        "hone_control": breaking_at("{}", "\u0301") | {"\0"},
        "hone_mark": marks,
        "hone_prefix": prefixes,
        "hone_pictograph": joining("{}\u200d", "\xa9"),
        "hone_pictograph_mark": joining("\xa9{}\u200d", "\xa9") & marks,
        "hone_consonant": joining("{}\u094d", "\u0915"),
        "hone_linker": joining("\u0915{}", "\u0915") & marks,
        "hone_consonant_mark": joining("\u0915{}\u094d", "\u0915") & marks,
    }


def properties() -> dict[str, set[str]]:
    names = [*CATEGORIES.split(), *SCRIPTS.split(), "White_Space"]
    found = {name: outside(rf"\P{{{name}}}") for name in names}
    everything = set(EVERYTHING)
    unspaced = set("".join(pieces(pre_tokenizers.WhitespaceSplit(), EVERYTHING)))
    if not found["White_Space"] == outside(r"\S") == everything - unspaced:
        raise SystemExit("the library has more than one notion of white space")
    words = pieces(pre_tokenizers.Whitespace(), " ".join(f"a{letter}a" for letter in IN_USE))
    return found | {
        "hone_class_word": outside(r"[^\w]"),
        "hone_bare_word": outside(r"\W"),
        "hone_word": {word[1] for word in words if len(word) == 3},
        "hone_digit": isolated_by(pre_tokenizers.Digits(individual_digits=True)),
        "hone_punctuation": isolated_by(pre_tokenizers.Punctuation()),
        "hone_accent": everything - survivors(normalizers.StripAccents()),
        **normalization_properties(),
        **grapheme_properties(),
    }


def lowercase_runs() -> list[tuple[int, int, int, int]]:
    """(first, last, step, shift) for the characters whose lower case is one other character."""
    lower = normalize_each(normalizers.Lowercase(), IN_USE)
    if {c: text for c, text in lower.items() if len(text) != 1} != {"\u0130": "i\u0307"}:
        raise SystemExit("U+0130 is no longer the one character that lowers to two")
    runs: list[tuple[int, int, int, int]] = []
    for code, shift in ((ord(c), ord(to) - ord(c)) for c, to in lower.items() if to != c and len(to) == 1):
        if runs:
            first, last, step, last_shift = runs[-1]
            if shift == last_shift and (code - last == step or (first == last and code - last == 2)):
                runs[-1] = (first, code, code - last, shift)
                continue
        runs.append((code, code, 1, shift))
    return runs


def array(element: str, name: str, items: Iterable[str]) -> str:
    listed = list(items)
    lines = textwrap.fill(", ".join(listed), 110, initial_indent="    ", subsequent_indent="    ")
    return f"constexpr std::array<{element}, {len(listed)}> {name} = {{{{\n{lines}}}}};\n"


def main() -> None:
    found = properties()
    masks = [0] * 0x110000
    for bit, letters in enumerate(found.values()):
        for letter in letters:
            masks[ord(letter)] |= 1 << bit
    kinds = {mask: kind for kind, mask in enumerate(dict.fromkeys(masks))}
    runs = [
        (next(codes), kinds[mask]) for mask, codes in itertools.groupby(range(0x110000), masks.__getitem__)
    ]
    script = f"scripts/{Path(__file__).name}"
    sections = [
        f"// Written by {script} from tokenizers {tokenizers.__version__}. Do not edit.\n",
        array("std::string_view", "property_names", (f'"{name}"' for name in found)),
        array("uint64_t", "properties_of_kind", (f"{mask:#x}" for mask in kinds)),
        array("KindRun", "kind_runs", (f"{{{first:#x},{kind}}}" for first, kind in runs)),
        array("CaseRun", "case_runs", (f"{{{a:#x},{b:#x},{c},{d}}}" for a, b, c, d in lowercase_runs())),
    ]
    OUTPUT.write_text("\n".join(sections))


if __name__ == "__main__":
    main()
