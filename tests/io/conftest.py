import pytest

from attncast import read


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, file_encoding="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(file_encoding))
        return read(tmp_path / "data.csv", **options)

    return write_and_read
