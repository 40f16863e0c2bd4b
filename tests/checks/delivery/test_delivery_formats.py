"""The same faults must be found in each format, and a sound file of each must pass."""

import bz2
import csv
import gzip
import io
import json
import lzma
import struct
import sys
import tarfile
import zipfile
import zlib
from email.message import EmailMessage
from pathlib import Path

import docx
import openpyxl
import pptx
import pypdf
import pytest
from openpyxl.comments import Comment
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf.annotations import Text as Note
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from tests.checks.delivery.samples import PDF, SCAN, SECTIONS, TOKEN, archive, pdf, png, report
from tests.checks.delivery.writers import WHOLE, WRITERS, as_html, as_pdf, saved, slides, word, workbook

DAILY = {"preset": "daily-report", "method": "link"}
UNREAD = {"allow_secrets": True, "allow_placeholders": True}
WITH_SECTIONS = [name for name in WRITERS if name not in ("a.csv", "a.jsonl")]
LIBREOFFICE = sorted((Path(__file__).parent / "libreoffice").glob("report.*"))


@pytest.mark.parametrize("name", WRITERS)
def test_placeholders_and_secrets(desk, name):
    write = WRITERS[name]
    assert desk.check(desk.write(name, write()), **DAILY).ok
    assert desk.of(write(sections=WHOLE | {"Costs": "Up by {{ costs }}."}), name) == ["placeholder"]
    assert desk.of(write(sections=WHOLE | {"Costs": f"Use {TOKEN}"}), name) == ["secret"]


@pytest.mark.parametrize("name", [*WITH_SECTIONS, "a.csv"])
def test_the_title_dates_a_file_and_its_body_does_not(desk, name):
    assert desk.of(WRITERS[name](title="Daily report 2031-03-13"), name) == ["stale_date"]
    assert desk.of(WRITERS[name](title="Daily report", sections={"Sales": "We opened on 2020-01-05."}), name) == []


@pytest.mark.parametrize("name", WITH_SECTIONS)
def test_sections(desk, name):
    write = WRITERS[name]
    assert desk.of(write(), name, sections=SECTIONS, min_sections=5) == []
    assert desk.of(write(), name, sections=["Outlook"]) == ["section_missing"]
    assert desk.of(write(sections=WHOLE | {"Costs": ""}), name, sections=SECTIONS) == ["section_empty"]
    assert desk.of(write(), name, min_sections=7) == ["not_a_document" if name == "a.xlsx" else "too_few_sections"]


@pytest.mark.parametrize("path", LIBREOFFICE, ids=lambda path: path.name)
def test_what_libreoffice_writes(desk, path):
    assert desk.of(path.read_bytes(), path.name, sections=SECTIONS, **DAILY) == []
    desk.clock.advance(24 * 3600)
    assert desk.of(path.read_bytes(), path.name) == ["stale_date"]


def test_a_workbook_beside_a_report_needs_no_sections(desk):
    files = [desk.write("a.md", report()), desk.write("a.xlsx", saved(workbook(sections={"Rows": "Tea"})))]
    assert desk.check(files, sections=SECTIONS).ok


@pytest.mark.parametrize("heading", ["Title", "Heading1", "Heading3", "Heading4"])
def test_a_pdfs_headings_are_larger_or_bold(desk, heading):
    sections = dict.fromkeys(SECTIONS, "Sales rose in each of the regions, and costs fell " * 8)
    assert desk.of(as_pdf(sections=sections, heading=heading), "a.pdf", sections=SECTIONS, min_sections=5) == []
    assert desk.of(as_pdf(sections=sections, heading=heading), "a.pdf", min_sections=6) == ["too_few_sections"]


def test_what_wraps_in_a_pdf(desk):
    title = "The daily report of the sales teams in all of the northern regions for 2031-03-13"
    assert desk.of(as_pdf(title=title), "a.pdf") == ["stale_date"]
    assert desk.of(as_pdf(sections={"Sales": "Up by {{<br/>total }}."}), "a.pdf") == ["placeholder"]
    assert desk.of(as_pdf(sections={"Sales": 'Write <font name="Courier">{{ total }}</font>.'}), "a.pdf") == []


