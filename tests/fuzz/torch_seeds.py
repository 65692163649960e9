"""Writes a small state_dict in both formats and two protocols, with shared and strided tensors."""

import itertools
import sys
from pathlib import Path

import torch


def main() -> None:
    tensors = torch.nn.Linear(2, 3).state_dict(keep_vars=True)
    matrix = torch.arange(12).view(3, 4).bfloat16()
    tensors.update(turned=matrix.T, window=matrix[1:, 1:3], mask=torch.ones(1, dtype=torch.bool).expand(2, 2))
    for is_zip, protocol in itertools.product([False, True], [2, 4]):
        file = Path(sys.argv[1], f"{'zip' if is_zip else 'legacy'}-{protocol}")
        torch.save(tensors, file, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)


if __name__ == "__main__":
    main()
