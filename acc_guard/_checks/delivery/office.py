"""Reads Word, PowerPoint, Excel and OpenDocument files as a Document.

python-docx, python-pptx and openpyxl read the body. They leave out much that a recipient can still see, such as
footnotes, threaded comments and diagrams, so the text of those parts is taken with lxml. The libraries set no limits
of their own, so a file is measured before any of them sees it.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import cache
from html import unescape
from itertools import islice
from typing import Any, Literal

from acc_guard._checks.delivery.archives import unpacked_chunks, zip_members
from acc_guard._checks.delivery.artifact import (
    CODE,
    CODE_STYLE,
    Artifact,
    Block,
    Document,
    Run,
    Unfit,
    reading_as,
    shown_name,
)
from acc_guard._checks.delivery.data import add_cells, note_table, opening_fields

_MAX_XML = 20_000_000
_MAX_TAGS = 1_000_000
_MAX_SHEET_XML = 80_000_000
_MAX_SHEET_TAGS = 6_000_000


def read_office(artifact: Artifact, archive: zipfile.ZipFile, kind: str) -> Document:
    _require_harmless(artifact, archive)
    embedded = {name for name in archive.namelist() if _is_embedded(archive, name, kind)}
    document = Document(kind, members=zip_members(artifact, embedded))
    with reading_as(kind):
        if kind == "docx":
            _read_word(artifact, archive, document)
        elif kind == "pptx":
            _read_slides(artifact, document)
        elif kind == "xlsx":
            _read_workbook(artifact, document)
        else:
            _read_open_document(archive, document)
        _read_other_parts(archive, document)
    return document


def _is_embedded(archive: zipfile.ZipFile, name: str, kind: str) -> bool:
    if kind != "OpenDocument":
        return "/embeddings/" in name
    # An object may have any name there, so an OLE file, a zip or a PDF is told by its first bytes.
    with archive.open(name) as part:
        return not name.startswith("Pictures/") and part.read(4) in (b"\xd0\xcf\x11\xe0", b"PK\x03\x04", b"%PDF")


def _require_harmless(artifact: Artifact, archive: zipfile.ZipFile) -> None:
    """Raise Unfit if the file has more XML than can be read, or declares entities."""
    # Sheets are read as a stream, so they may be larger than the parts that are held in memory.
    left = {True: [_MAX_SHEET_XML, _MAX_SHEET_TAGS], False: [_MAX_XML, _MAX_TAGS]}
    for member in archive.infolist():
        artifact.budget.charge(member.file_size, files=1)
        room, is_xml = left[member.filename.startswith("xl/worksheets/")], None
        for chunk in unpacked_chunks(archive, member):
            if is_xml is None:
                # A part of any name can be declared to be XML, and it may be in UTF-16.
                head = chunk[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
                is_xml = head[:1] in (b"<", b"") and not member.filename.endswith(".svg")
                room[0] -= member.file_size if is_xml else 0
                if member.filename.endswith((".xml", ".rels")) and re.search(rb"<!DOCTYPE[^>]*\[", head):
                    raise Unfit("unsafe_content", "it declares XML entities, which no Office program writes")
            room[1] -= chunk.count(b"<") if is_xml else 0
            if min(room) < 0:
                raise Unfit("too_large", "it has more XML than can be checked")


def _parsed(archive: zipfile.ZipFile, name: str) -> Any:
    from lxml import etree

    return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False))


# These parts hold text outside the body. Each pattern comes with the name that a person knows the part by.

_ASIDES = {
    r"word/(?:header|footer)\d*\.xml": "a header or footer",
    r"word/(?:foot|end)notes\.xml": "a footnote",
    r"(?:word|xl|ppt)/(?:\w*[cC]omments/[^/]+|comments\d*)\.xml": "a comment",
    r"\w+/(?:charts/chart|diagrams/data|drawings/drawing)\w*\.xml": "a chart or drawing",
}
_SHEET_MARGIN = re.compile(rb"<(?:odd|even|first)(?:Header|Footer)\b[^<>]*>([^<]+)")
_MARGIN_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z])')
# The readers below have noted the text that these parts show.
_BODY = re.compile(r"word/document\.xml|ppt/(?:slides|notesSlides)/\w+\.xml|content\.xml")
_WITH_WORDS = re.compile(r"descr|title|tooltip|instr|Target|connection|v|.*\}(?:href|instr|tooltip)")


def _read_other_parts(archive: zipfile.ZipFile, document: Document) -> None:
    """Search every part for secrets, since a recipient can unpack the file. The asides may hold placeholders too."""
    for name in dict.fromkeys(archive.namelist()):
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            # openpyxl passes over these when it reads a sheet as a stream.
            for text in _SHEET_MARGIN.findall(archive.read(name)):
                margin = _MARGIN_CODE.sub("\n", unescape(text.decode(errors="replace")))
                document.add_aside("a header or footer", margin)
        elif name.endswith((".xml", ".rels")) and name != "xl/sharedStrings.xml" and archive.getinfo(name).file_size:
            root = _parsed(archive, name)
            found = [value for each in root.iter("{*}*") for key, value in each.items() if _WITH_WORDS.fullmatch(key)]
            found += (each.text for each in root.iter("{*}delText", "{*}instrText", "{*}desc"))
            if place := next((place for part, place in _ASIDES.items() if re.fullmatch(part, name)), None):
                document.add_aside(place, _text_in(root))
                document.blocks += [Block("cell", CODE)] * ("/charts/" in name or "/drawings/" in name)
            elif not _BODY.fullmatch(name):
                found += (*_text_in(root).split("\n"), *root.itertext())
            document.note(f"the part {shown_name(name)}", "\n".join(dict.fromkeys(filter(None, found))))


def _text_in(root: Any) -> str:
    """Return the text below an element. Runs are joined, since Office splits even one word among several."""
    pieces = []
    for element in root.iter("{*}p", "{*}br", "{*}tab", "{*}text", "{*}v", "{*}t"):
        name = element.tag.rpartition("}")[2]
        pieces += ["" if name == "t" else "\n", (element.text or "") if name in ("t", "text", "v") else ""]
    return "".join(pieces).strip()


# Word marks a heading by its style or its outline level.

_HEADING_STYLE = re.compile(r"(?i)heading ?([1-9])")
_MAX_STYLE_CHAIN = 20


def _read_word(artifact: Artifact, archive: zipfile.ZipFile, document: Document) -> None:
    # The parts are parsed one by one, since docx.Document refuses a file with macros and loads every picture.
    from docx.oxml.ns import qn
    from docx.oxml.parser import parse_xml

    root: Any = parse_xml(archive.read("word/document.xml"))
    if root.tag != qn("w:document"):
        raise Unfit("not_checkable", "it is saved as Strict Open XML, which is not read")
    styles: Any = parse_xml(archive.read("word/styles.xml")) if "word/styles.xml" in archive.namelist() else None
    by_id = {style.styleId: style for style in styles.style_lst} if styles is not None else {}
    style_level = cache(lambda style_id: _style_level(by_id, style_id))
    # This walk also finds the paragraphs of text boxes, content controls and tracked insertions.
    for number, paragraph in enumerate(root.iter(qn("w:p")), 1):
        artifact.budget.charge()
        style, properties = paragraph.style or "", paragraph.pPr
        level = _outline_level(properties) or style_level(style)
        in_table = next(paragraph.iterancestors(qn("w:tc")), None) is not None
        is_item = style.startswith("List") or (properties is not None and properties.numPr is not None)
        role: Literal["line", "item", "cell"] = "cell" if in_table else "item" if is_item else "line"
        for runs in _word_lines(paragraph, is_code=bool(CODE_STYLE.search(style))):
            document.add_runs(role, runs, level)
            if not in_table:
                document.note(f"paragraph {number}", "".join(run.text for run in runs))
    for number, table in enumerate(root.iter(qn("w:tbl")), 1):
        artifact.budget.charge()
        rows = [[_text_in(cell) for cell in row.iter(qn("w:tc"))] for row in table.iter(qn("w:tr"))]
        note_table(document, rows, f"table {number}, row")
    if root.find(f".//{qn('w:altChunk')}") is not None:
        raise Unfit("not_checkable", "it imports content in another format; open it in Word and save it again")


def _word_lines(paragraph: Any, *, is_code: bool) -> list[list[Run]]:
    from docx.oxml.ns import qn
    from docx.text.font import Font

    lines: list[list[Run]] = [[]]
    for run in paragraph.iter(qn("w:r")):
        if next(run.iterancestors(qn("w:p"))) is not paragraph:
            continue
        font = Font(run)
        marks_code = is_code or bool(CODE_STYLE.search(f"{run.style} {font.name}"))
        for index, text in enumerate(run.text.split("\n")):
            lines += [[]] * bool(index)
            if text:
                lines[-1].append(Run(text, bool(font.bold), marks_code))
        if next(run.iter("{*}drawing", "{*}pict", "{*}object"), None) is not None:
            lines[-1].append(Run(CODE))
    return lines


def _style_level(styles: dict[str, Any], style_id: str | None) -> int | None:
    """Return the level of a heading's style. Its id is in the writer's language, but its name is English."""
    for _ in range(_MAX_STYLE_CHAIN):
        style = styles.get(style_id or "")
        name = (style_id if style is None else style.name_val) or ""
        if heading := _HEADING_STYLE.fullmatch(name):
            return int(heading[1])
        if name.lower() == "title":
            return 0
        if style is None or (level := _outline_level(style.pPr)):
            return None if style is None else level
        style_id = style.basedOn_val
    return None


def _outline_level(properties: Any) -> int | None:
    found = None if properties is None else properties.find("{*}outlineLvl")
    value = "" if found is None else "".join(found.attrib.values())
    return int(value) + 1 if re.fullmatch("[0-8]", value) else None


# Each slide is a section under its title.

_MAX_TITLE = 80


def _read_slides(artifact: Artifact, document: Document) -> None:
    from pptx import Presentation

    for number, slide in enumerate(Presentation(artifact.stream).slides, 1):
        artifact.budget.charge()
        place, shapes = f"slide {number}", list(_shapes_in(slide.shapes))
        title, roles = _title_among(shapes), set(map(_role_of, shapes))
        for shape in sorted(shapes, key=lambda shape: shape is not title):
            artifact.budget.charge()
            is_cover = number == 1 and not {"CENTER_TITLE", "SUBTITLE"}.isdisjoint(roles)
            _add_shape(document, shape, place, (1 if is_cover else 2) if shape is title else None)
        if number == 1 and title is not None:
            document.fields.append(("title", title.text_frame.text))
        # python-pptx passes over shapes that are stored in two versions, such as those with an equation.
        for alternative in slide.element.iter("{*}AlternateContent"):
            document.add_aside(place, _text_in(alternative))
        if slide.has_notes_slide:
            document.add_aside(f"the notes page of slide {number}", _text_in(slide.notes_slide.element))


def _shapes_in(group: Any) -> Iterator[Any]:
    for shape in group:
        yield from _shapes_in(shape.shapes) if hasattr(shape, "shapes") else [shape]


def _role_of(shape: Any) -> str:
    return str(shape.placeholder_format.type.name) if shape.is_placeholder else ""


def _title_among(shapes: list[Any]) -> Any:
    """Return a slide's title, or else its topmost text if that begins with a short line."""
    texts = [shape for shape in shapes if shape.has_text_frame and shape.text_frame.text.strip()]
    if titles := [shape for shape in texts if _role_of(shape).endswith("TITLE") and _role_of(shape) != "SUBTITLE"]:
        return titles[0]
    top = min((shape for shape in texts if not shape.is_placeholder), key=lambda shape: shape.top or 0, default=None)
    return top if top is not None and len(top.text_frame.paragraphs[0].text) <= _MAX_TITLE else None


