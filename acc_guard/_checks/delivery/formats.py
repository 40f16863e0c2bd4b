"""Tells an artifact's format, and reads it as a Document.

JSON, zip archives and Office files are read here; Markdown and HTML in ``markup.py``; pictures in ``images.py``. Every
reader has limits, and raises ``Unfit`` for an artifact that is past them or is not whole.
"""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NoReturn
from xml.parsers import expat

from acc_guard._checks.delivery.artifact import ASIDE, BOLD, CODE, Artifact, Block, Document, Unfit
from acc_guard._checks.delivery.freshness import is_label
from acc_guard._checks.delivery.images import WIDTH_READERS
from acc_guard._checks.delivery.markup import read_html, read_markdown

MAX_TEXT = 10_000_000
PICTURES = frozenset({*WIDTH_READERS, "image", "SVG"})
OUTLINED = frozenset({"Markdown", "HTML", "docx", "JSON"})
"""The sections of these formats can be read."""
DATA = frozenset({"data", "xlsx", "zip", "media"})
"""These formats are not documents."""

_HEAD = 4096
_PDF_TAIL = 1_000_000
_MAGIC_BYTES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "PDF": rb"(?:\xef\xbb\xbf)?\s{0,100}%PDF-",
    "zip": rb"PK(?:\x03\x04|\x05\x06)",
    "legacy Office": rb"\xd0\xcf\x11\xe0",  # Also any Office file that has a password.
    "RTF": rb"\{\\rtf",
    "image": rb"BM....\0\0\0\0|II\*\0|MM\0\*|....ftyp(?:avif|hei[cx]|mif1)",
}
_SUFFIXES = {
    "PNG": ".png",
    "JPEG": ".jpg .jpeg",
    "GIF": ".gif",
    "WebP": ".webp",
    "PDF": ".pdf",
    "zip": ".zip .odt .ods .odp .epub",
    "docx": ".docx .docm",
    "xlsx": ".xlsx .xlsm",
    "pptx": ".pptx",
    "JSON": ".json",
    "HTML": ".html .htm .xhtml",
    "Markdown": ".md .markdown .txt .text",
    "SVG": ".svg",
    "data": ".csv .tsv .jsonl .ndjson .log",
    "media": ".mp3 .mp4 .m4a .mov .wav .ogg .webm .gz .tgz .tar .7z .parquet",
}
_FORMAT_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_MAIN_PARTS = {"word/document.xml": "docx", "xl/workbook.xml": "xlsx", "ppt/presentation.xml": "pptx"}
_BINARY = frozenset({*WIDTH_READERS, "PDF", "zip", *_MAIN_PARTS.values()})
# These tell the format of a text that has no file name.
_OPENINGS = {
    "SVG": r"(?:<\?xml[^>]*>\s*)?<svg\b",
    "HTML": r"(?i)(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body)\b",
    "JSON": r'\{\s*["}]|\[\s*(?:[{\]]|\[\s*[\[{"\d]|"[^"\n]*"\s*[,\]]|-?[\d.]+\s*,[\d\s.,-]*\]?\s*$)',
}


def read_document(artifact: Artifact, *, needs_text: bool) -> Document:
    """Return the artifact as a Document. Raises Unfit if it is not whole, or is past a limit and ``needs_text``."""
    kind = _format_of(artifact)
    if kind in WIDTH_READERS:
        return Document(kind, width=WIDTH_READERS[kind](artifact))
    if kind == "PDF":
        _require_pdf_end(artifact)
    if kind == "zip":
        return _read_archive(artifact, needs_text)
    if kind not in (*_TEXT_READERS, "SVG", "data", "text") or not (needs_text or kind == "JSON"):
        return Document(kind)
    text = artifact.decode(artifact.whole(MAX_TEXT))
    if kind == "Markdown" and artifact.suffix in (".txt", ".text"):
        return read_markdown(text, indents_code=False)
    try:
        return _TEXT_READERS[kind](text) if kind in _TEXT_READERS else Document(kind, source=text)
    except Unfit as unfit:
        if unfit.code != "malformed" or artifact.suffix:
            raise
    # It only began like JSON, and no name promised that.
    return read_markdown(text)


def is_picture(artifact: Artifact) -> bool:
    return not is_blank(artifact) and _format_of(artifact) in PICTURES


