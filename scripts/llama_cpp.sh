#!/usr/bin/env bash
# Runs a command with conda-forge's CPU build of llama.cpp on the path, after installing it if need be. Tests use
# it to run the GGUF files that hone writes. With no micromamba it exits with 77, and they skip.
#
#   scripts/llama_cpp.sh llama-cli -m model.gguf
set -euo pipefail

version=9222
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/hone/llama.cpp-$version

if [[ ! -e $prefix/installed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "Skipped: conda-forge's llama.cpp needs micromamba" >&2
    exit 77
  fi
  micromamba create -y -q -p "$prefix" -c conda-forge "llama.cpp=$version=cpu*" >&2
  touch "$prefix/installed"
fi

PATH=$prefix/bin:$PATH exec "$@"