def _add_shape(document: Document, shape: Any, place: str, level: int | None) -> None:
    if getattr(shape, "has_table", False):
        rows = [[cell.text for cell in row.cells] for row in shape.table.rows]
        add_cells(document, rows)
        note_table(document, rows, f"{place}, row")
    elif not shape.has_text_frame:
        document.blocks += [] if shape.element.tag.endswith(("}cxnSp", "}sp")) else [Block("cell", CODE)]
    elif _role_of(shape) in ("FOOTER", "HEADER", "DATE", "SLIDE_NUMBER"):
        document.add_aside(place, shape.text_frame.text)
    else:
        for paragraph in shape.text_frame.paragraphs:
            fonts = [run.font for run in paragraph.runs]
            is_bold = bool(fonts) and all(font.bold for font in fonts)
            is_code = bool(fonts) and all(CODE_STYLE.search(font.name or "") for font in fonts)
            for line in filter(str.strip, paragraph.text.split("\v")):
                document.note(place, line)
                document.add_runs("line", [Run(line, is_bold, is_code)], level)
                level = None


# Each sheet is a section under its name.


def _read_workbook(artifact: Artifact, document: Document) -> None:
    from openpyxl import load_workbook

    with warnings.catch_warnings():
        # It warns of features that it would lose in saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(load_workbook(artifact.stream, read_only=True, keep_links=False)) as book:
            sheets: list[Any] = book.worksheets
            for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"):
                # The size that a sheet states may be wrong, and cells beyond it would go unread.
                sheet.reset_dimensions()
                rows = []
                for row in sheet.iter_rows(values_only=True):
                    artifact.budget.charge(len(row) + 1)
                    rows.append([_cell_text(value) for value in row] if row.count(None) < len(row) else [])
                _add_sheet(document, sheet.title, rows)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return "" if value is None else str(getattr(value, "text", value))


