"""The text of Word, Excel and PowerPoint files."""

import re
import zipfile
from itertools import takewhile
from typing import NoReturn
from xml.parsers import expat

from acc_guard._checks.delivery.artifact import Unfit
from acc_guard._checks.delivery.document import CODE, Block, Document

MAIN_PARTS = {"word/document.xml": "docx", "xl/workbook.xml": "xlsx", "ppt/presentation.xml": "pptx"}

_MAX_XML = 20_000_000
_MAX_DEPTH = 500
_TEXT_PARTS = re.compile(r"word/(?:document|header|footer|footnotes)\d*\.xml|xl/sharedStrings\.xml|ppt/slides/\w+\.xml")
_SHEETS = re.compile(r"xl/worksheets/\w+\.xml")
_HEADING_STYLE = re.compile(r"(?i)heading ?([1-9])")
_CODE = re.compile(r"(?i)code|verbatim|preformatted|macro|courier|consolas|menlo|mono\b")


def read_office(archive: zipfile.ZipFile, kind: str) -> Document:
    names = sorted(filter(_TEXT_PARTS.fullmatch, set(archive.namelist())))
    # Some libraries write a workbook's text into its sheets, which otherwise hold only numbers.
    if kind == "xlsx" and not names:
        names = sorted(filter(_SHEETS.fullmatch, set(archive.namelist())))
    styles = sorted({"word/styles.xml"}.intersection(archive.namelist()))
    if sum(archive.getinfo(name).file_size for name in names + styles) > _MAX_XML:
        raise Unfit("too_large", f"its text unpacks to more than {_MAX_XML:,} bytes")
    reader = _Reader(Document(kind))
    for name in styles + names:
        reader.in_margin = name.startswith("word/") and name != "word/document.xml"
        _parse(archive, name, reader)
    reader.document.source = "\n".join(reader.lines)
    return reader.document


def _parse(archive: zipfile.ZipFile, name: str, reader: "_Reader") -> None:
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


class _Reader:
    """Joins the runs of each paragraph, since Word splits even one word among several."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.lines: list[str] = []
        self.in_margin = False
        self._levels: dict[str, int] = {}
        self._style = ""
        """The one being defined. Its id is in the writer's language, but its name is English."""
        self._depth = self._cells = 0
        self._in_text = self._is_bold = self._is_code = False
        self._begin()

    def _begin(self) -> None:
        self._runs: list[tuple[str, bool, bool]] = []
        self._level: int | None = None
        self._is_item = self._all_code = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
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
                self._is_code = self._is_code or bool(_CODE.search(value or attributes.get("w:ascii", "")))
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
                self._level, self._all_code = self._level_of(value), bool(_CODE.search(value))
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