def is_blank(artifact: Artifact) -> bool:
    """Return whether the artifact holds nothing but a byte-order mark and white space."""
    return artifact.size <= _HEAD and not artifact.decode(artifact.read(0, _HEAD)).strip()


def _format_of(artifact: Artifact) -> str:
    """Return the format that the content shows, since a JPEG called .png still opens.

    The name says only what kind of file it must at least be.
    """
    head, named = artifact.read(0, _HEAD), _FORMAT_BY_SUFFIX.get(artifact.suffix)
    found = next((kind for kind, magic in _MAGIC_BYTES.items() if re.match(magic, head, re.S)), None)
    if named == "PDF" and b"%PDF-" in head[:1024]:
        found = "PDF"
    if named in _BINARY and (found is None or _family(found) != _family(named)):
        raise Unfit("malformed", f"it is named {artifact.suffix} but is not a {named} file")
    if found and not artifact.is_text:
        return found
    text = artifact.decode(head)
    # Exports leave a stray NUL in text; binary data has control characters all through it.
    is_binary = len(re.findall("[\0-\x08\x0e-\x19]", text)) > len(text) / 50 and not artifact.is_text
    if named == "media" or is_binary:
        if named in _TEXT_READERS:
            raise Unfit("malformed", f"it is named {artifact.suffix} but is not text")
        return named if named == "media" else "binary"
    if named or artifact.suffix:
        return named or "text"
    return next((kind for kind, opening in _OPENINGS.items() if re.match(opening, text.lstrip())), "Markdown")


def _family(kind: str) -> str:
    return "image" if kind in PICTURES else "zip" if kind in ("legacy Office", *_MAIN_PARTS.values()) else kind


def _require_pdf_end(artifact: Artifact) -> None:
    """Raise Unfit unless the PDF has an end mark with no object after it. An updated PDF has earlier marks too."""
    _, mark, after = artifact.read(artifact.size - _PDF_TAIL, _PDF_TAIL).rpartition(b"%%EOF")
    if not mark or re.search(rb"\d \d{1,5} obj\b", after):
        raise Unfit("cut_short", "the PDF has no end mark")


def _read_archive(artifact: Artifact, needs_text: bool) -> Document:
    with _opened_archive(artifact) as archive:
        names = set(archive.namelist())
        kind = next((kind for part, kind in _MAIN_PARTS.items() if part in names), None)
        if kind is not None:
            return _read_office(archive, kind) if needs_text else Document(kind)
        if _FORMAT_BY_SUFFIX.get(artifact.suffix) in _MAIN_PARTS.values() and "[Content_Types].xml" not in names:
            raise Unfit("malformed", f"it is named {artifact.suffix} but holds no Office document")
        return Document("packaged document" if names & {"mimetype", "[Content_Types].xml"} else "zip")


# The keys of a JSON document are its headings.

_MAX_JSON_DEPTH = 200
_NAMING_KEYS = ("title", "heading", "name")
_METADATA = ("meta", "metadata")
_NUMBER = Block("cell", CODE)
_UNFINISHED = re.compile(r"[\w.+-]{0,5}\s*")
_CODE_SPAN = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.S)


def _read_json(text: str) -> Document:
    try:
        document = Document("JSON", source=text, value=json.loads(text))
    except RecursionError:
        raise Unfit("too_deep", "it is nested too deeply") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if _UNFINISHED.fullmatch(text, error.pos) or error.msg.startswith("Unterminated"):
            raise Unfit("cut_short", f"the JSON breaks off at {place}") from None
        raise Unfit("malformed", f"it is not JSON at {place}: {error.msg}") from None
    except ValueError:
        raise Unfit("malformed", "it holds a number too long to read") from None
    body = document.value
    if isinstance(body, dict):
        tables = [body, *(body[key] for key in _METADATA if isinstance(body.get(key), dict))]
        document.fields = [(key, item) for table in tables for key, item in table.items() if _is_field(key, item)]
    _add_json(document.blocks, body, 1, 0)
    return document


def _is_field(key: str, value: object) -> bool:
    return isinstance(value, str) and is_label(key)


