"""Telling an artifact's format, and reading it as a Document."""

import re
from collections.abc import Callable, Mapping

from acc_guard._checks.delivery.archives import opened_archive
from acc_guard._checks.delivery.artifact import Artifact, Unfit
from acc_guard._checks.delivery.document import Document
from acc_guard._checks.delivery.images import WIDTH_READERS
from acc_guard._checks.delivery.markup import read_html, read_markdown
from acc_guard._checks.delivery.office import MAIN_PARTS, read_office
from acc_guard._checks.delivery.structured import read_json
from acc_guard._textfile import encoding_of

MAX_TEXT = 10_000_000
PICTURES = frozenset({*WIDTH_READERS, "image", "SVG"})
OUTLINED = frozenset({"Markdown", "HTML", "docx", "JSON"})
"""The formats whose sections can be read."""
DATA = frozenset({"data", "xlsx", "zip", "media"})
"""The formats that are not documents."""

_HEAD = 4096
_PDF_TAIL = 1_000_000
_MAGIC = {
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
_NAMED = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BINARY = frozenset({*WIDTH_READERS, "PDF", "zip", *MAIN_PARTS.values()})
# For text with no name to go by.
_OPENINGS = {
    "SVG": r"(?:<\?xml[^>]*>\s*)?<svg\b",
    "HTML": r"(?i)(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body)\b",
    "JSON": r'\{\s*["}]|\[\s*(?:[{\]]|\[\s*[\[{"\d]|"[^"\n]*"\s*[,\]]|-?[\d.]+\s*,[\d\s.,-]*\]?\s*$)',
}
_TEXT_READERS: Mapping[str, Callable[[str], Document]] = {
    "JSON": read_json,
    "HTML": read_html,
    "Markdown": read_markdown,
}


def read(artifact: Artifact, *, needs_text: bool) -> Document:
    """Raises Unfit when it is not whole, or is past a limit and ``needs_text``."""
    kind = _format_of(artifact)
    if kind in WIDTH_READERS:
        return Document(kind, width=WIDTH_READERS[kind](artifact))
    if kind == "PDF":
        _require_pdf_end(artifact)
    if kind == "zip":
        return _read_archive(artifact, needs_text)
    if kind not in (*_TEXT_READERS, "SVG", "data", "text") or not (needs_text or kind == "JSON"):
        return Document(kind)
    text = _decoded(artifact.whole(MAX_TEXT), is_utf8=artifact.is_text)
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
    """A byte-order mark and white space are no content."""
    return artifact.size <= _HEAD and not _decoded(artifact.read(0, _HEAD), is_utf8=artifact.is_text).strip()


def _format_of(artifact: Artifact) -> str:
    """The content decides, since a JPEG called .png still opens. The name says what it must at least be."""
    head, named = artifact.read(0, _HEAD), _NAMED.get(artifact.suffix)
    found = next((kind for kind, magic in _MAGIC.items() if re.match(magic, head, re.S)), None)
    if named == "PDF" and b"%PDF-" in head[:1024]:
        found = "PDF"
    if named in _BINARY and (found is None or _family(found) != _family(named)):
        raise Unfit("malformed", f"it is named {artifact.suffix} but is not a {named} file")
    if found and not artifact.is_text:
        return found
    text = _decoded(head, is_utf8=artifact.is_text)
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
    return "image" if kind in PICTURES else "zip" if kind in ("legacy Office", *MAIN_PARTS.values()) else kind


def _decoded(data: bytes, *, is_utf8: bool) -> str:
    try:
        text = data.decode("utf-8-sig" if is_utf8 else encoding_of(data), "replace" if is_utf8 else "strict")
    except UnicodeDecodeError:
        text = _guessed(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _guessed(data: bytes) -> str:
    """A stray byte, or a Windows code page: Chinese if its characters come in runs, else Western."""
    text = data.decode(encoding_of(data), "replace")
    if encoding_of(data) != "utf-8-sig" or text.count("\ufffd") * 4 < len(text) - len(text.encode("ascii", "ignore")):
        return text
    return data.decode("gb18030" if re.search(rb"[\xa1-\xfe]{4}", data) else "cp1252", "replace")


def _require_pdf_end(artifact: Artifact) -> None:
    """Any bytes may follow the end mark but more objects: an updated or linearized PDF has earlier marks."""
    _, mark, after = artifact.read(artifact.size - _PDF_TAIL, _PDF_TAIL).rpartition(b"%%EOF")
    if not mark or re.search(rb"\d \d{1,5} obj\b", after):
        raise Unfit("cut_short", "the PDF has no end mark")


def _read_archive(artifact: Artifact, needs_text: bool) -> Document:
    with opened_archive(artifact) as archive:
        names = set(archive.namelist())
        kind = next((kind for part, kind in MAIN_PARTS.items() if part in names), None)
        if kind is not None:
            return read_office(archive, kind) if needs_text else Document(kind)
        if _NAMED.get(artifact.suffix) in MAIN_PARTS.values() and "[Content_Types].xml" not in names:
            raise Unfit("malformed", f"it is named {artifact.suffix} but holds no Office document")
        return Document("packaged document" if names & {"mimetype", "[Content_Types].xml"} else "zip")