def _add_sheet(document: Document, name: str, rows: list[list[str]]) -> None:
    if not document.blocks:
        document.fields += opening_fields(rows)
    document.blocks.append(Block("heading", name, 2, "sheet"))
    document.note("a sheet's name", name)
    # A formula is code. A text alone in its row may head the rows below it.
    start, prose = 0, [[CODE if cell.startswith("=") else cell for cell in row] for row in rows]
    for index, row in enumerate(prose[:-1]):
        if len(row) - row.count("") == 1 and len(text := "".join(row).strip()) <= _MAX_TITLE and text[:1].isalpha():
            add_cells(document, prose[start:index])
            document.add_line("line", text, text)
            start = index + 1
    add_cells(document, prose[start:])
    note_table(document, rows, f"sheet {shown_name(name)}, row")


# OpenDocument is what LibreOffice writes unless it is told otherwise.


def _read_open_document(archive: zipfile.ZipFile, document: Document) -> None:
    if any(b"encryption-data" in archive.read(name) for name in {"META-INF/manifest.xml"} & {*archive.namelist()}):
        raise Unfit("not_checkable", "it is locked with a password")
    root = _parsed(archive, "content.xml")
    if root.find(".//{*}object-ole/{*}binary-data") is not None:
        raise Unfit("not_checkable", "it holds an OLE object, which is not read")
    for space in root.iter("{*}s", "{*}tab", "{*}line-break"):
        space.text = " "
    # A comment stands inside the text that it is about, so it is taken out of there.
    for comment in list(root.iter("{*}annotation")):
        document.add_aside("a comment", "\n".join(map(_own_text, comment.iter("{*}p"))))
        comment.clear(keep_tail=True)
    if "styles.xml" in archive.namelist():
        for margin in _parsed(archive, "styles.xml").iter("{*}header", "{*}footer"):
            document.add_aside("a header or footer", "\n".join(map(_own_text, margin.iter("{*}p"))))
    if (book := root.find("{*}body/{*}spreadsheet")) is not None:
        document.format = "ods"
        for sheet in book.iterfind("{*}table"):
            rows = [[" ".join(map(_own_text, cell)) for cell in row] for row in sheet.iter("{*}table-row")]
            _add_sheet(document, _attribute(sheet, "name"), rows)
        return
    fonts = {_attribute(font.getparent(), "name"): font for font in root.iterfind(".//{*}style/{*}text-properties")}
    for number, element in enumerate(root.iter("{*}h", "{*}p", "{*}image"), 1):
        text = CODE if element.tag.endswith("}image") else _own_text(element)
        document.note(f"paragraph {number}", text)
        frame, style = next(element.iterancestors("{*}frame"), element), _attribute(element, "style-name")
        level = 2 if _attribute(frame, "class") == "title" else 0 if style == "Title" else None
        if (
            level
            and not document.blocks
            and any(_attribute(each, "class") == "subtitle" for each in frame.itersiblings())
        ):
            level = 1
        if element.tag.endswith("}h"):
            level = int(_attribute(element, "outline-level") or 1)
        runs = [Run(CODE)] if text == CODE else [_open_run(element.text, element, fonts)]
        for child in () if text == CODE else element:
            runs += (_open_run(_own_text(child), child, fonts), _open_run(child.tail, element, fonts))
        document.add_runs("line", [run for run in runs if run.text], level)


def _open_run(text: str | None, holder: Any, fonts: dict[str, Any]) -> Run:
    """Return the text in the style of the element that holds it, and of its paragraph."""
    names = [_attribute(each, "style-name") for each in (holder, *islice(holder.iterancestors("{*}p"), 1))]
    found = [fonts[name] for name in names if name in fonts]
    is_code = CODE_STYLE.search(" ".join([*names, *(_attribute(font, "font-name") for font in found)]))
    return Run(text or "", any(_attribute(font, "font-weight") == "bold" for font in found), bool(is_code))


def _own_text(element: Any) -> str:
    return "".join(element.itertext())


def _attribute(element: Any, name: str) -> str:
    return next((str(value) for key, value in element.items() if key.endswith(f"}}{name}")), "")
