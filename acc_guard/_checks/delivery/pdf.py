"""Reads a PDF as a Document, with pypdf.

A PDF has no headings, only text in fonts. So a short line counts as a heading when it is larger than the body's text
or bold, and a PDF with no text that can be extracted, such as a scan, cannot be checked.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from acc_guard._checks.delivery.artifact import BOLD, CODE, CODE_STYLE, Artifact, Document, Run, Unfit, reading_as

_MAX_PAGES = 2_000
_MAX_STREAM = 10_000_000
_TAIL = 1_000_000
_MAX_HEADING = 90
_OPENING_LINES = 6
_LARGER = 1.12
_BOLD_FONT = re.compile(r"(?i)bold|black|heavy|demi|cmbx")
_DRAWING = (b"Do", b"INLINE IMAGE", b"c")
_NO_CHARACTER = re.compile("[\0-\x08\x0e-\x1f\ufffd]")
_OPEN_PLACEHOLDER = re.compile(r"(?:\{\{|\[)[^\[\]{}]{0,100}$")


@dataclass
class _Line:
    runs: list[Run] = field(default_factory=list)
    size: float = 0
    has_picture_after: bool = False

    @property
    def text(self) -> str:
        return "".join(run.text for run in self.runs).strip()

    @property
    def could_be_heading(self) -> bool:
        """Whether it is short, has a word and is no sentence. A large figure such as "$1.2M" is content."""
        text = self.text
        return len(text) <= _MAX_HEADING and bool(re.search(r"[^\W\d_]{2}", text)) and not text.endswith((".", "。"))


def read_pdf(artifact: Artifact) -> Document:
    _require_end(artifact)
    document, lines = Document("PDF"), list[_Line]()
    with reading_as("PDF"), _opened(artifact) as reader:
        if len(reader.pages) > _MAX_PAGES:
            raise Unfit("too_large", f"it has more than {_MAX_PAGES:,} pages")
        for number, page in enumerate(reader.pages, 1):
            found = _lines_on(page, artifact)
            lines += found
            document.note(f"page {number}", "\n".join(line.text for line in found if line.text != CODE))
            _read_annotations(document, page, number)
        text = "".join(document.lines)
        if lines and (not text or len(_NO_CHARACTER.findall(text)) > len(text) / 5):
            raise Unfit("not_checkable", "it has no text that can be extracted, as with a scan")
        for value in (reader.metadata or {}).values():
            document.note("a property", str(value.get_object()))
        attachments = []
        for attached in reader.attachment_list:
            artifact.budget.charge(len(content := attached.content), files=1)
            attachments.append(artifact.member(attached.alternative_name or attached.name, content))
    document.members = attachments
    _add_lines(document, lines)
    return document


def _require_end(artifact: Artifact) -> None:
    """Raise Unfit unless the PDF has an end mark with no object after it. An updated PDF has earlier marks too."""
    _, mark, after = artifact.read(artifact.size - _TAIL, _TAIL).rpartition(b"%%EOF")
    if not mark or re.search(rb"\d \d{1,5} obj\b", after):
        raise Unfit("cut_short", "the PDF has no end mark")


@contextmanager
def _opened(artifact: Artifact) -> Iterator[Any]:
    import pypdf
    from pypdf.errors import DependencyError, FileNotDecryptedError, LimitReachedError

    filters = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
    limits: dict[str, Any] = {f"{name}_maximum_output_length": _MAX_STREAM for name in filters}
    try:
        # What pypdf recovers from a damaged stream is only a part of its text.
        with pypdf.apply_configuration(zlib_maximum_recovery_input_length=0, **limits):
            yield pypdf.PdfReader(artifact.stream)
    except FileNotDecryptedError:
        raise Unfit("not_checkable", "it is locked with a password") from None
    except DependencyError as fault:
        extra = 'it is encrypted, which needs the encrypted-pdf extra: pip install "acc-guard[encrypted-pdf]"'
        raise Unfit("not_checkable", extra if "AES" in str(fault) else str(fault).rstrip(".")) from None
    except LimitReachedError as fault:
        if isinstance(fault.__cause__, zlib.error):
            raise Unfit("cut_short", "a part of the PDF is damaged") from None
        raise Unfit("too_large", "a part of the PDF is larger than can be checked") from None


def _lines_on(page: Any, artifact: Artifact) -> list[_Line]:
    """Return the lines of a page in the order of writing. A picture is a line that holds ``CODE``."""
    lines, is_drawn = [_Line()], False

    def on_operation(operator: bytes, *_: object) -> None:
        nonlocal is_drawn
        artifact.budget.charge()
        is_drawn = is_drawn or operator in _DRAWING
        if operator in _DRAWING[:2] and lines[-1].text:
            # pypdf ends a line only when the next text comes, and a small picture may stand within one.
            lines[-1].has_picture_after = True
        elif operator in _DRAWING[:2]:
            lines[-1:] = [_Line([Run(CODE)]), _Line()]

    def on_text(text: str, outer: list[float], inner: list[float], font: Any, size: float) -> None:
        name = str((font or {}).get("/BaseFont", ""))
        shown_size = round(abs(size) * math.hypot(*inner[2:4]) * math.hypot(*outer[2:4]) * 2) / 2
        for index, piece in enumerate(text.split("\n")):
            lines.extend([_Line()] * bool(index))
            if piece.strip():
                lines[-1].size = max(lines[-1].size, shown_size)
            if piece.strip() or lines[-1].runs:
                lines[-1].runs.append(Run(piece, bool(_BOLD_FONT.search(name)), bool(CODE_STYLE.search(name))))

    _require_decodable(page, artifact)
    page.extract_text(visitor_operand_before=on_operation, visitor_text=on_text)
    # pypdf swallows an error that is raised inside a form, so the budget is asked again.
    artifact.budget.charge()
    lines = [each for line in lines for each in (line, _Line([Run(CODE)] * line.has_picture_after))]
    return [line for line in lines if line.text] or [_Line([Run(CODE)])] * is_drawn


def _require_decodable(page: Any, artifact: Artifact) -> None:
    """Unpack the page's content and its forms beforehand, since pypdf would pass over a form that it cannot read."""
    contents = page.get_contents()
    artifact.budget.charge(0 if contents is None else len(contents.get_data()))
    resources = page["/Resources"] if "/Resources" in page else {}  # noqa: SIM401  (get() leaves references unresolved.)
    for reference in resources["/XObject"].values() if "/XObject" in resources else ():
        if (form := reference.get_object()) and form.get("/Subtype") == "/Form":
            form.get_data()


