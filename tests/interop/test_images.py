"""Our decoding and resizing of pictures against Pillow's, to the bit."""

import base64
import itertools
import json
import random
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import HONE
from PIL import Image, ImageOps, PngImagePlugin

TOOLS = Path(HONE).parent / "tests/formats"
FILTERS = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]


def noise(mode, size=(37, 22)):
    count = len(Image.new(mode, size).tobytes())
    return Image.frombytes(mode, size, random.Random(count).randbytes(count))


def ours(folder, jobs):
    """Takes (name, size, index of a filter), and gives the line that was printed for each."""
    lines = "".join(f"{name} {name}.out {size[0]} {size[1]} {kind}\n" for name, size, kind in jobs)
    return subprocess.check_output([TOOLS / "print_image"], input=lines, cwd=folder, text=True).splitlines()


def pillows(file):
    image = ImageOps.exif_transpose(Image.open(file))
    if image.mode == "I;16":  # which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def assert_decoded_alike(folder):
    names = sorted(file.name for file in folder.iterdir())
    for name, line in zip(names, ours(folder, [(name, (0, 0), 0) for name in names]), strict=True):
        expected = pillows(folder / name)
        assert line == f"{expected.width} {expected.height}", name
        np.testing.assert_array_equal(Image.open(folder / f"{name}.out"), expected, name)


def test_jpeg_is_decoded_as_by_pillow(tmp_path):
    for mode, subsampling, progressive in itertools.product(["RGB", "L", "CMYK"], [0, 1, 2], [False, True]):
        name = f"{mode}-{subsampling}-{progressive}.jpg"
        noise(mode).save(tmp_path / name, subsampling=subsampling, progressive=progressive)
    noise("RGB").save(tmp_path / "rgb.jpg", keep_rgb=True)
    noise("RGB").save(tmp_path / "restarts.jpg", restart_marker_blocks=2)
    noise("RGB").save(tmp_path / "profile.jpg", icc_profile=b"not a profile" * 9000)
    noise("RGB").save(tmp_path / "phone.mpo", save_all=True, append_images=[noise("RGB", (8, 8))])
    assert_decoded_alike(tmp_path)


def test_png_is_decoded_as_by_pillow(tmp_path):
    for mode in ["1", "L", "LA", "I;16", "RGB"]:
        noise(mode).save(tmp_path / f"{mode}.png")
    grey, alpha = np.indices((256, 256), np.uint8)
    Image.fromarray(np.dstack([grey, grey, 255 - grey, alpha])).save(tmp_path / "every-alpha.png")
    for bits in [1, 2, 4, 8]:
        palette = noise("RGB").quantize(2**bits)
        palette.save(tmp_path / f"P{bits}.png", bits=bits)
        palette.save(tmp_path / f"PA{bits}.png", bits=bits, transparency=bytes([0, 100]))
    for mode in ["L", "RGB"]:
        noise(mode).save(tmp_path / f"key-{mode}.png", transparency=noise(mode).getpixel((1, 1)))
    extras = PngImagePlugin.PngInfo()
    extras.add(b"gAMA", (100_000).to_bytes(4, "big"))
    extras.add_text("workflow", "x" * 9_000_000)
    noise("RGB").save(tmp_path / "extras.png", pnginfo=extras, icc_profile=b"not a profile")
    noise("RGB").save(tmp_path / "animated.png", save_all=True, append_images=[Image.new("RGB", (37, 22))])
    assert_decoded_alike(tmp_path)


def test_pictures_are_turned_upright_as_by_pillow(tmp_path):
    for orientation, order, ending in itertools.product(range(10), "<>", ["jpg", "png"]):
        exif = Image.Exif()
        exif.endian = order
        exif.update({0x10F: "A maker of cameras", 0x112: orientation})
        noise("RGB").save(tmp_path / f"{orientation}-{ord(order)}.{ending}", exif=exif)
    assert_decoded_alike(tmp_path)


def test_pictures_are_resized_as_by_pillow(tmp_path):
    draw = random.Random(0)
    changes = [[(draw.randint(1, 60), draw.randint(1, 60)) for _ in range(2)] for _ in range(100)]
    changes += [[(20, 30), size] for size in [(20, 30), (20, 9), (9, 30), (15, 20), (15, 19), (1, 1)]]
    changes += [[(4, 900), (7, 40)], [(900, 4), (40, 7)], [(640, 480), (560, 420)], [(333, 500), (512, 768)]]
    jobs = []
    for index, ((before, after), kind) in enumerate(itertools.product(changes, range(len(FILTERS)))):
        noise("RGB", before).save(tmp_path / f"{index}.png", compress_level=0)
        jobs.append((f"{index}.png", after, kind))
    ours(tmp_path, jobs)
    for name, size, kind in jobs:
        image = Image.open(tmp_path / name)
        expected = image.resize(size, FILTERS[kind])
        np.testing.assert_array_equal(Image.open(tmp_path / f"{name}.out"), expected, f"from {image.size}")


@pytest.mark.parametrize("kind", ["WebP", "GIF", "AVIF", "BMP", "TIFF"])
def test_other_formats_are_refused_by_what_they_are(tmp_path, kind):
    noise("RGB").save(tmp_path / "a.jpg", kind)
    [line] = ours(tmp_path, [("a.jpg", (0, 0), 0)])
    assert line.startswith("a.jpg: is a") and f" {kind} " in line


def test_pictures_in_parquet_come_as_base64(tmp_path):
    noise("RGB").save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()

    def row(form):
        cells = [{"bytes": form(png[cut:]), "path": None} for cut in range(3)]
        return {"image": cells[0], "images": [*cells, {"bytes": None, "path": "a.png"}], "bare": form(png)}

    pq.write_table(pa.Table.from_pylist([row(bytes)]), tmp_path / "a.parquet")
    printed = subprocess.check_output([TOOLS / "print_records", tmp_path / "a.parquet"])
    assert json.loads(printed) == [row(lambda data: {"base64": base64.b64encode(data).decode()})]


@pytest.mark.parametrize("dictionary", [False, True])
def test_a_parquet_data_set_gives_its_captioned_pictures(tmp_path, dictionary):
    (tmp_path / "data").mkdir()
    rows, expected = [], []
    for width, ending in enumerate(["jpg", "png", "jpg"], start=300):
        file = tmp_path / f"data/{width}.{ending}"
        noise("RGB", (width, 200)).save(file)
        held = {"bytes": file.read_bytes(), "path": None} if rows else {"bytes": None, "path": file.name}
        rows.append({"image": held, "caption": [f"é {width}", "another"], "unused": b"\xff"})
        expected.append(f"{width} 200 {zlib.crc32(file.read_bytes())} é {width}")
    for split, part in {"train": rows, "test": rows[1:]}.items():
        file = tmp_path / f"data/{split}-00000-of-00001.parquet"
        pq.write_table(pa.Table.from_pylist(part), file, row_group_size=2, use_dictionary=dictionary)
    command = [TOOLS.parent / "train/print_pictures", tmp_path, f"{tmp_path}:test"]
    assert subprocess.check_output(command, encoding="utf-8").splitlines() == expected + expected[1:]
