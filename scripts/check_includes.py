"""Fails if a file in src/ includes from a folder that its own may not depend on.

Usage: check_includes.py [SRC]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include from those that it names, and from all that they may.
USES: dict[str, list[str]] = {
    "base": [],
    "ranks": ["base"],
    "formats": ["base"],
    "hub": ["base"],
    "text": ["base"],
    "data": ["formats", "text"],
    "graph": ["base"],
    "nn": ["graph"],
    "models": ["nn"],
    "plan": ["graph"],
    "backend": ["plan", "ranks"],
    "train": ["hub", "data", "models", "backend"],
    "cli": ["train"],
}
SUFFIXES = {".h", ".cpp", ".cu", ".inc"}
INCLUDE = re.compile(r'\s*#\s*include\s*(?P<opening>["<])(?P<path>[^">]+)')


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(used) for used in USES[folder]))


def fault(folder: str, line: str) -> str | None:
    include = INCLUDE.match(line)
    if include is None:
        return None
    parts = include["path"].split("/")
    if include["opening"] == "<" and parts[0] not in USES:
        return None
    if parts[0] not in USES or ".." in parts:
        return f"write {include['path']} as a path from src/"
    if parts[0] not in reachable(folder):
        return f"{folder}/ may not include {include['path']}"
    return None


def faults(source: Path) -> Iterator[str]:
    files = sorted(file for file in source.rglob("*") if file.suffix in SUFFIXES)
    if not files:
        yield f"{source}: holds no source files"
    for file in files:
        folder = file.relative_to(source).parts[0]
        if folder not in USES:
            yield f"{file}: is in no folder of the table in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
            if message := fault(folder, line):
                yield f"{file}:{number}: {message}"


def main() -> None:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "src"
    sys.exit("\n".join(faults(source)) or None)


if __name__ == "__main__":
    main()
