#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing. If none is, it needs neither root nor a network.
#
#   scripts/setup.sh [build] [kernels] [test] [fuzz] [lint] [python] [browser] [bundle]
set -euo pipefail

oldest_clang=18
lint_clang=22 # other versions format a few constructs differently

say() { printf '%s\n' "$@" >&2; }
has() { command -v "$1" >/dev/null; }
installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }
offered() { [[ $(LC_ALL=C apt-cache policy "$1") == *Candidate:\ [0-9]* ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    say "error: there is no sudo here" "  As root, run: $0 ${groups[*]}"
    exit 1
  fi
}

# Prints the newest version N for which `TEST NAME-N` holds, or nothing.
newest() {
  local test=$1 name=$2 version
  for ((version = 40; version >= oldest_clang; version--)); do
    if "$test" "$name-$version"; then
      echo "$version"
      return
    fi
  done
}

missing=()
program() { has "$1" || missing+=("${2:-$1}"); }
packages() { for package; do installed "$package" || missing+=("$package"); done; }

refreshed=false
refresh() {
  # One broken source of the user's fails the update, and need not stop the install.
  $refreshed || as_root apt-get update -qq >&2 || say "warning: some package lists could not be updated"
  refreshed=true
}

need_build() {
  program c++ g++
  program cmake
  program ninja ninja-build
  program pkg-config
  packages ca-certificates libcurl4-openssl-dev libdnnl-dev libfmt-dev libhwy-dev libjpeg-dev libpcre2-dev \
    libpng-dev libsnappy-dev libssl-dev libutf8proc-dev libyaml-cpp-dev libzstd-dev nlohmann-json3-dev zlib1g-dev
}

# Sets `version` to that of the newest clang that is installed, or else offered, or to nothing.
find_clang() {
  version=$(newest has clang++)
  if [[ -z $version ]] && has apt-get; then
    refresh
    version=$(newest offered clang)
  fi
}

need_kernels() {
  local version
  program zstd
  find_clang
  if [[ -n $version ]]; then
    packages "clang-$version" "lld-$version" "llvm-$version"
  else
    say "GPU kernels need clang $oldest_clang or later, with its lld and llvm. If this system's are older, as" \
      "Ubuntu 22.04's are, add the LLVM project's package repository and run this again."
  fi
}

need_test() {
  program ccache
  packages libgtest-dev libgmock-dev libamdhip64-dev iproute2 mpich openmpi-bin
}

need_fuzz() {
  local version
  find_clang
  packages "clang${version:+-$version}" "llvm${version:+-$version}" "libclang-rt${version:+-$version}-dev"
}

need_lint() {
  local tool version
  program shellcheck
  for tool in clang-format clang-tidy; do
    has "$tool-$lint_clang" && continue
    if has apt-get; then refresh; fi
    if has apt-get && ! offered "$tool-$lint_clang"; then
      version=$(newest offered "$tool")
    else
      version=$lint_clang
    fi
    program "$tool${version:+-$version}"
  done
}

need_python() { has micromamba || packages python3 python3-venv; }

need_browser() {
  local name
  for name in chromium-headless-shell chromium google-chrome; do
    if has "$name"; then return; fi
  done
  if has apt-get; then refresh; fi
  if has apt-get && ! offered chromium-headless-shell; then
    say "This system packages no headless Chromium. Without Chromium or Chrome, the report's browser tests skip."
  else
    packages chromium-headless-shell fonts-dejavu-core
  fi
}

need_bundle() { program patchelf; }

groups=("${@:-build}")
for group in "${groups[@]}"; do
  if ! declare -F "need_$group" >/dev/null; then
    say "error: unknown group \"$group\"" "  The groups are build, kernels, test, fuzz, lint, python, browser and bundle."
    exit 2
  fi
  "need_$group"
done
((${#missing[@]} > 0)) || exit 0

if ! has apt-get; then
  say "Packages are installed only on Debian and Ubuntu. See that this system has its own form of these:" \
    "  ${missing[*]}"
  exit 0
fi
say "Installing ${missing[*]}"
refresh
as_root env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
