import re
from dataclasses import replace

import pytest

from acc_guard._records.errors import InputError
from acc_guard._workspace import notebook_sync, writing
from acc_guard._workspace.notebook_document import render
from acc_guard._workspace.notebook_sync import take_in, write
from acc_guard._workspace.writing import Backups
from tests.workspace.notebook.entries import SECRET, THEIRS, batch_of, fail, problem


class Desk:
    def __init__(self, folder, repository):
        self.folder, self.repository, self.path = folder, repository, folder / "memory/error-notebook.md"

    @property
    def text(self):
        return self.path.read_text("utf-8")

    @property
    def entries(self):
        return self.repository.notebook.all()

    @property
    def backups(self):
        return [path.read_bytes() for path in sorted(self.folder.rglob("*.bak"))]

    def save(self, text, encoding="utf-8"):
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_bytes(text.encode(encoding))

    def change(self, old, new):
        assert old in self.text
        self.save(self.text.replace(old, new, 1))

    def edit(self, **fields):
        self.repository.notebook.edit(self.entries[0].id, lambda entry: replace(entry, **fields))

    def sync(self):
        """Every sync is followed by one that must change nothing."""
        written, entries = write(self.folder, self.repository, "main", Backups(self.folder / "store")), self.entries
        again = write(self.folder, self.repository, "main", Backups(self.folder / "store"))
        assert (again.changed, again.notes, self.entries) == (False, (), entries)
        return " ".join(written.notes)


@pytest.fixture
def empty(tmp_path, repository):
    return Desk(tmp_path, repository)


@pytest.fixture
def desk(empty):
    empty.repository.notebook.add(problem(fix="Wait", symptoms=("It hangs",)))
    empty.sync()
    return empty


def test_no_entries_no_file(empty):
    empty.sync()
    assert list(empty.folder.iterdir()) == []


def test_an_edit_in_the_file_is_taken_in(desk):
    assert desk.text == render(desk.entries)
    desk.change("- Why 2: (open)", f"- Why 2: {SECRET} expired")
    desk.change("❌ Not fixed", "Fixed")
    assert "Took in 1" in desk.sync()
    assert (desk.entries[0].whys, desk.entries[0].status) == (("", "[REDACTED] expired"), "fixed")
    assert (f"{SECRET} expired" in desk.text, desk.backups) == (True, [])


def test_a_draft_is_a_draft_until_the_file_is_edited(empty):
    fail(empty.repository)
    empty.sync()
    fail(empty.repository, times=1, context="in March")
    empty.sync()
    assert empty.entries[0].draft
    fail(empty.repository, times=1, context="in April")
    empty.change("**Fix**:", "**Fix**: Ask")
    empty.sync()
    assert [(each.draft, each.fix, each.symptoms) for each in empty.entries] == [
        (False, "Ask", ("in March", "in April"))
    ]


def test_a_stale_file_undoes_no_later_edit(desk):
    untouched = desk.text
    desk.change("- Wait", "- Resume")
    edited = desk.text
    desk.sync()
    desk.edit(fix="Split the file")
    for stale in (untouched, edited):
        desk.save(stale)
        desk.sync()
        assert (desk.entries[0].fix, desk.entries[0].notes) == ("Split the file", {})


def test_edits_on_both_sides_are_all_kept(desk):
    desk.edit(fix="Split the file", whys=("a",), status="pending")
    desk.change("- Wait", "- Resume")
    desk.change("Why 2: (open)", "Why 2: b")
    assert "edited in the store too (fix)" in desk.sync()
    (entry,) = desk.entries
    assert (entry.fix, entry.whys, entry.status) == ("Split the file", ("a", "b"), "pending")
    assert entry.notes == {"Other version of fix": "Resume"}


def test_a_forgotten_entry_stays_forgotten(desk):
    stale = desk.text
    desk.repository.notebook.delete(desk.entries[0].id)
    desk.sync()
    assert ("Upload" in desk.text, desk.backups) == (False, [])
    desk.save(stale := stale.replace("Wait", "Resume"))
    assert "forgotten" in desk.sync()
    assert (desk.entries, desk.backups) == ([], [stale.encode()])


def test_an_edit_follows_an_entry_that_was_linked_since(desk):
    pattern = fail(desk.repository, times=1)
    desk.repository.notebook.move(desk.entries[0], "0123456789ab", pattern.id)
    desk.change("Wait", "Resume")
    desk.sync()
    assert [(each.id, each.fix) for each in desk.entries] == [("0123456789ab", "Resume")]


def test_added_entries_get_numbers(desk):
    copy = desk.text[desk.text.index("###") :].replace("Upload fails", "A copy")
    desk.save(f"{desk.text}\n{copy}\n### Disk is full\nSymptoms: no space\nFix: prune\n\n## Problem 2: Two\nFix: x\n")
    assert "Number 1 was taken" in desk.sync()
    assert [each.title for each in desk.entries] == ["Upload fails", "Two", "A copy", "Disk is full"]


def test_an_entry_that_lost_its_comment_is_not_doubled(desk):
    before = desk.entries[0]
    desk.save(re.sub("<!--.*\n", "", desk.text).replace("**Prevention**:", "**Prevention**: Check"))
    desk.sync()
    assert [replace(each, updated=before.updated) for each in desk.entries] == [replace(before, prevention="Check")]


