"""Parquet gives what the same table gives as text. The sanitizers' builds lack the module."""

import csv
import datetime
import decimal
import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import PROGRAM, assert_refused, predict, report, run, shared
from tables import QUICK, make_table, roles

pytestmark = pytest.mark.unsanitized


def as_text(cell):
    if isinstance(cell, dict):
        indices = cell["indices"] or range(len(cell["values"]))
        values = dict(zip(indices, cell["values"], strict=True))
        return str([float(values.get(i, 0)) for i in range(cell["size"] or len(values))])
    return "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)


def assert_reads_as_pyarrow_does(path):
    table = pq.read_table(path)
    with open("t.csv", "w", newline="") as file:
        rows = [map(as_text, row.values()) for row in table.to_pylist()]
        csv.writer(file).writerows([table.column_names, *rows])
    flags = "--format table --min-count 1"
    run(f"convert {path} ours.tsv {flags}")
    run(f"convert t.csv theirs.tsv {flags} --header --delimiter ,")
    assert Path("ours.tsv").read_text() == Path("theirs.tsv").read_text()
    assert report(f"inspect {path} {flags}")["rows"] == len(table)


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_a_file_and_its_parts_give_the_model_of_the_csv(compression):
    frame = make_table(5000)
    frame.to_csv("t.csv", index=False)
    frame.astype({"shop": "category", "age": "Int8"}).set_axis(frame.index * 2).to_parquet(
        "t.parquet", compression=compression, row_group_size=4500, index=True
    )
    Path("parts").mkdir()
    for number, rows in enumerate([slice(0), slice(9), slice(9, None)]):
        frame[rows].to_parquet(f"parts/part-{number}.parquet")
    for model, data in enumerate(["t.csv", "t.parquet", "parts"]):
        run(f"--data {data} --target click --model m{model} {QUICK}")
    assert Path("m0").read_bytes() == Path("m1").read_bytes() == Path("m2").read_bytes()
    streamed = predict("--memory-limit 3M", "t.parquet", "m0")
    np.testing.assert_allclose(streamed, predict(data="t.csv", model="m0"), atol=1e-6)


def test_every_type_is_spelt_as_its_value():
    moment = datetime.datetime(1969, 12, 31, 23, 59, 58, 500000)
    columns = {
        "-128": pa.scalar(-128, pa.int8()),
        "18446744073709551615": pa.scalar(2**64 - 1, pa.uint64()),
        "-0.375": pa.scalar(np.float16(-0.375)),
        "0.1": pa.scalar(0.1, pa.float32()),
        "-12.34": pa.scalar(decimal.Decimal("-12.34"), pa.decimal128(9, 2)),
        "1234567890123456789": pa.scalar(decimal.Decimal(1234567890123456789), pa.decimal256(50)),
        "True": pa.scalar(True),
        "1969-12-31": pa.scalar(moment.date()),
        "1969-12-31 23:59:58.500": pa.scalar(moment, pa.timestamp("ms")),
        "86398.5": pa.scalar(moment.time(), pa.time64("us")),
        "90": pa.scalar(datetime.timedelta(seconds=90), pa.duration("ms")),
        "0x00ff": pa.scalar(b"\0\xff", pa.binary(2)),
        "a long string in a view": pa.scalar("a long string in a view", pa.string_view()),
        "large": pa.scalar("large", pa.large_string()),
    }
    arrays = [pa.array([None, value], value.type) for value in columns.values()]
    names = [f"c{i}" for i in range(len(arrays))]
    pq.write_table(pa.table([[0, 1], [{"x": 1.5}, {"x": 2.5}], *arrays], ["y", "s", *names]), "t")
    run("--data t --target y --ignore 3-16 --model m --epochs 0")
    assert roles(report("inspect m")) == {"s.x": "numeric", "y": "target"}
    for name, text in zip(names, columns, strict=True):
        rows = csv.DictReader(io.StringIO(run(f"predict --model m --data t --id {name}").stdout))
        assert [row["id"] for row in rows] == ["", text]


def test_lists_and_sparks_vectors():
    vector = pa.struct(
        {
            "type": pa.int8(),
            "size": pa.int32(),
            "indices": pa.list_(pa.int32()),
            "values": pa.list_(pa.float64()),
        }
    )
    sparse = {"type": 0, "size": 5, "indices": [1, 4], "values": [0.5, -2]}
    table = {
        "features": pa.array([sparse, {"type": 1, "values": [1.5, 0, 3, 0, 0]}, None], vector),
        "ids": pa.array([[7, None, 8], [], [8]], pa.large_list(pa.int64())),
        "embedding": pa.array([[0.5, 1], [2, None], [0, 4]], pa.list_(pa.float32(), 2)),
    }
    pq.write_table(pa.table(table), "t.parquet")
    assert_reads_as_pyarrow_does("t.parquet")
    assert "0\t0=4\t-2\n" in Path("ours.tsv").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "alltypes_plain.snappy.parquet",
        "byte_stream_split.zstd.parquet",
        "clicks.parquet",
        "datapage_v2.snappy.parquet",
        "int64_decimal.parquet",
        "list_columns.parquet",
        "lz4_raw_compressed.parquet",
        "sessions.parquet",
        "spark_vectors",
    ],
)
def test_public_files(name):
    assert_reads_as_pyarrow_does(shared(f"tables/parquet/{name}"))


def test_logs_and_labels():
    log = pa.table({"user": [2, 1, 2], "items": [["b", "a"], ["a"], ["a"]]})
    pq.write_table(log, "log.parquet")
    pq.write_table(pa.table({"user": [2, 1], "label": [7, 5]}), "y.parquet")
    run("convert log.parquet x.npy --labels y.parquet --labels-output y.npy")
    np.testing.assert_array_equal(np.load("x.npy"), [[1, 0], [2, 1]])
    np.testing.assert_array_equal(np.load("y.npy"), [5, 7])


def test_what_cannot_be_read_is_named():
    pq.write_table(pa.table({"y": [0, 1], "x": [1.5, 2], "deep": [[[1]], [[2]]]}), "t.parquet")
    assert_refused("--data t.parquet --target y", "column deep", "--ignore deep")
    assert_refused("--data t.parquet --ignore deep", "--target")
    Path("cut.parquet").write_bytes(Path("t.parquet").read_bytes()[:-20])
    assert_refused("--data cut.parquet --target y", "cut.parquet", "copy it again")

    alone = shutil.copy(PROGRAM, ".")
    result = subprocess.run([alone, "inspect", "t.parquet"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install pyarrow" in result.stderr
