"""Bytes that can be read again."""

from app.tables.source import FileSource


def test_a_read_may_be_longer_than_one_system_call_gives(tmp_path, monkeypatch):
    monkeypatch.setattr("app.tables.source._READ_BYTES", 7)
    (path := tmp_path / "file").write_bytes(content := bytes(range(100)))
    with path.open("rb") as file:
        source = FileSource(file)
        assert (source.read(3, 50), source.read(90, 50), source.read(200, 5)) == (content[3:53], content[90:], b"")