def test_text_outside_the_entries_stays(desk):
    desk.change("# Error notebook\n", "# Ours\n\nRead on Mondays.\n")
    desk.save(desk.text + "\n## Ideas\n```\nnever closed\n")
    desk.sync()
    assert desk.text.index("Read on Mondays") < desk.text.index("Problem 001") < desk.text.index("never closed\n```")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: text.index("ait\n")],
        lambda text: text.replace("- Wait", "```"),
        lambda text: text.replace("### Problem 002: Other\n", ""),
    ],
)
def test_a_damaged_file_harms_no_entry(desk, damage):
    desk.repository.notebook.add(problem("Other", fix="Think"))
    desk.sync()
    before, broken = desk.entries, damage(desk.text)
    desk.save(broken)
    assert "not taken in" in desk.sync()
    assert (desk.entries, desk.text, desk.backups) == (before, render(before), [broken.encode()])


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_file_of_theirs_is_imported_and_backed_up(empty, encoding, newline):
    empty.save(theirs := THEIRS.replace("\n", newline), encoding)
    assert ".bak" in empty.sync()
    assert ([each.number for each in empty.entries], empty.backups) == ([1, 2], [theirs.encode(encoding)])
    added = re.compile(r"<!-- acc-guard.*\n|Edit an entry here.*\n\n")
    assert (added.sub("", empty.text), newline.encode() in empty.path.read_bytes()) == (THEIRS, True)


def test_our_file_is_backed_up_before_it_leaves_a_code_page(desk):
    desk.save(re.sub("[🟡🟢🔴❌] ", "", desk.text).replace("Wait", "先等待网关恢复，然后重新上传"), "gbk")
    before = desk.path.read_bytes()
    desk.sync()
    assert ("先等待网关恢复" in desk.text, desk.backups) == (True, [before])


def test_a_file_that_was_imported_before_undoes_nothing(empty):
    empty.save(THEIRS)
    take_in(THEIRS, replace(batch_of(THEIRS), origin=str(empty.path.resolve())), empty.repository, dry_run=False)
    empty.edit(fix="Use a key")
    empty.repository.notebook.delete(empty.entries[1].id)
    empty.sync()
    assert [(each.fix, each.notes) for each in empty.entries] == [("Use a key", {})]


def test_a_save_during_the_sync_is_not_lost(desk, monkeypatch):
    desk.edit(status="fixed")
    encoded = notebook_sync._encoded

    def save_first(*arguments):
        monkeypatch.setattr(notebook_sync, "_encoded", encoded)
        desk.change("Wait", "Resume")
        return encoded(*arguments)

    monkeypatch.setattr(notebook_sync, "_encoded", save_first)
    desk.sync()
    assert (desk.entries[0].fix, desk.entries[0].status) == ("Resume", "fixed")


def test_an_entry_that_is_appended_to_the_replaced_file_is_not_lost(desk, monkeypatch):
    desk.edit(status="fixed")
    with desk.path.open("a") as agent:
        late = "\n### Problem 2: Late\nFix: x\n"
        monkeypatch.setattr(writing.time, "sleep", lambda _: agent.closed or (agent.write(late), agent.close()))
        desk.sync()
    assert [each.title for each in desk.entries] == ["Upload fails", "Late"]


def test_a_file_past_the_limit_is_refused(empty):
    empty.save("x" * (writing.MAX_BYTES + 1))
    with pytest.raises(InputError, match="larger than"):
        empty.sync()


TABLE = "| Step | See |\n|---|---|\n| Retry | [the guide](https://example.com/guide) |"
WORDS = ["Authorization: Bearer header is required", "api_key=os.environ.get", "a\xa0b \u200d <b>c</b>  ", TABLE]


@pytest.mark.parametrize("words", WORDS)
@pytest.mark.parametrize("place", ["# Error notebook", "- Wait", "❌ Not fixed"])
def test_a_persons_words_stay_as_they_are(desk, words, place):
    own = {"# Error notebook": f"{place}\n\n{words}", "- Wait": words}.get(place, f"{place}\n\n## Ideas\n{words}")
    desk.change(place, own)
    desk.sync()
    assert (own in desk.text, desk.backups) == (True, [])
    desk.edit(prevention="Check", whys=("a",), title="Upload stalls")
    desk.sync()
    assert (own in desk.text, "- Check" in desk.text, "- Why 1: a" in desk.text, desk.backups) == (True, True, True, [])


def test_words_that_were_redacted_can_be_edited_again(desk):
    desk.change("Wait", f"Use {SECRET}")
    assert "may hold a secret" in desk.sync()
    desk.change("Use", "Rotate")
    desk.sync()
    assert (desk.entries[0].fix, desk.entries[0].notes) == ("Rotate [REDACTED]", {})
    assert SECRET not in str(list(desk.repository.records.scan("")))


@pytest.mark.parametrize("words", WORDS)
@pytest.mark.parametrize("forgets", [False, True])
def test_words_that_have_to_go_are_backed_up(desk, words, forgets):
    desk.change("- Wait", words)
    desk.sync()
    before = desk.path.read_bytes()
    desk.repository.notebook.delete(desk.entries[0].id) if forgets else desk.edit(fix="Resume")
    assert "is kept in" in desk.sync()
    assert (desk.text, desk.backups) == (render(desk.entries), [before])


def test_an_entry_in_a_persons_own_shape_keeps_it(desk):
    own = f"Symptoms: no space\nFix:\n\n{TABLE}"
    desk.save(f"{desk.text}\n## Problem 2: Disk is full\n{own}\n\n---\n")
    desk.sync()
    assert (own in desk.text, desk.text.endswith("Not fixed\n\n---\n"), desk.backups) == (True, True, [])
