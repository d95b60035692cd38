"""A file that changes while it is read fails its table."""

import gzip
import json
import os
import threading

import pytest
import zstandard

from loader import CsvSource, DataError, JsonLinesSource, JsonSource
from loader.contracts import ReadLimits, watching


def content(name, letter):
    values = [f"{letter}{number * 7919:09}" for number in range(20_000)]
    if ".csv" in name:
        text = "\n".join(["v", *values])
    elif ".jsonl" in name:
        text = "\n".join(json.dumps({"v": value}) for value in values)
    else:
        text = json.dumps([{"v": value} for value in values])
    pack = gzip.compress if name.endswith(".gz") else zstandard.compress if name.endswith(".zstd") else bytes
    return pack(text.encode())


def source_of(path):
    path.write_bytes(content(path.name, "a"))
    os.utime(path, (0, 0))  # a file system's clock may not tick between two writes
    return (CsvSource if ".csv" in path.name else JsonLinesSource if ".jsonl" in path.name else JsonSource)(path)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(content(path.name, "b"))


def append(path):
    with path.open("ab") as file:
        file.write(b"\n")


@pytest.mark.parametrize("change", [overwrite, append, lambda path: os.truncate(path, 9000)])
@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "t.csv", "t.json.zstd", "t.csv.gz"])
def test_no_chunk_is_given_after_a_change(tmp_path, name, change):
    chunks = source_of(tmp_path / name).chunks(ReadLimits(4096))
    next(chunks)
    change(tmp_path / name)
    with pytest.raises(DataError, match="changed while it was being read"):
        next(chunks)


def test_a_change_between_two_reads_is_seen(tmp_path):
    source = source_of(tmp_path / "t.jsonl")
    with pytest.raises(DataError, match="changed"), watching(source):
        source.fingerprint()
        overwrite(source.path)
        assert list(source.chunks(ReadLimits()))


@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "t.csv", "t.json.zstd", "t.csv.gz"])
def test_a_watched_file_is_not_read_again_for_its_fingerprint(tmp_path, monkeypatch, name):
    source = source_of(tmp_path / name)
    expected = source.fingerprint()
    with watching(source), monkeypatch.context() as patch:
        assert list(source.chunks(ReadLimits(4096)))
        patch.delattr("loader.sources.file.digest_of")
        assert source.fingerprint() == expected
    overwrite(source.path)
    assert source.fingerprint() != expected


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_as_it_is_written(tmp_path):
    os.mkfifo(pipe := tmp_path / "t.jsonl.gz")
    source, text = JsonLinesSource(pipe), content(pipe.name, "a")
    threading.Thread(target=pipe.write_bytes, args=[text], daemon=True).start()
    with watching(source):
        os.utime(pipe, (0, 0))
        assert source.fingerprint()


def test_a_table_keeps_its_rows_when_its_file_changes(project):
    project.schema("CREATE TABLE T (v varchar(12))")
    (project.folder / "t.jsonl").write_text('{"v":"old"}')
    project.load()
    source_of(project.folder / "t.jsonl")
    (project.folder / "rules.py").write_text(
        "def overwrite(row):\n"
        "    if row['v'] == 'a000000000':\n"
        "        with open('t.jsonl', 'r+b') as file:\n"
        "            new = file.read().replace(b'a', b'b')\n"
        "            file.seek(0)\n"
        "            file.write(new)\n"
    )
    project.config('chunk_size = "16K"\ntables.T.transforms = [{ type = "map", function = "rules:overwrite" }]')
    assert "changed while it was being read" in project.load("--workers", 1, code=1)["T"]["error"]
    assert project.db.rows("T") == [("old",)]
