import io

import pytest

from graphwright.cli.terminal import say, show, table


def written(stream, encoding, write, monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), encoding, newline="\n", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(stream, redirected)
        write()
    return redirected.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize(("stream", "write"), [("sys.stdout", show), ("sys.stderr", say)])
@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("utf-8", "gcn → gat: café, 猫\n"),
        ("cp1252", "gcn -> gat: café, \\u732b\n"),
        ("ascii", "gcn -> gat: caf\\xe9, \\u732b\n"),
    ],
)
def test_any_text_can_be_written_in_any_encoding(stream, write, encoding, expected, monkeypatch):
    assert written(stream, encoding, lambda: write("gcn → gat: café, 猫"), monkeypatch) == expected


def test_a_table_stays_aligned_in_a_code_page(monkeypatch):
    rows = [["class", "→ 猫"], ["猫", "1"]]
    text = written("sys.stdout", "cp1252", lambda: show("\n".join(table(rows))), monkeypatch)
    assert text == "  class   -> \\u732b\n  \\u732b          1\n"