def _add_json(blocks: list[Block], value: Any, level: int, depth: int) -> None:
    if depth > _MAX_JSON_DEPTH:
        raise Unfit("too_deep", f"it is nested more than {_MAX_JSON_DEPTH} levels deep")
    if isinstance(value, dict):
        for key, item in value.items():
            # A title or a date can be asked for by name, but is not counted as a section.
            is_aside = depth == 0 and (_is_field(key, item) or key in _METADATA)
            blocks.append(Block("heading", key, ASIDE if is_aside else min(level, BOLD - 1)))
            _add_json(blocks, item, level + 1, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _add_json_item(blocks, item, level, depth + 1)
    elif isinstance(value, str) and value.strip():
        blocks.append(Block("cell", _CODE_SPAN.sub(CODE, value.strip())))
    elif isinstance(value, int | float):
        blocks.append(_NUMBER)


def _add_json_item(blocks: list[Block], item: Any, level: int, depth: int) -> None:
    """Add one item of a list. ``{"title": "Risks", "content": ...}`` becomes a section called Risks."""
    naming = [key for key in _NAMING_KEYS if isinstance(item.get(key), str)] if isinstance(item, dict) else []
    if not naming or len(item) == 1:
        _add_json(blocks, list(item.values()) if isinstance(item, dict) else item, level, depth)
        return
    blocks.append(Block("heading", item[naming[0]], min(level, BOLD - 1)))
    _add_json(blocks, [value for key, value in item.items() if key != naming[0]], level + 1, depth)


_TEXT_READERS: Mapping[str, Callable[[str], Document]] = {
    "JSON": _read_json,
    "HTML": read_html,
    "Markdown": read_markdown,
}


# A zip archive must be whole, and not built to exhaust whoever opens it.

_MAX_DIRECTORY = 5_000_000
_MAX_RATIO = 200
_HARMLESS_SIZE = 100_000_000


class _BoundedStream(io.RawIOBase):
    """Bounds each read, because zipfile reads an archive's whole directory at once, whatever size it claims."""

    def __init__(self, artifact: Artifact) -> None:
        self._stream, self._size = artifact.stream, artifact.size

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_DIRECTORY:
            raise Unfit("too_large", "the archive lists too many files")
        return self._stream.read(size if size >= 0 else min(self._size, _MAX_DIRECTORY))

    def seek(self, *where: Any) -> int:
        return self._stream.seek(*where)

    def seekable(self) -> bool:
        return True


@contextmanager
def _opened_archive(artifact: Artifact) -> Iterator[zipfile.ZipFile]:
    """Open the artifact as a zip archive. Raises Unfit, also for a member that later turns out to be damaged."""
    stream: Any = _BoundedStream(artifact)
    try:
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
            if not members:
                raise Unfit("malformed", "the archive holds no file")
            # A file that is cut just after a stored archive inside it ends in that one's directory.
            if min(member.header_offset for member in members) != 0:
                raise Unfit("cut_short", "the archive's directory does not fit its content")
            unpacked = sum(member.file_size for member in members)
            if unpacked > max(_HARMLESS_SIZE, _MAX_RATIO * artifact.size):
                raise Unfit("unsafe_content", f"its {artifact.size:,} bytes would unpack to {unpacked:,}")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError):
        raise Unfit("cut_short", "the archive is cut short or damaged") from None


# Word, Excel and PowerPoint files are zip archives of XML.


_MAX_XML = 20_000_000
_MAX_XML_DEPTH = 500
_TEXT_PARTS = re.compile(r"word/(?:document|header|footer|footnotes)\d*\.xml|xl/sharedStrings\.xml|ppt/slides/\w+\.xml")
_SHEETS = re.compile(r"xl/worksheets/\w+\.xml")
_HEADING_STYLE = re.compile(r"(?i)heading ?([1-9])")
_CODE_STYLE = re.compile(r"(?i)code|verbatim|preformatted|macro|courier|consolas|menlo|mono\b")


def _read_office(archive: zipfile.ZipFile, kind: str) -> Document:
    names = sorted(filter(_TEXT_PARTS.fullmatch, set(archive.namelist())))
    # Some libraries write a workbook's text into its sheets, which otherwise hold only numbers.
    if kind == "xlsx" and not names:
        names = sorted(filter(_SHEETS.fullmatch, set(archive.namelist())))
    styles = sorted({"word/styles.xml"}.intersection(archive.namelist()))
    if sum(archive.getinfo(name).file_size for name in names + styles) > _MAX_XML:
        raise Unfit("too_large", f"its text unpacks to more than {_MAX_XML:,} bytes")
    reader = _OfficeReader(Document(kind))
    for name in styles + names:
        reader.in_margin = name.startswith("word/") and name != "word/document.xml"
        _parse_xml(archive, name, reader)
    reader.document.source = "\n".join(reader.lines)
    return reader.document


