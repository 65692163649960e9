"""Our Parquet reader against pyarrow, on random schemas, values and settings of the writer."""

import datetime
import decimal
import json
import math
import random
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import HONE, ROOT

PRINT_RECORDS = Path(HONE).parent / "tests/formats/print_records"
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint32(), pa.uint64()]
MOMENTS = [pa.date32(), pa.timestamp("ms"), pa.timestamp("us")]
LEAVES = [*[pa.string()] * 6, pa.large_string(), *INTEGERS, *MOMENTS, pa.bool_(), pa.float32(), pa.float64()]
ENCODINGS = {
    "BYTE_ARRAY": ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BOOLEAN": ["RLE"],
    "INT96": [],
}


def ours(*files):
    output = subprocess.run([PRINT_RECORDS, *files], capture_output=True, check=True, timeout=600).stdout
    return [json.loads(line) for line in output.splitlines()]


def as_json(value):
    """What we make of a value that pyarrow gives."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value


def assert_same_rows(tables):
    """Takes a dict from files to what pyarrow holds them to be."""
    for (file, table), rows in zip(tables.items(), ours(*tables), strict=True):
        # As text, since Python holds 1, 1.0 and True to be equal.
        same = json.dumps(rows) == json.dumps(as_json(table.to_pylist(maps_as_pydicts="strict")))
        assert same, f"{file} gives {str(rows)[:300]}"


def random_field(generator, name, depth):
    kind = generator.choice(["leaf", "leaf", "list", "list", "struct", "map"]) if depth > 0 else "leaf"
    if kind == "list":
        type_ = generator.choice([pa.list_, pa.large_list])(random_field(generator, "item", depth - 1))
    elif kind == "struct":
        type_ = pa.struct(random_fields(generator, depth - 1))
    elif kind == "map":
        type_ = pa.map_(
            generator.choice([pa.string(), pa.int32()]), random_field(generator, "value", depth - 1)
        )
    elif generator.random() < 0.03:
        return pa.field(name, pa.null())
    else:
        type_ = generator.choice(LEAVES)
    return pa.field(name, type_, nullable=generator.random() < 0.7)


def random_fields(generator, depth):
    return [
        random_field(generator, name, depth) for name in ["a", 'b "é"', "array"][: generator.randint(1, 3)]
    ]


def random_leaf(generator, type_):
    if type_ in INTEGERS:
        signed = pa.types.is_signed_integer(type_)
        bits = generator.choice([1, 3, type_.bit_width])
        return generator.getrandbits(bits) - (2 ** (bits - 1) if signed else 0)
    if type_ == pa.date32():
        return generator.randint(-(10**5), 10**5)
    if type_ in MOMENTS:
        return generator.randint(-(10**6), 10**6) * 10**6 + generator.choice([0, 1, 999_999])
    if pa.types.is_floating(type_):
        return generator.choice([generator.gauss(0, 1), 2.0, -0.0, 1e22, math.nan, -math.inf])
    if type_ == pa.bool_():
        return generator.random() < 0.8
    start = generator.choice(["", "user", "assistant", "a shared start "])
    return start + "".join(generator.choices('ab"\\\n\r\0é中😀\u2028', k=generator.choice([0, 0, 2, 40])))


def random_value(generator, field, nulls):
    type_ = field.type
    if type_ == pa.null() or (field.nullable and generator.random() < nulls):
        return None
    if pa.types.is_struct(type_):
        return {child.name: random_value(generator, child, nulls) for child in type_}
    size = generator.choice([0, 1, 1, 2, 4])
    if pa.types.is_map(type_):
        keys = range(size) if type_.key_type == pa.int32() else "wxyz"[:size]
        return [(key, random_value(generator, type_.item_field, nulls)) for key in keys]
    if pa.types.is_nested(type_):
        return [random_value(generator, type_.value_field, nulls) for _ in range(size)]
    return random_leaf(generator, type_)


def write_random_file(seed, path):
    generator = random.Random(seed)
    schema = pa.schema(random_fields(generator, generator.randint(0, 4)))
    nulls = generator.choice([0, 0.1, 0.1, 0.5, 0.97])
    count = generator.choice([0, 1, 9, 40, 129, 600])
    rows = [{field.name: random_value(generator, field, nulls) for field in schema} for _ in range(count)]
    table = pa.Table.from_pylist(rows, schema)
    settings = {
        "compression": generator.choice(["none", "snappy", "zstd", "gzip"]),
        "data_page_version": generator.choice(["1.0", "2.0"]),
        "data_page_size": generator.choice([1, 200, 1 << 20]),
        "write_batch_size": generator.choice([3, 64, 1024]),
        "row_group_size": generator.choice([30, 250, None]),
        "dictionary_pagesize_limit": generator.choice([20, 1 << 20]),  # past it, later pages are plain
        "use_compliant_nested_type": generator.random() < 0.5,
        "use_deprecated_int96_timestamps": generator.random() < 0.2,
        "write_page_checksum": generator.random() < 0.5,
        "write_page_index": generator.random() < 0.5,
        "write_statistics": generator.random() < 0.5,
    }
    pq.write_table(table, path, **settings)
    if generator.random() < 0.6:
        columns = pq.ParquetFile(path).schema
        encodings = {c.path: generator.choice(["PLAIN", *ENCODINGS[c.physical_type] * 2]) for c in columns}
        pq.write_table(table, path, **settings, use_dictionary=False, column_encoding=encodings)
    return table


def test_random_files_give_the_rows_of_pyarrow(tmp_path):
    # Against the table that was written: pyarrow misreads a few of its own files whose pages are tiny.
    files = [tmp_path / f"{seed}.parquet" for seed in range(500)]
    assert_same_rows({file: write_random_file(seed, file) for seed, file in enumerate(files)})

    groups = (pq.read_metadata(file).to_dict()["row_groups"] for file in files)
    used = {
        name for group in groups for chunk in group[:1] for c in chunk["columns"] for name in c["encodings"]
    }
    assert used >= {"PLAIN", "RLE_DICTIONARY", *(name for names in ENCODINGS.values() for name in names)}


def test_the_fixtures_of_the_cpp_tests_give_the_rows_of_pyarrow():
    files = [file for file in (ROOT / "tests/formats/fixtures").glob("*.parquet") if file.stem != "brotli"]
    assert "legacy" in (file.stem for file in files)
    assert_same_rows({file: pq.ParquetFile(file).read() for file in files})


def test_text_that_is_marked_as_json_gives_its_value(tmp_path):
    texts = ['{"a": [1, null]}', '"b"', '1, "c": 2', "3\0"]
    pq.write_table(pa.table({"tools": pa.array(texts, pa.json_())}), tmp_path / "a.parquet")
    assert ours(tmp_path / "a.parquet") == [
        [{"tools": value} for value in [{"a": [1, None]}, "b", *texts[2:]]]
    ]


@pytest.mark.parametrize(
    ("column", "settings", "cause"),
    [
        (["a"], {"compression": "lz4"}, "is compressed with LZ4"),
        ([decimal.Decimal("1.5")], {}, "the type DECIMAL"),
        ([datetime.time(1)], {}, "the type TIME"),
        (pa.array([b"ab"], pa.binary(2)), {}, "the type FIXED_LEN_BYTE_ARRAY"),
        ([b"\x89abc"], {}, "row 1: the byte 0x89 is not UTF-8"),
        (["a" * 70_000_000], {"compression": "zstd"}, "more than 1,000 times its size"),
        (["a" * 1_000_000] * 70, {"compression": "zstd"}, "more than 1,000 times its size"),
        (["a" * 70_000_000], {"compression": "snappy"}, "the row is longer than 64"),
    ],
    ids=["codec", "decimal", "time", "fixed", "binary", "large page", "repeated value", "large row"],
)
def test_what_is_not_read_is_refused_by_name(tmp_path, column, settings, cause):
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", **settings)
    assert cause in ours(tmp_path / "a.parquet")[0]
