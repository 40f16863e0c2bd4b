"""Finding file paths and URLs in prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# A bare word with any other ending is more likely code or a domain.
_EXTENSIONS = """
    md markdown txt rst csv tsv json jsonl yaml yml toml ini cfg conf xml html htm css scss pdf doc docx xls xlsx ppt
    pptx odt rtf tex epub png jpg jpeg gif webp svg bmp tiff mp3 mp4 wav mov zip tar gz tgz py ipynb js jsx mjs ts tsx
    vue go rs java kt rb php cpp hpp cs swift sh ps1 bat sql db sqlite parquet pkl log ics eml patch diff mmd drawio tf
"""
_FILE = (
    rf"\.(?i:{'|'.join(_EXTENSIONS.split())})$|[/\\][^/\\]*\.[A-Za-z]\w{{0,7}}$|\w[/\\]$"
    r"|(?:^|[/\\])(?:Dockerfile|Makefile|README|LICENSE|\.env|\.gitignore)$"
)
_TOKEN = re.compile(
    r"\[[^\[\]\n]{0,200}\]\(<?(?P<link>[^()<>\s]{1,500})>?\)"
    r"|(?P<url>https?://[^\s<>\"'`\u3000-\u9fff\uff00-\uffef]{1,1000})"
    r"|`(?P<code>[^`\n]{1,500})`"
    r"|(?<!\w)[\"“'《](?P<quoted>[^\"“”'《》\n]{1,300}\.\w{1,8})[\"”'》]"
    r"|(?<![\w./\\~@-])(?P<bare>(?:[A-Za-z]:)?[\w./\\~+-]{1,300}+)(?![@(])"
)
_LIBRARY = re.compile(r"[A-Z][A-Za-z0-9]*\.js|(?:node|next|vue|react)\.js")


@dataclass(frozen=True, slots=True)
class Reference:
    text: str
    is_url: bool
    start: int
    end: int


def references(text: str) -> Iterator[Reference]:
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        value, start, end = token[kind or 0], token.start(), token.end()
        if re.match(r"https?://\S+$", value):
            yield Reference(_without_punctuation(value), True, start, end)
            continue
        value = re.sub(r"^(?:file://|sandbox:)|(?<=\w):\d+(?:-\d+)?$", "", value)
        if kind == "bare":
            # Chinese has no spaces, so the path ends with its extension.
            value = re.sub(r"(\.[A-Za-z0-9]{1,8})[\u4e00-\u9fff][^/]*$", r"\1", value).rstrip(".")
        if _is_file(value, kind == "bare"):
            yield Reference(value, False, start, end)


def _is_file(value: str, bare: bool) -> bool:
    if not re.search(_FILE, value) or re.search(r"[*<>{}|=$]|://|^\.\w+$(?<!env)(?<!gitignore)", value):
        return False
    # `python run.py` is a command, and Node.js a name.
    is_command = re.match(r"(?:python\d?|node|bash|sh|pytest|cat|npm|git|pip|ls|rm|cd|go|make|curl|uv) ", value)
    return not is_command and not (bare and _LIBRARY.fullmatch(value))


def _without_punctuation(url: str) -> str:
    url = url.rstrip(".,;:!?*_]")
    return url[:-1].rstrip(".,") if url.endswith(")") and url.count(")") > url.count("(") else url