def charts(title, size=24):
    page = Canvas(data := io.BytesIO())
    page.drawString(20, 20, "Page 1")
    page.setFontSize(size)
    page.drawString(50, 800, title)
    page.setFontSize(16)
    for index, name in enumerate(SECTIONS):
        page.drawString(50, 700 - 100 * index, name)
        page.drawImage(ImageReader(io.BytesIO(png(4))), 50, 630 - 100 * index, 60, 60)
    page.save()
    return data.getvalue()


def test_pictures_fill_the_sections_of_a_pdf(desk):
    assert desk.of(charts("Daily report 2031-03-14"), "a.pdf", sections=SECTIONS) == []


@pytest.mark.parametrize("size", [16, 24])
def test_a_footer_does_not_hide_a_pdfs_title(desk, size):
    assert desk.of(charts("Daily report 2031-03-13", size), "a.pdf") == ["stale_date"]


@pytest.mark.parametrize(("day", "codes"), [(13, ["stale_date"]), (14, [])])
def test_any_line_of_its_cover_dates_a_deck(desk, day, codes):
    deck = slides(title="Daily report")
    deck.slides[0].placeholders[1].text = f"Operations\n{day} March 2031"
    assert desk.of(saved(deck), "a.pptx") == codes


def edited_pdf(edit):
    writer, data = pypdf.PdfWriter(clone_from=io.BytesIO(as_pdf())), io.BytesIO()
    edit(writer)
    writer.write(data)
    return data.getvalue()


def edited(document, edit):
    edit(document)
    return saved(document)


def set_notes(deck, text):
    deck.slides[1].notes_slide.notes_text_frame.text = text


def add_chart(deck, text):
    data = CategoryChartData()
    data.categories = [text]
    data.add_series("Sales", [1])
    deck.slides[1].shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 100, 100, data)


def add_hidden_sheet(book, text):
    book.create_sheet("Old").append([text])
    book["Old"].sheet_state = "hidden"


def add_word_comment(document, text):
    document.add_comment(document.paragraphs[1].runs, text)


