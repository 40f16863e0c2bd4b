"""Small, valid files of each format, made without an imaging or Office library."""

import base64
import io
import struct
import zipfile
import zlib

SECTIONS = ("Summary", "Sales", "Costs", "Risks", "Next steps")
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


def report(title="Daily report 2031-03-14", sections=SECTIONS, heading="## {name}", body="All is well."):
    parts = [f"{heading.format(name=name, n=n)}\n\n{body}\n" for n, name in enumerate(sections, 1)]
    return "\n".join([f"# {title}\n", *parts])


def png(width):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(width + 1))) + chunk(b"IEND", b"")


def archive(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return data.getvalue()


def paragraph(*runs, style=None, run_properties=""):
    properties = f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>' if style else ""
    texts = "".join(f"<w:r><w:rPr>{run_properties}</w:rPr><w:t>{run}</w:t></w:r>" for run in runs)
    return f"<w:p>{properties}{texts}</w:p>"


def docx(body, prolog=""):
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    # As Chinese Word writes it: the id is a number, and only the name says that it is a heading.
    styles = f'<w:styles {space}><w:style w:styleId="2"><w:name w:val="heading 2"/></w:style></w:styles>'
    document = f"{prolog}<w:document {space}><w:body>{body}</w:body></w:document>"
    return archive({"[Content_Types].xml": "<Types/>", "word/document.xml": document, "word/styles.xml": styles})


def pdf(content, stream_keys=b""):
    """Return a PDF of one page, which these operators draw."""
    font = b"<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources%s>>" % font,
        b"<</Length %d%s>>\nstream\n%s\nendstream" % (len(content), stream_keys, content),
    ]
    data, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return data + table + b"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(data)


PDF = pdf(b"BT /F1 12 Tf 50 700 Td (All is well.) Tj ET")
SCAN = pdf(b"q 600 0 0 780 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q")

# Each is 40 px wide and 8 high.
IMAGES = {
    "a.png": png(40),
    "a.jpg": base64.b64decode(
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////////////////////"
        "////////////////wAALCAAIACgBAREA/8QAFQABAQAAAAAAAAAAAAAAAAAAAAP/xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAEBAAA/"
        "AJgD/9k="
    ),
    "a.gif": base64.b64decode(
        "R0lGODdhKAAIAIAAAAAAAAAAACwAAAAAKAAIAAAIHwABCBxIsKDBgwgTKlzIsKHDhxAjSpxIsaLFixgpBgQAOw=="
    ),
    "lossy.webp": base64.b64decode("UklGRjIAAABXRUJQVlA4ICYAAADQAgCdASooAAgAPm0wlEckIyIhKqgAgA2JaQAAUfYAAP77nMAAAA=="),
    "lossless.webp": base64.b64decode("UklGRhoAAABXRUJQVlA4TA4AAAAvJ8ABAAcQEf0PRET/Aw=="),
    "alpha.webp": base64.b64decode(
        "UklGRlYAAABXRUJQVlA4WAoAAAAQAAAAJwAABwAAQUxQSAkAAAABBxAREYiI/gcAVlA4ICYAAADQAgCdASooAAgAPm0wlEckIyIhKqgA"
        "gA2JaQAAUfYAAP77nMAAAA=="
    ),
}