def _parse_xml(archive: zipfile.ZipFile, name: str, reader: "_OfficeReader") -> None:
    def refuse(*_: object) -> NoReturn:
        raise Unfit("unsafe_content", f"{name} declares XML entities, which no Office program writes")

    member = archive.getinfo(name)
    # zipfile unpacks other methods without a bound, and Office uses none of them.
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unfit("malformed", f"{name} is packed in a way that Office cannot read")
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.data
    try:
        with archive.open(member) as part:
            while chunk := part.read(1 << 20):
                parser.Parse(chunk)
        parser.Parse(b"", True)
    except (expat.ExpatError, LookupError):
        raise Unfit("cut_short", f"{name} is cut short or damaged") from None


class _OfficeReader:
    """Reads Office XML, and joins the runs of each paragraph, since Word splits even one word among several."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.lines: list[str] = []
        self.in_margin = False
        self._levels: dict[str, int] = {}
        self._style = ""
        """This is the style being defined. Its id is in the writer's language, but its name is English."""
        self._depth = self._cells = 0
        self._in_text = self._is_bold = self._is_code = False
        self._begin()

    def _begin(self) -> None:
        self._runs: list[tuple[str, bool, bool]] = []
        self._level: int | None = None
        self._is_item = self._all_code = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > _MAX_XML_DEPTH:
            raise Unfit("too_deep", "it is nested too deeply")
        value = attributes.get("w:val", "")
        match tag.rpartition(":")[2]:
            case "t":
                self._in_text = True
            case "r":
                self._is_bold = self._is_code = False
            case "b":
                self._is_bold = value not in ("0", "false", "off")
            case "rStyle" | "rFonts":
                self._is_code = self._is_code or bool(_CODE_STYLE.search(value or attributes.get("w:ascii", "")))
            case "p" | "br":
                self._end_line()
            case "tab":
                self._runs.append((" ", self._is_bold, False))
            case "drawing" | "pict" | "object":
                self._runs.append((CODE, False, False))
            case "tc":
                self._cells += 1
            case "numPr":
                self._is_item = True
            case "style":
                self._style = attributes.get("w:styleId", "")
            case "name" | "basedOn" if self._style and (level := self._level_of(value)) is not None:
                self._levels.setdefault(self._style, level)
            case "pStyle":
                self._level, self._all_code = self._level_of(value), bool(_CODE_STYLE.search(value))
                self._is_item = value.startswith("List")
            case "outlineLvl" if re.fullmatch("[0-8]", value):
                if self._style:
                    self._levels.setdefault(self._style, int(value) + 1)
                else:
                    self._level = int(value) + 1

    def end(self, tag: str) -> None:
        self._depth -= 1
        match tag.rpartition(":")[2]:
            case "t":
                self._in_text = False
            case "tc":
                self._cells -= 1
            case "p" | "si" | "is" | "style":
                self._end_line()
                self._begin()
                self._style = ""

    def data(self, text: str) -> None:
        if self._in_text:
            self._runs.append((text, self._is_bold, self._is_code or self._all_code))

    def _level_of(self, style: str) -> int | None:
        if heading := _HEADING_STYLE.fullmatch(style):
            return int(heading[1])
        return 0 if style.lower() == "title" else self._levels.get(style)

    def _end_line(self) -> None:
        runs, self._runs = self._runs, []
        if not (whole := "".join(text for text, _, _ in runs)).strip():
            return
        self.lines.append(whole)
        prose = "".join(CODE if is_code else text for text, _, is_code in runs)
        if self.in_margin:
            self.document.fields.append(("margin", prose))
        elif self._level is not None:
            self.document.blocks.append(Block("heading", whole.strip(), self._level))
        else:
            bold = "".join(text for text, _, _ in takewhile(lambda run: run[1], runs))
            in_table = self._cells or self.document.format == "xlsx"
            self.document.add_line("cell" if in_table else "item" if self._is_item else "line", prose, bold)
