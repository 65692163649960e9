#!/usr/bin/env bash
# Reads the compiled kernels of one target. Fails on a kernel that keeps registers in memory, on a product or
# pass of attention that lacks the matrix instruction of the FAMILY, on Hopper's products that would run one by one,
# and on hidden arguments, some of which make ROCm 5.7 refuse the code.
#
#   scripts/check_kernels.sh CLANG FAMILY IMAGE...
#
# CLANG knows where its LLVM tools are. The registers of PTX are known only where ptxas is installed.
set -euo pipefail

(($# >= 3)) || {
  echo "usage: $0 CLANG FAMILY IMAGE..." >&2
  exit 2
}
clang=$1
family=$2
shift 2

case $family in
plain) instruction='' ;;
mma) instruction=mma ;;
wmma | wmma12) instruction=v_wmma_f32_16x16x16_ ;;
mfma) instruction=v_mfma_f32_16x16x ;;
*)
  echo "error: no instruction is known for the family $family" >&2
  exit 2
  ;;
esac

# The readers print facts, one a line: "KERNEL multiplies", "KERNEL spills COUNT", "KERNEL hides",
# "KERNEL serializes" or "KERNEL scratch BYTES".
# Each kernel has the last.

read_code_object() {
  "$("$clang" -print-prog-name=llvm-readelf)" --notes "$1" | awk '
    $1 == ".value_kind:" && $2 ~ /^hidden_/ { hides = 1 }
    /^    \.name:/ { kernel = $2; if (hides) print kernel, "hides"; hides = 0 }
    $1 == ".private_segment_fixed_size:" { print kernel, "scratch", $2 }
    $1 == ".vgpr_spill_count:" { print kernel, "spills", $2 }'
  [[ -n $instruction ]] || return 0
  "$("$clang" -print-prog-name=llvm-objdump)" --disassemble "$1" | awk -v wanted="$instruction" '
    /^[0-9a-f]+ <.*>:$/ { kernel = substr($2, 2, length($2) - 3) }
    index($1, wanted) == 1 { print kernel, "multiplies" }'
}

read_ptx() {
  awk -v wanted="$instruction" '
    /\.entry / { kernel = $NF; sub(/\(.*/, "", kernel); print kernel, "scratch", 0 }
    $1 == ".local" { bytes = $NF; gsub(/.*\[|\].*/, "", bytes); print kernel, "scratch", bytes }
    wanted != "" && /mma\.(sync|mma_async)/ { print kernel, "multiplies" }' "$1"
  command -v ptxas >/dev/null || return 0
  # The last card that sm_60's code serves is the first that CUDA 13 knows.
  local card
  card=$(sed -n -e 's/^\.target sm_60/sm_75/p' -e 's/^\.target //p' "$1")
  ptxas --verbose --gpu-name "$card" --output-file /dev/null "$1" 2>&1 | awk '
    /error|fatal/ { print > "/dev/stderr" }
    /wgmma.*serialized/ { gsub(/\047/, "", $NF); print $NF, "serializes" }
    /Function properties for/ { kernel = $NF }
    /bytes stack frame/ { print kernel, "scratch", $1; print kernel, "spills", $5 / 4 }'
}

for image; do
  if [[ $image == *.ptx ]]; then read_ptx "$image"; else read_code_object "$image"; fi
done | awk -v wanted="$instruction" -v format="${1##*.}" '
  # In bytes. These few are at the limit of their registers on NVIDIA cards, and ptxas spills a few words.
  function allowed(kernel) {
    if (format == "ptx" && kernel == "norm_backward_bf16") return 96
    return wanted == "mma" && kernel ~ /^attention_(.*_64|hopper_key_gradient_128)_bf16$/ ? 96 : 0
  }
  function fault(text) { print "error: " text; failed = 1 }
  $2 == "multiplies" { multiplies[$1] = 1 }
  $2 == "serializes" { fault($1 " runs its wgmma instructions one by one") }
  $2 == "hides" { fault($1 " has hidden arguments") }
  $2 == "spills" && 4 * $3 > allowed($1) { fault($1 " spills " $3 " registers") }
  $2 == "scratch" { kernels[$1] = 1; if ($3 > allowed($1)) fault($1 " has " $3 " bytes of scratch memory") }
  END {
    for (kernel in kernels) {
      ++count
      if (kernel !~ /^(gemm|grouped|attention|low_rank)_.*_(bf16|e4m3)$/ || kernel ~ /^attention_notes/) continue
      ++matrix_count
      if (wanted != "" && !(kernel in multiplies)) fault(kernel " has no " wanted)
    }
    if (matrix_count == 0) fault("found no matrix kernel")
    print "checked " count + 0 " kernels, of which " matrix_count + 0 " multiply matrices"
    exit failed
  }'
