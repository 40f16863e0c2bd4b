import os
import struct
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from acc_guard import Text
from tests.checks.delivery.samples import IMAGES, PDF, archive, docx, paragraph, png, report

WHOLE = IMAGES | {
    "a.pdf": PDF,
    "a.zip": archive({"a.txt": "content"}),
    "a.docx": docx(paragraph("Fine.")),
    "a.json": b'{"rows": [1, true, "two"]}',
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_file_cut_anywhere_fails(desk, name):
    data = WHOLE[name].rstrip(b"\n")
    assert desk.of(data, name) == desk.codes(data) == []
    assert desk.of(data[:-1], name) == desk.codes(data[:-1]) == ["cut_short"]
    for length in range(1, len(data), 7):
        assert desk.of(data[:length], name) in (["cut_short"], ["malformed"]), length


@pytest.mark.parametrize("name", [*IMAGES, "a.pdf", "a.zip"])
def test_trailing_bytes_do_no_harm(desk, name):
    assert desk.of(WHOLE[name] + b"\0signed by the gateway" * 500, name) == []


def test_an_inner_end_mark_is_not_the_end(desk):
    jpeg = IMAGES["a.jpg"]
    with_thumbnail = jpeg[:2] + b"\xff\xe2" + struct.pack(">H", len(jpeg) + 2) + jpeg + jpeg[2:]
    assert desk.of(with_thumbnail, "a.jpg") == []
    assert desk.of(with_thumbnail[:-2], "a.jpg") == ["cut_short"]
    assert desk.of(PDF + b"2 0 obj\n<< /Len", "a.pdf") == ["cut_short"]
    assert desk.of(archive({"inner.zip": WHOLE["a.zip"]}, zipfile.ZIP_STORED)[:-30], "a.zip") == ["cut_short"]


@pytest.mark.parametrize("name", IMAGES)
def test_width(desk, name):
    assert desk.of(IMAGES[name], name, min_width=40) == []
    [finding] = desk.check(name, min_width=41).findings
    assert finding.code == "image_too_narrow"
    assert "device_scale_factor=3" in finding.remedy


def test_a_turned_photo_is_as_wide_as_it_is_shown(desk):
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    jpeg = IMAGES["a.jpg"]
    turned = jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]
    assert "is 8 px wide" in str(desk.check(turned, min_width=40))


def test_linked_local_images(desk, service):
    Path("out").mkdir()
    desk.write("out/wide chart.png", png(3600), days=30)
    desk.write("out/1x.png", png(1200))
    desk.write("out/logo.svg", "<svg/>")
    good = f"![](wide%20chart.png) ![](logo.svg) ![]({service.url}/a.png) `![](1x.png)`"
    assert desk.of(report(body=good), "out/a.md", preset="daily-report") == []
    for link in ("![](1x.png?v=2)", '<img src="1x.png">', f"![]({Path('out/1x.png').absolute().as_uri()})"):
        assert desk.of(report(body=link), "out/a.md", preset="daily-report") == ["image_too_narrow"]
    assert desk.of(report(body="![](gone.png)"), "out/a.md", preset="daily-report") == ["file_missing"]
    assert not service.hits


def test_the_name_must_not_promise_another_format(desk):
    assert desk.of("<html>502 Bad Gateway</html>", "a.pdf") == ["malformed"]
    assert desk.of(archive({"a.txt": "x"}), "a.docx") == ["malformed"]
    assert desk.of(IMAGES["a.jpg"], "a.png") == []


@pytest.mark.parametrize("content", [b"", b" \r\n", b"\xef\xbb\xbf", "\n".encode("utf-16")])
def test_empty(desk, content):
    assert desk.of(content) == desk.codes(content) == ["empty"]


def test_a_stray_nul_is_still_text(desk):
    assert desk.of(report(body="Fine.") + "\0 {{ total }}") == ["placeholder"]
    assert desk.of(bytes(range(1, 256))) == ["malformed"]


