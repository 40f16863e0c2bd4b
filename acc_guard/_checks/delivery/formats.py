"""Tells an artifact's format, and has the reader of that format turn it into a Document.

The readers are in ``markup.py``, ``data.py``, ``office.py``, ``pdf.py``, ``archives.py`` and ``images.py``. Each has
limits, and raises ``Unfit`` for an artifact that is past them, is not whole or cannot be read.
"""

import re
from collections.abc import Callable, Mapping

from acc_guard._checks.delivery import archives
from acc_guard._checks.delivery.artifact import HEAD, MEDIA_SUFFIXES, Artifact, Document, Unfit
from acc_guard._checks.delivery.data import read_csv, read_json, read_json_lines
from acc_guard._checks.delivery.images import WIDTH_READERS
from acc_guard._checks.delivery.markup import read_html, read_markdown, read_svg
from acc_guard._checks.delivery.office import read_office
from acc_guard._checks.delivery.pdf import read_pdf

MAX_TEXT = 10_000_000
PICTURES = frozenset({*WIDTH_READERS, "image", "SVG"})
OUTLINED = frozenset({"Markdown", "HTML", "JSON", "PDF", "docx", "pptx", "OpenDocument"})
"""These formats are documents, whose sections can be read."""
ARCHIVES = frozenset({"zip", "tar", "compressed"})
DATA = frozenset({"data", "CSV", "JSON Lines", "xlsx", "ods", "media", *ARCHIVES})
"""These formats are not documents."""