def _read_annotations(document: Document, page: Any, number: int) -> None:
    """Read the comments, the values of form fields and the addresses of links."""
    for reference in page.annotations or ():
        if not isinstance(annotation := reference.get_object(), dict):
            continue
        for holder in (annotation, annotation["/Parent"]) if "/Parent" in annotation else (annotation,):
            for key in {"/Contents", "/V"} & holder.keys():
                document.add_aside(f"a comment or field on page {number}", str(holder[key]))
        if "/A" in annotation and "/URI" in annotation["/A"]:
            document.note(f"a link on page {number}", str(annotation["/A"]["/URI"]))


def _add_lines(document: Document, lines: list[_Line]) -> None:
    body = _body_size(lines)
    sizes = Counter(line.size for line in lines if line.size > body * _LARGER and line.could_be_heading)
    levels = {size: min(level, BOLD - 1) for level, size in enumerate(sorted(sizes, reverse=True), 1)}
    # In a report that is all in a typewriter's font, that font does not mark code.
    has_prose = any(not run.is_code and any(map(str.isalpha, run.text)) for line in lines for run in line.runs)
    lines = _joined(lines, sizes)
    # A page's header and footer are often written before its title. That is the first of the largest lines, if it is
    # the only one or another follows at once.
    for index, (line, after) in enumerate(pairwise(lines[:_OPENING_LINES])):
        if levels.get(line.size) == 1 and line.could_be_heading:
            if index and (sizes[line.size] == 1 or after.size == line.size):
                document.fields.append(("title", line.text))
            break
    for line in lines:
        runs = line.runs if has_prose else [run._replace(is_code=False) for run in line.runs]
        document.add_runs("line", runs, levels.get(line.size) if line.could_be_heading else None)


def _body_size(lines: list[_Line]) -> float:
    """Return the size in which most of the sentences are set, or else the smallest size that is much used."""
    sentences, everything = Counter[float](), Counter[float]()
    for line in lines:
        everything[line.size] += len(line.text)
        if not line.could_be_heading and line.size:
            sentences[line.size] += len(line.text)
    common = min((size for size, count in everything.items() if count * 10 >= everything.total()), default=0)
    if sentences:
        return max(common, sentences.most_common(1)[0][0])
    # Where a picture follows nearly every line of that size, those lines are headings and the pictures are the body.
    followers = [after.text for line, after in pairwise(lines) if line.size == common]
    return 0 if followers.count(CODE) > len(followers) * 3 / 4 else common


def _joined(lines: list[_Line], headings: Counter[float]) -> list[_Line]:
    """Return the lines, with a title or a placeholder that runs over two of them put together again."""
    joined: list[_Line] = []
    for index, line in enumerate(lines):
        is_title = index == 1 and line.size == lines[0].size == max(headings, default=0) and headings[line.size] == 2
        if is_title or (index and _OPEN_PLACEHOLDER.search(lines[index - 1].text) and line.size == joined[-1].size):
            joined[-1].runs += [Run(" ", line.runs[0].is_bold), *line.runs]
        else:
            joined.append(_Line([*line.runs], line.size))
    return joined
