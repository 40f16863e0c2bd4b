"""Writes a report in each format, with the library that people use for it."""

import csv
import io
import json

import docx
import openpyxl
import pptx
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate

from tests.checks.delivery.samples import SECTIONS, archive

TITLE = "Daily report 2031-03-14"
WHOLE = dict.fromkeys(SECTIONS, "All is well.")


def saved(document):
    data = io.BytesIO()
    document.save(data)
    return data.getvalue()


def word(title=TITLE, sections=WHOLE):
    document = docx.Document()
    document.add_heading(title, 0)
    for name, text in sections.items():
        document.add_heading(name, 1)
        document.add_paragraph(text)
    return document


def slides(title=TITLE, sections=WHOLE):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = title
    for name, text in sections.items():
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = name, text
    return deck


def workbook(title=TITLE, sections=WHOLE):
    book = openpyxl.Workbook()
    book.active.append([title])
    for name, text in sections.items():
        book.create_sheet(name).append([text])
    return book


def as_pdf(title=TITLE, sections=WHOLE, heading="Heading2", **options):
    data, styles = io.BytesIO(), getSampleStyleSheet()
    story = [Paragraph(title, styles["Title"])]
    for name, text in sections.items():
        story += [Paragraph(name, styles[heading]), Paragraph(text, styles["Normal"])]
    SimpleDocTemplate(data, **options).build(story)
    return data.getvalue()


def as_html(title=TITLE, sections=WHOLE):
    body = "".join(f"<h2>{name}</h2><p>{text}</p>" for name, text in sections.items())
    return f"<!doctype html><html><head></head><body><h1>{title}</h1>{body}</body></html>".encode()


def as_csv(title=TITLE, sections=WHOLE):
    text = io.StringIO()
    csv.writer(text).writerows([[title], ["Area", "Note"], *sections.items()])
    return text.getvalue().encode()


def as_json_lines(title=TITLE, sections=WHOLE):
    return "".join(json.dumps({"area": name, "note": text}) + "\n" for name, text in sections.items()).encode()


WRITERS = {
    "a.pdf": as_pdf,
    "a.docx": lambda **parts: saved(word(**parts)),
    "a.pptx": lambda **parts: saved(slides(**parts)),
    "a.xlsx": lambda **parts: saved(workbook(**parts)),
    "a.html": as_html,
    "a.zip": lambda **parts: archive({"out/report.pdf": as_pdf(**parts), "out/totals.csv": "a,b\n1,2\n"}),
    "a.csv": as_csv,
    "a.jsonl": as_json_lines,
}