_MAGIC_BYTES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "PDF": rb"(?:\xef\xbb\xbf)?\s{0,100}%PDF-",
    "zip": rb"PK(?:\x03\x04|\x05\x06)",
    "compressed": rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ",
    "tar": rb".{257}ustar(?:\0| {2}\0)",
    "legacy Office": rb"\xd0\xcf\x11\xe0",
    "other archive": rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "database": rb"SQLite format 3\0|PAR1\x15",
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
    "CSV": ".csv .tsv",
    "JSON Lines": ".jsonl .ndjson",
    "data": ".log",
    "mail": ".eml",
    "media": " ".join(MEDIA_SUFFIXES),
}
_NOT_READ = {
    "legacy Office": "it is locked with a password, or in a format of Office 2003 or earlier",
    "RTF": "it is RTF, which is not read",
    "other archive": "it is an archive of another kind than zip, tar, gzip, bzip2 or xz",
    "database": "it is a database or a Parquet file, which is not read",
}
_TEXT_READERS: Mapping[str, Callable[[str], Document]] = {
    "JSON": read_json,
    "JSON Lines": read_json_lines,
    "CSV": read_csv,
    "HTML": read_html,
    "Markdown": read_markdown,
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


def read_document(artifact: Artifact) -> Document:
    """Return the artifact as a Document. Raises Unfit if it is blank, is not whole or cannot be read."""
    document = _read(artifact, _format_of(artifact))
    document.source = document.source or "\n".join(document.lines)
    # A page may have nothing but a script that draws it.
    is_drawn = document.format == "HTML" and "<script" in document.source.lower()
    may_be_blank = document.format in ("HTML", "CSV", "PDF", "OpenDocument", "ods", *_MAIN_PARTS.values())
    if may_be_blank and not is_drawn and all(block.mark == "sheet" for block in document.blocks):
        raise Unfit("empty", "it is blank")
    return document


def _read(artifact: Artifact, kind: str) -> Document:
    if kind in _NOT_READ:
        raise Unfit("not_checkable", _NOT_READ[kind])
    if kind in WIDTH_READERS:
        return Document(kind, width=WIDTH_READERS[kind](artifact))
    if kind == "PDF":
        return read_pdf(artifact)
    if kind == "zip":
        return _read_zip(artifact)
    if kind in ARCHIVES:
        members = archives.tar_members if kind == "tar" else archives.compressed_members
        return Document(kind, members=members(artifact))
    if kind == "mail":
        return Document(kind, source=artifact.decode(artifact.whole(MAX_TEXT)), members=archives.mail_parts(artifact))
    if kind not in (*_TEXT_READERS, "SVG", "data", "text"):
        return Document(kind)
    text = artifact.decode(artifact.whole(MAX_TEXT))
    if kind == "SVG":
        return read_svg(text)
    if kind == "Markdown" and artifact.suffix in (".txt", ".text"):
        return read_markdown(text, indents_code=False)
    try:
        return _TEXT_READERS[kind](text) if kind in _TEXT_READERS else Document(kind, source=text)
    except Unfit as unfit:
        if unfit.code != "malformed" or (artifact.suffix and not artifact.depth):
            raise
    # It only began like JSON and no name promised that, or it is a packed program's JSON with comments.
    return Document("text", source=text) if artifact.depth else read_markdown(text)


def _read_zip(artifact: Artifact) -> Document:
    with archives.opened_zip(artifact) as archive:
        names, named = set(archive.namelist()), _FORMAT_BY_SUFFIX.get(artifact.suffix)
        if kind := next((kind for part, kind in _MAIN_PARTS.items() if part in names), None):
            if named in _MAIN_PARTS.values() and named != kind:
                raise Unfit("malformed", f"it is named {artifact.suffix} but is a {kind} file")
            return read_office(artifact, archive, kind)
        if names >= {"mimetype", "content.xml"}:
            return read_office(artifact, archive, "OpenDocument")
    if named in _MAIN_PARTS.values() and "[Content_Types].xml" not in names:
        raise Unfit("malformed", f"it is named {artifact.suffix} but holds no Office document")
    if "[Content_Types].xml" in names and any(name.startswith(("word/", "xl/", "ppt/")) for name in names):
        raise Unfit("not_checkable", "it is a kind of Office file that is not read, such as xlsb")
    return Document("zip", members=archives.zip_members(artifact))


def is_picture(artifact: Artifact) -> bool:
    return not is_blank(artifact) and _format_of(artifact) in PICTURES


def is_blank(artifact: Artifact) -> bool:
    """Return whether the artifact holds nothing but a byte-order mark and white space."""
    return artifact.size <= HEAD and not artifact.decode(artifact.read(0, HEAD)).strip()


def _format_of(artifact: Artifact) -> str:
    """Return the format that the content shows, since a JPEG called .png still opens.

    The name says only what kind of file it must at least be.
    """
    head, named = artifact.read(0, HEAD), _FORMAT_BY_SUFFIX.get(artifact.suffix)
    found = next((kind for kind, magic in _MAGIC_BYTES.items() if re.match(magic, head, re.S)), None)
    if named == "PDF" and b"%PDF-" in head[:1024]:
        found = "PDF"
    if named in _BINARY and (found is None or _family(found) != _family(named)):
        raise Unfit("malformed", f"it is named {artifact.suffix} but is not a {named} file")
    if found and not artifact.is_text:
        return found
    text = artifact.decode(head)
    if named in ("CSV", "media") and re.match(_OPENINGS["HTML"], text.lstrip()):
        raise Unfit("malformed", f"it is named {artifact.suffix} but is a web page")
    # Exports leave a stray NUL in text; binary data has control characters all through it.
    is_binary = len(re.findall("[\0-\x08\x0e-\x19]", text)) > len(text) / 50 and not artifact.is_text
    if is_binary or (named == "media" and b"\0" in head):
        if named in _TEXT_READERS:
            raise Unfit("malformed", f"it is named {artifact.suffix} but is not text")
        return named if named == "media" else "binary"
    # In an archive, a file with no suffix is a program or its settings rather than a report.
    if named or artifact.suffix or artifact.depth:
        # Text that is named as sound or video is searched all the same.
        return named if named and named != "media" else "text"
    return next((kind for kind, opening in _OPENINGS.items() if re.match(opening, text.lstrip())), "Markdown")


def _family(kind: str) -> str:
    return "image" if kind in PICTURES else "zip" if kind in ("legacy Office", *_MAIN_PARTS.values()) else kind
