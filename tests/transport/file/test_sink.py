import os
import select

from hullwatch.transport.file.sink import FileSink

DOCUMENTS = [b"%d " % number + b"x" * (10_000 if number % 100 == 99 else 700) for number in range(500)]


def test_nothing_counts_as_delivered_until_a_slow_reader_has_room_for_it():
    reader, writer = os.pipe()
    sink, received = FileSink(writer), b""
    sink.publish((), DOCUMENTS)
    assert not sink.delivered(0.01)
    assert 0 < sink.backlog() < len(DOCUMENTS)
    while not sink.delivered(0) or select.select([reader], (), (), 0)[0]:
        received += os.read(reader, 5000)
    assert received.split(b"\n") == [*DOCUMENTS, b""]


def test_a_short_write_is_completed(tmp_path, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:999]))
    with (tmp_path / "out").open("wb") as file:
        FileSink(file.fileno()).publish((), DOCUMENTS)
    assert (tmp_path / "out").read_bytes().split(b"\n") == [*DOCUMENTS, b""]


def test_a_line_that_a_crash_cut_short_does_not_spoil_the_next(tmp_path):
    (path := tmp_path / "out").write_bytes(b"whole\nha")
    for _ in range(2):
        with path.open("ab") as file:
            FileSink(file.fileno()).publish((), [b"half"])
    assert path.read_bytes() == b"whole\nha\nhalf\nhalf\n"