def test_a_trailing_comma_is_not_a_cut(desk):
    assert desk.of('{"a": 1,}\n', "a.json") == ["malformed"]


def test_min_bytes(desk):
    assert (desk.of("12345", min_bytes=5), desk.of("1234", min_bytes=5)) == ([], ["too_small"])


@pytest.mark.parametrize("path", ["gone.md", "nul\0.md", "x" * 5000, "# Report\n\nAll is well."])
def test_a_str_is_always_a_path(desk, path):
    [finding] = desk.check(path).findings
    assert finding.code == "file_missing"
    assert "Text(" in finding.remedy


@pytest.mark.parametrize("artifact", [None, 3, {"a": 1}, [], [["a.md"]], iter(["a.md"]), Text(None)])
def test_what_is_no_artifact_fails(desk, artifact):
    assert desk.codes(artifact) == ["no_artifact"]


def test_a_list_is_checked_item_by_item(desk):
    findings = desk.check([desk.write("a.md", "Fine."), Path("gone.md"), b"", Text("")]).findings
    assert [finding.message.partition(":")[0] for finding in findings] == ["gone.md", "Item 3", "Item 4"]


def test_the_working_directory_comes_before_the_workspace(desk, box):
    desk.write(box.store.parent / "a.md", "Fine.")
    assert desk.codes("a.md") == []
    assert desk.of("", "a.md") == ["empty"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX")
def test_only_a_regular_file_is_opened(desk):
    os.mkfifo("pipe.png")
    Path("loop").symlink_to("loop")
    assert desk.codes(["pipe.png", os.devnull, "."]) == ["not_a_file"] * 3
    assert desk.of("![](pipe.png)", min_width=1) == ["not_a_file"]
    assert desk.codes("loop") == ["file_unreadable"]


def sparse(name, size):
    with Path(name).open("wb") as file:
        file.write(b"# Report\n" * 1000)
        file.truncate(size)
    return name


def bomb(name, member, megabytes):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed, packed.open(member, "w") as part:
        for _ in range(megabytes):
            part.write(bytes(1_000_000))
    return name


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: sparse("a.md", 5 * 2**30), "too_large"),
        (lambda: sparse("a.md", 2**28), "too_large"),
        (lambda: bomb("a.zip", "zeros", 110), "unsafe_content"),
        (lambda: bomb("a.docx", "word/document.xml", 30), "too_large"),
    ],
)
def test_huge_content_is_not_read(desk, make, code):
    path = make()
    desk.check(b"", fresh=False)  # Loads what every check needs.
    tracemalloc.start()
    try:
        assert desk.codes(path, fresh=False) == [code]
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_deep_nesting(desk):
    assert desk.of("[" * 100_000, "a.json") == desk.of("[" * 300 + "]" * 300, "a.json") == ["too_deep"]
    assert desk.of(docx("<w:p>" * 10_000), "a.docx") == ["too_deep"]
    assert desk.of("<div>" * 10_000 + "<![x[ ]]>{{ total }}</body>", "a.html") == ["placeholder"]
    assert desk.of(">" * 10_000 + " {{ total }}") == ["too_deep"]
    assert desk.of("{}", "a.json", schema={"$ref": "#"}) == ["too_deep"]


def test_floods_of_markup(desk):
    empty_cells = "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250
    assert desk.of("[" * 100_000) == desk.of(empty_cells) == ["too_large"]
    assert desk.of("<p>" * 400_000, "a.html") == desk.of("<a" + " a" * 100_000, "a.html") == ["too_large"]


def test_text_may_begin_like_json(desk):
    assert desk.codes(Text('{"ok": true} is what the service said.')) == []
    assert desk.of('{"ok": true} is what the service said.', "a.json") == ["malformed"]


def test_xml_entities_are_refused(desk, service):
    prolog = f'<!DOCTYPE d [<!ENTITY a SYSTEM "{service.url}/a">]>'
    assert desk.of(docx(paragraph("&a;"), prolog), "a.docx") == ["unsafe_content"]
    assert not service.hits
