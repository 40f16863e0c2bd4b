"""Whether a document has the sections that a policy asks for."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from acc_guard._checks.delivery.chat_headings import with_chat_headings
from acc_guard._checks.delivery.document import ASIDE, BOLD, CODE, LABEL, Block
from acc_guard._checks.delivery.policy import Policy
from acc_guard._records.verdict import Finding, error

_NUMBERING = re.compile(r"^(?:(?:section|part|chapter) )?(?:(?:\d+|[ivx]{1,4}|[a-h]|[一二三四五六七八九十]+) )+")
_CJK = re.compile(r"[\u3040-\u9fff]")
_LISTED = 8


@dataclass
class _Section:
    title: str
    level: int
    is_filled: bool = False
    parts: list["_Section"] = field(default_factory=list)


def check_sections(name: str, blocks: list[Block], policy: Policy) -> Iterator[Finding]:
    findings = list(_findings(name, blocks, policy))
    # Weaker signs of a heading are tried last, so that they cannot spoil an outline that will do.
    if findings and _count(chat := with_chat_headings(blocks)) >= _count(blocks):
        findings = list(_findings(name, chat, policy))
    yield from findings


def _count(blocks: list[Block]) -> int:
    return len(_filled(_main_sections(_outline(blocks)[0])))


def _filled(sections: list[_Section]) -> list[str]:
    """The titles of those with content. A repeated one counts once."""
    return list({_words(section.title): section.title[:40] for section in sections if section.is_filled}.values())


def _findings(name: str, blocks: list[Block], policy: Policy) -> Iterator[Finding]:
    root, every = _outline(blocks)
    main = _main_sections(root)
    # "Daily summary" as the title is not the section "Summary".
    title = every[0] if every and every[0].parts and main and every[0] is not main[0] else None
    named = [(section, _words(section.title)) for section in every] if policy.sections else []
    for wanted in policy.sections:
        words = _words(wanted)
        found = [section for section, own in named if own == words] or [
            section for section, own in named if section is not title and section.level != LABEL and _holds(own, words)
        ]
        if not found:
            yield error(
                "section_missing",
                f'{name}: it has no section "{wanted}".',
                f'Add a heading "{wanted}" with its content.',
            )
        elif not any(section.is_filled for section in found):
            yield error(
                "section_empty",
                f'{name}: the section "{wanted}" is empty.',
                "Write it, even if only to say that there is nothing to report.",
            )
    filled = _filled(main)
    if len(filled) < policy.min_sections:
        listed = f" ({', '.join(filled[:_LISTED])})" if filled else ""
        yield error(
            "too_few_sections",
            f"{name}: it has {len(filled)} of {policy.min_sections} sections with content{listed}.",
            f"Write {policy.min_sections - len(filled)} more, each under its own heading."
            if filled
            else 'Start each section with a heading on a line of its own, such as "## Summary" (<h2> in HTML, a '
            "heading style in Word), and put its content below.",
        )


def _outline(blocks: list[Block]) -> tuple[_Section, list[_Section]]:
    root = _Section("", ASIDE - 1)
    around, every = [root], []
    for block in blocks:
        if block.role == "heading":
            while around[-1] is not root and (
                around[-1].level >= block.level or ASIDE in (around[-1].level, block.level)
            ):
                around.pop()
            every.append(section := _Section(block.text, block.level))
            if block.level != ASIDE:
                around[-1].parts.append(section)
            around.append(section)
        # A bold line may be a statement as well as a heading, so it fills the real section above it.
        is_content = (
            block.level >= BOLD
            if block.role == "heading"
            else CODE in block.text or any(map(str.isalnum, block.text)) or not block.text.isascii()
        )
        if is_content and block.mark != "header":
            for outer in around:
                outer.is_filled = outer.is_filled or block.role != "heading" or outer.level < BOLD
    return root, every


def _main_sections(root: _Section) -> list[_Section]:
    """The top level under the title. Subsections do not make up for a missing section."""
    sections = _without_labels(root.parts)
    while len(sections) == 1 and sections[0].parts:
        sections = _without_labels(sections[0].parts)
    # A title with the sections under it, and an appendix of the title's rank.
    if len(sections) == 2 and len(inner := [part for part in sections[0].parts if part.level < BOLD]) > 2:
        return [*inner, sections[1]]
    return sections


def _without_labels(sections: list[_Section]) -> list[_Section]:
    """A bold byline above the first real heading is no section."""
    for weakest in (BOLD, LABEL):
        if stronger := [section for section in sections if section.level < weakest]:
            return stronger
    return sections


def _words(title: str) -> str:
    text = unicodedata.normalize("NFKC", title[:300]).casefold().replace("&", " and ").replace("'", "").replace("’", "")
    words = " ".join(re.findall(r"[^\W_]+", text))
    return _NUMBERING.sub("", words) or text


def _holds(title: str, wanted: str) -> bool:
    return wanted in title if _CJK.search(wanted) else f" {wanted} " in f" {title} "