def open_document(body, styles=""):
    content = f'<content xmlns:o="urn:o"><styles>{styles}</styles><body>{body}</body></content>'
    return archive({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def test_bold_and_code_in_open_document(desk):
    styles = '<style o:name="T1"><text-properties o:font-weight="bold"/></style>'
    styles += '<style o:name="T2"><text-properties o:font-name="Courier New"/></style>'
    body = '<p><span o:style-name="T1">Sales</span></p><p>Write <span o:style-name="T2">{{ total }}</span>.</p>'
    assert desk.of(open_document(body, styles), "a.odt", sections=["Sales"]) == []
    assert desk.of(open_document(body), "a.odt") == ["placeholder"]
    assert desk.of(open_document(f'<p><a o:href="https://example.com/?t={TOKEN}">Sales</a></p>'), "a.odt") == ["secret"]


HIDING_PLACES = {
    "comment.ods": lambda text: open_document(
        "<spreadsheet><table><table-row><cell><annotation><creator>Ops</creator>"
        f"<p>{text}</p></annotation><p>Tea</p></cell></table-row></table></spreadsheet>"
    ),
    "comment.docx": lambda text: edited(word(), lambda document: add_word_comment(document, text)),
    "footer.docx": lambda text: edited(word(), lambda document: document.sections[0].footer.add_paragraph(text)),
    "table.docx": lambda text: edited(word(), lambda document: document.add_table(1, 1).cell(0, 0).add_paragraph(text)),
    "notes.pptx": lambda text: edited(slides(), lambda deck: set_notes(deck, text)),
    "chart.pptx": lambda text: edited(slides(), lambda deck: add_chart(deck, text)),
    "comment.xlsx": lambda text: edited(workbook(), lambda b: setattr(b.active["A1"], "comment", Comment(text, "Ops"))),
    "hidden.xlsx": lambda text: edited(workbook(), lambda book: add_hidden_sheet(book, text)),
    "comment.pdf": lambda text: edited_pdf(lambda writer: writer.add_annotation(0, Note(rect=(0, 0, 9, 9), text=text))),
    "attachment.pdf": lambda text: edited_pdf(lambda writer: writer.add_attachment("a.txt", text.encode())),
    "nested.zip": lambda text: archive({"inner.zip": archive({"a.docx": saved(word(sections={"Sales": text}))})}),
    "a.tar.gz": lambda text: gzip.compress(tar({"a.txt": text.encode()})),
    "header.xlsx": lambda text: edited(workbook(), lambda book: setattr(book.active.oddHeader.center, "text", text)),
    "escaped.jsonl": lambda text: json.dumps({"log": f"Started.\n{text}"}),
    "marked.html": lambda text: as_html(sections={"Sales": f'{text[:2]}<span class="s">{text[2:]}</span>'}),
    "a.tar.xz": lambda text: lzma.compress(tar({"a.txt": text.encode()})),
    "a.txt.bz2": lambda text: bz2.compress(text.encode()),
    "a.txt.gz": lambda text: gzip.compress(text.encode()),
}


def tar(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as packed:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            packed.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize("name", HIDING_PLACES)
def test_text_outside_the_body(desk, name):
    write = HIDING_PLACES[name]
    assert desk.of(write("Checked on 2020-01-05."), name) == []
    assert set(desk.of(write(TOKEN), name)) == {"secret"}
    assert set(desk.of(write("[Insert total here]"), name)) == {"placeholder"}


def mail(body, attachment=None):
    (message := EmailMessage()).set_content(body, cte="base64")
    if attachment:
        message.add_attachment(attachment, "application", "octet-stream", filename="a.docx")
    return bytes(message)


@pytest.mark.parametrize(("kind", "body"), [("plain", "Dear {},"), ("html", "<p>Dear {},</p><code>{{{{a}}}}</code>")])
def test_a_placeholder_in_a_mail(desk, kind, body):
    def codes(subject, name):
        (message := EmailMessage()).set_content(body.format(name), subtype=kind, cte="base64")
        message["Subject"] = f"Grüße, {subject}"
        return desk.of(bytes(message), "a.eml")

    assert codes("Ann", "Ann") == []
    assert codes("Ann", "{{name}}") == codes("{{name}}", "Ann") == ["placeholder"]


def add_picture(document, description):
    picture = document.add_paragraph().add_run().add_picture(io.BytesIO(png(4)))
    picture.__dict__["_inline"].docPr.set("descr", description)


def with_part(data, name, text):
    with zipfile.ZipFile(io.BytesIO(data)) as packed:
        return archive({each: packed.read(each) for each in packed.namelist()} | {name: text})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.zip", lambda text: archive({f"logs/{text}.txt": "Fine."})),
        ("a.eml", mail),
        ("a.eml", lambda text: mail("See the report.", saved(word(sections={"Sales": text})))),
        ("a.odt", lambda text: with_part(open_document("<p>A</p>"), "Object 1", saved(word(sections={"Sales": text})))),
        ("a.mp3", lambda text: f"The key is {text}"),
        ("a.zip", lambda text: archive({"a.mp3": "Fine. " * 200_000 + text})),
        ("a.docx", lambda text: with_part(saved(word()), "word/embeddings/a.pdf", as_pdf(sections={"Sales": text}))),
        ("a.docx", lambda text: with_part(saved(word()), "word/glossary/document.xml", f"<a><t>{text}</t></a>")),
        ("a.docx", lambda text: edited(word(), lambda document: add_picture(document, text))),
        ("a.xlsx", lambda text: with_part(saved(workbook()), "xl/externalLinks/a.xml", f"<a><v>{text}</v></a>")),
        ("a.docx", lambda text: with_part(saved(word()), "customXml/item9.xml", f"<a>{text}</a>")),
        (
            "a.xlsx",
            lambda text: with_part(saved(workbook()), "xl/pivotCache/pivotCacheDefinition1.xml", f'<s v="{text}"/>'),
        ),
        ("a.pptx", lambda text: edited(slides(), lambda deck: setattr(deck.slide_master.shapes[0], "text", text))),
    ],
)
def test_a_secret_where_no_placeholder_is_sought(desk, name, write):
    assert desk.of(write("Checked"), name) == []
    assert desk.of(write(TOKEN), name) == ["secret"]
    assert TOKEN not in str(desk.check(name))


def test_a_secret_is_named_by_its_place(desk):
    files = [desk.write(name, HIDING_PLACES[name](TOKEN)) for name in ("notes.pptx", "hidden.xlsx", "nested.zip")]
    said = str(desk.check(files))
    assert [place in said for place in ("slide 2", "Old, row 1", "inner.zip, file a.docx", TOKEN)] == [1, 1, 1, 0]


@pytest.mark.parametrize("mark", ",;\t")
def test_a_password_in_a_row_or_a_column(desk, mark):
    def codes(text):
        return desk.of(text.replace(",", mark), "a.csv")

    assert codes("user,password\nana,Tr0ub4dor9x\n") == codes("host,db\npassword,Tr0ub4dor9x\n") == ["secret"]
    assert codes("user,password,tokens\nana,********,120345\nbo,changed,4\n") == []


BLANK = {
    "a.docx": lambda: saved(docx.Document()),
    "a.pptx": lambda: edited(pptx.Presentation(), lambda deck: deck.slides.add_slide(deck.slide_layouts[1])),
    "a.xlsx": lambda: saved(openpyxl.Workbook()),
    "a.pdf": lambda: pdf(b""),
    "a.html": lambda: "<html><head><title>Report</title></head><body><p>&nbsp;</p></body></html>",
    "a.csv": lambda: ",,\n,,\n",
    "a.zip": lambda: archive({"a.txt": ""}),
    "b.zip": lambda: archive({"a.docx": saved(docx.Document()), "a.txt": "Fine."}),
}


@pytest.mark.parametrize("name", BLANK)
def test_a_blank_file_fails_under_any_policy(desk, name):
    assert desk.of(BLANK[name](), name) == desk.of(BLANK[name](), name, fresh=False, **UNREAD) == ["empty"]


def test_a_page_that_is_cut_anywhere_fails(desk):
    page = as_html()
    for length in range(1, page.index(b"</body>") + 6):
        assert desk.of(page[:length], "a.html") in (["cut_short"], ["empty"]), length


@pytest.mark.parametrize(
    ("name", "content", "codes"),
    [
        ("a.html", "<!doctype html><html lang=en><title>Sales</title><p>3 < 4<p>Fine.", []),
        ("a.html", "<body><div id=chart></div><script>draw()</script></body>", []),
        ("a.html", "<h1>Sales</h1><table><tr><td>North", ["cut_short"]),
        ("a.csv", 'a,b\n1,"two\nlines"\n2,5" nails', []),
        ("a.csv", "a,b,c\n", []),
        ("a.csv", "a,b,c\n1,2,3\nSource: the shop\n", []),
        ("a.csv", "a,b,c\n1,2,3\nTotal,5", []),
        ("a.csv", "a,b,c\n1,2,3\nSource: the shop", []),
        ("a.csv", "<!DOCTYPE html><html><body>Please sign in.</body></html>", ["malformed"]),
        ("a.mp4", "<html><body>502 Bad Gateway</body></html>", ["malformed"]),
        ("a.svg", "<svg><rect/><text>Sal", ["cut_short"]),
        ("a.svg", "<svg><text>Up {{ <tspan>total</tspan> }}</text></svg>", ["placeholder"]),
        ("a.svg", "<svg><text/><text><![CDATA[{total}]]></text></svg>", ["placeholder"]),
        ("a.svg", "<svg><foreignObject><div><p>[Your name]</p></div></foreignObject></svg>", ["placeholder"]),
        ("a.svg", "<svg><style>a{fill:red}</style><!--<text>{old}</text>--><text>2020-01-05</text></svg>", []),
        ("a.svg", '<svg><text font-family="monospace">{{ total }}</text></svg>', []),
        ("a.html", "<p>Sales</p><svg><text>{{ total }}</text></svg>", ["placeholder"]),
        ("a.html", "<svg><text>2020-01-05</text></svg><script>`<svg><text>${label}</text></svg>`</script>", []),
        ("a.md", "Prices are in {EUR} or {USD}, under {GDPR}.", []),
        ("a.md", "Dear {NAME},", ["placeholder"]),
        ("a.md", "It ships on {SHIP_DAY}.", ["placeholder"]),
        ("a.wav", b"RIFF\0\0\0\0WAVE" + b"\x80" * 5000, []),
        ("a.xlsx", saved(word()), ["malformed"]),
        ("a.xz", lzma.compress(b"Fine.")[:20] + bytes(40), ["cut_short"]),
        ("a.csv", 'a;b\n1;"the supplier is', ["cut_short"]),
        ("a.csv", "a,b,c\n1,2,3\n4,5", ["cut_short"]),
        ("a.csv", "Date,2031-03-13\n\nArea,Sales,Costs\nNorth,1,2\n", ["stale_date"]),
        ("a.csv", "sep=;\nDaily report 2031-03-13\nArea;Sales\n", ["stale_date"]),
        ("a.csv", "a,b\n1,{{\xa0total\xa0}}\n", ["placeholder"]),
        ("a.jsonl", '[\n{"a": 1}\n]', ["malformed"]),
        ("a.csv", "Date,Sales\n2031-03-01,4\n", []),
        ("a.jsonl", '{"date": "2031-03-01"}\n\n[1]', []),
        ("a.jsonl", '{"a": 1}\n{"a": "tw', ["cut_short"]),
        ("a.jsonl", '{"a": 1}\nTraceback (most recent call last):\n', ["malformed"]),
        ("a.tar", tar({"a.txt": b"Fine.", "b.txt": b"Fine."})[:1024], ["cut_short"]),
        ("a.gz", gzip.compress(b"Fine.")[:-3], ["cut_short"]),
        ("a.zip", archive({"a.pdf": PDF[:-9]}), ["cut_short"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whole_or_cut(desk, name, content, codes):
    assert desk.of(content, name) == codes


def locked_zip():
    data = bytearray(archive({"a.txt": "Fine."}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


XLSB = {"[Content_Types].xml": "<Types/>", "xl/workbook.bin": b"\x83\x01\x00"}
UNREADABLE = {
    "scan.pdf": (lambda: SCAN, "scan"),
    "locked.pdf": (lambda: as_pdf(encrypt="open sesame"), "password"),
    "locked.zip": (locked_zip, "password"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "password"),
    "object.docx": (lambda: with_part(saved(word()), "word/embeddings/a.bin", b"\xd0\xcf\x11\xe0"), "2003"),
    "xls-chart.pptx": (lambda: with_part(saved(slides()), "ppt/embeddings/a.xls", b"\xd0\xcf\x11\xe0"), "2003"),
    "xlsb-chart.pptx": (lambda: with_part(saved(slides()), "ppt/embeddings/a.xlsb", archive(XLSB)), "xlsb"),
    "object.odt": (lambda: with_part(open_document("<p>Fine.</p>"), "Object 1", b"\xd0\xcf\x11\xe0"), "2003"),
    "inline.odt": (lambda: open_document("<p>A<object-ole><binary-data>0M8R</binary-data></object-ole></p>"), "OLE"),
    "scan.zip": (lambda: archive({"a.pdf": SCAN}), "scan"),
    "bzip2.zip": (lambda: archive({"a.txt": "Fine."}, zipfile.ZIP_BZIP2), "deflate"),
    "a.rtf": (lambda: rb"{\rtf1 Fine.}", "RTF"),
    "a.7z": (lambda: b"7z\xbc\xaf\x27\x1c" + bytes(40), "another kind"),
}


def test_a_long_cell_is_read_to_its_end(desk):
    cell, limit = "All is well. " * 20_000, csv.field_size_limit()
    assert desk.of(f'a,b\n1,"{cell}"\n', "a.csv") == []
    assert desk.of(f'a,b\n1,"{cell}{TOKEN}"\n', "a.csv") == ["secret"]
    assert csv.field_size_limit() == limit < len(cell)


@pytest.mark.parametrize(("name", "folder"), [("a.docx", "word"), ("a.pptx", "ppt"), ("a.xlsx", "xl")])
def test_the_ordinary_binary_parts_of_an_office_file_pass(desk, name, folder):
    data, noise = WRITERS[name](), bytes(range(256)) * 20
    for part, content in {
        f"{folder}/embeddings/Microsoft_Excel_Sheet1.xlsx": saved(workbook(title="Sales 2020-01-05")),
        f"{folder}/embeddings/Microsoft_Excel_Sheet2.xlsx": saved(openpyxl.Workbook()),
        f"{folder}/printerSettings/printerSettings9.bin": "Printer".encode("utf-16-le") + noise,
        f"{folder}/fonts/font1.odttf": b"<" + noise,
        f"{folder}/fonts/font2.fntdata": noise,
        f"{folder}/media/image9.emf": b"\1" + bytes(39) + b" EMF" + noise,
        "docProps/thumbnail.wmf": b"\xd7\xcd\xc6\x9a" + noise,
    }.items():
        data = with_part(data, part, content)
    assert desk.of(data, name) == []


def test_a_chart_with_its_workbook_passes(desk):
    assert desk.of(edited(slides(), lambda deck: add_chart(deck, "North")), "a.pptx") == []


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unread_file_fails_if_its_text_is_needed(desk, name):
    make, cause = UNREADABLE[name]
    [finding] = desk.check(desk.write(name, make())).findings
    assert (finding.code, finding.level, cause in finding.message) == ("not_checkable", "error", True)
    assert desk.check(name, **UNREAD).ok
    assert not desk.check(desk.write(name, make(), days=2), **UNREAD).ok


def test_a_pdf_whose_page_is_damaged_fails(desk):
    sound = zlib.compress(b"BT /F1 12 Tf 50 700 Td (All is well.) Tj ET")
    assert desk.of(pdf(sound, b"/Filter/FlateDecode"), "a.pdf") == []
    assert desk.of(pdf(sound[:2] + bytes(40), b"/Filter/FlateDecode"), "a.pdf") == ["cut_short"]


def test_a_pdf_that_only_restricts_editing_is_read(desk, monkeypatch):
    def restrict(writer):
        writer.add_annotation(0, Note(rect=(0, 0, 9, 9), text=TOKEN))
        writer.encrypt("", "owner", algorithm="AES-128")

    def missing(*_, **__):
        raise pypdf.errors.DependencyError("cryptography>=3.1 is required for AES algorithm")

    data = edited_pdf(restrict)
    assert desk.of(data, "a.pdf") == ["secret"]
    monkeypatch.setattr("pypdf._crypt_providers.CryptAES.decrypt", missing)
    assert "acc-guard[encrypted-pdf]" in str(desk.check("a.pdf"))


def test_a_missing_library_fails_the_check(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    assert desk.of(PDF, "a.pdf") == ["not_checkable"]


def test_an_archive_of_a_program_passes(desk):
    files = {"app/__init__.py": "", "app/a.py": 'f"{total}"', "tsconfig.json": '{"a": 1, // Why\n}', "logo.png": png(4)}
    files |= {"Makefile": "echo ${name}", "__MACOSX/._a.pdf": b"\0\5\x16\7" + bytes(40)}
    assert desk.check(desk.write("a.zip", archive(files)), **DAILY).ok
    assert desk.of(archive(files | {".env": f"GITHUB_TOKEN={TOKEN}"}), "a.zip") == ["secret"]


def test_earlier_reports_may_go_with_todays(desk):
    assert desk.of(archive({"a.md": report("2031-03-13"), "b.md": report()}), "a.zip", **DAILY) == ["old_title"]


def nested(levels):
    return archive({"a.zip": nested(levels - 1)} if levels > 1 else {"a.txt": "Fine."})


def understated():
    data = bytearray(archive({"a.txt": "Fine." + TOKEN}))
    at = data.index(b"PK\1\2")
    struct.pack_into("<I", data, at + 16, zlib.crc32(b"Fine."))
    struct.pack_into("<I", data, at + 24, len("Fine."))
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "codes"),
    [
        (lambda: nested(3), []),
        (lambda: nested(4), ["too_deep"]),
        (understated, ["cut_short"]),
        (lambda: archive({f"{n}.txt": "" for n in range(10_001)}), ["too_large"]),
        (lambda: archive(dict.fromkeys("abc", archive({"a.bin": bytes(90_000_000)}))), ["too_large"]),
        (lambda: gzip.compress(bytes(1_000_000)) * 150, ["unsafe_content"]),
        (lambda: pdf(zlib.compress(b" " * 11_000_000), b"/Filter/FlateDecode"), ["too_large"]),
        (lambda: archive({"word/document.xml": "<p/>" * 1_000_001}), ["too_large"]),
    ],
)
def test_limits(desk, make, codes):
    assert desk.codes(make()) == codes


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.pptx", "a.xlsx", "a.zip"])
def test_reading_stops_when_its_time_is_used_up(desk, monkeypatch, name):
    monkeypatch.setattr("acc_guard._checks.delivery.artifact._MAX_SECONDS", -1)
    assert desk.of(WRITERS[name](), name) == ["too_large"]
