"""Writes a tiny picture of each kind, with EXIF data."""

import sys
from pathlib import Path

from PIL import Image


def main() -> None:
    folder = Path(sys.argv[1])
    ramp = Image.radial_gradient("L").resize((19, 10))
    exif = Image.Exif()
    for index, mode in enumerate(["L", "RGB", "CMYK"]):
        exif[0x112] = 2 + index
        picture = ramp.convert(mode)
        picture.save(folder / f"{mode}.jpg", exif=exif, optimize=True, restart_marker_blocks=index)
        picture.save(folder / f"{mode}-progressive.jpg", progressive=True)
    for index, mode in enumerate(["1", "L", "LA", "I;16", "RGB", "RGBA"]):
        exif[0x112] = 3 + index
        ramp.convert(mode).save(folder / f"{mode}.png", exif=exif, compress_level=index)
    ramp.quantize(4).save(folder / "palette.png", bits=2, transparency=bytes([0, 100]))


if __name__ == "__main__":
    main()
