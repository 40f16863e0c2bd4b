import json

import pytest

from acc_guard import Text
from tests.checks.delivery.samples import SCAN, SECTIONS, TOKEN, docx, paragraph, png, report

ALL = {"sections": SECTIONS, "min_sections": 5}
HEADINGS = [
    "## {name}",
    "# {name}",
    "### {name} ###",
    "##{name}",
    "## {n}. {name}",
    "## 📊 {name}:",
    "## {n}\ufe0f\u20e3 **{name}**",
    "## Part {n} - {name} (today)",
    "{name}\n-----",
    "**{name}**",
    "📊 **{name}**",
    "**{n}. {name}:**",
    "{n}. **{name}**",
    "{name}:",
    "【{name}】",
    "<h2>{name}</h2>",
    "📊 {name}",
    "{n}. {name}",
    "*{name}*",
    "=== {name} ===",
]


@pytest.mark.parametrize("heading", HEADINGS)
def test_headings_as_people_write_them(desk, heading):
    assert desk.of(report(heading=heading), **ALL) == []
    assert desk.of(report(heading=heading, sections=[name.upper() for name in SECTIONS]), **ALL) == []
    short = report(heading=heading, sections=SECTIONS[:4])
    assert desk.of(short, **ALL) == ["section_missing", "too_few_sections"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(desk, encoding, newline):
    def codes(text):
        return desk.of(text.replace("\n", newline).encode(encoding), sections=["概述", "风险"])

    assert codes(report(sections=["一、今日概述", "二、风险"])) == []
    faulty = report("2031年3月13日", ["概述"], body=f"{{{{ total }}}} {TOKEN}")
    assert codes(faulty) == ["stale_date", "section_missing", "placeholder", "secret"]


def as_html(sections):
    return "<h1>Report</h1>" + "".join(f"<h2>{name}</h2><p>{text}</p>" for name, text in sections.items())


def as_docx(sections):
    return docx("".join(paragraph(name, style="2") + paragraph(text) for name, text in sections.items()))


def as_bold_docx(sections):
    return docx("".join(paragraph(name, run_properties="<w:b/>") + paragraph(text) for name, text in sections.items()))


def as_json_list(sections):
    return json.dumps({"title": "Report", "sections": [{"title": k, "content": v} for k, v in sections.items()]})


WRITERS = [
    ("a.md", lambda sections: "".join(f"## {name}\n{text}\n<!-- note -->\n" for name, text in sections.items())),
    ("a.html", as_html),
    ("a.docx", as_docx),
    ("a.docx", as_bold_docx),
    ("a.json", lambda sections: json.dumps({"date": "2031-03-14", **sections})),
    ("a.json", as_json_list),
]


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_content_in_each_format(desk, name, write):
    whole = dict.fromkeys(SECTIONS, "Fine.")
    assert desk.of(write(whole), name, **ALL) == []
    assert desk.of(write(whole | {"Costs": " "}), name, **ALL) == ["section_empty", "too_few_sections"]
    assert desk.of(write(whole | {"Costs": "{{ costs }}"}), name, **ALL) == ["placeholder"]
    assert desk.of(write(whole | {"Costs": "TODO"}), name, **ALL) == ["placeholder"]
    assert desk.of(write(whole | {"Costs": TOKEN}), name, **ALL) == ["secret"]


@pytest.mark.parametrize(
    "body", ["```\nok\n```", "![](https://example.invalid/a.png)", "### Detail\n\nFine.", "**None**", "✅"]
)
def test_what_fills_a_section(desk, body):
    assert desk.of(report(body=body), **ALL) == []


def test_what_is_no_section(desk):
    three = SECTIONS[:3]
    assert desk.of(report(sections=three, body="### A\n\nx\n\n### B\n\nx"), min_sections=5) == ["too_few_sections"]
    assert desk.of(report(sections=three, body="```\n## Risks\nx\n```"), sections=["Risks"]) == ["section_missing"]
    assert desk.of(report("Daily risks", three), sections=["Risks"]) == ["section_missing"]


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("heading", ["{upper}", "📊 {name}", "{n}. {name}", "*{name}*", "=== {name} ==="])
@pytest.mark.parametrize("body", ["All is well.", "- one\n- two\n"])
def test_headings_in_a_chat_message(desk, heading, gap, body):
    parts = [f"{heading.format(name=s, upper=s.upper(), n=n)}\n{body}" for n, s in enumerate(SECTIONS, 1)]
    assert desk.of(gap.join(["DAILY REPORT", *parts]), **ALL) == []
    assert desk.of(gap.join(["DAILY REPORT\nBy Ops.", *parts[:4]]), min_sections=5) == ["too_few_sections"]


@pytest.mark.parametrize("bullet", ["1.", "✅"])
def test_a_list_is_not_sections(desk, bullet):
    text = "".join(f"{bullet} {name}\n" for name in SECTIONS) + "\nThat is all."
    [finding] = desk.check(Text(text), min_sections=2).findings
    assert ("0 of 2" in finding.message, "## Summary" in finding.remedy) == (True, True)


def test_a_bare_table_header_and_a_repeated_heading_add_nothing(desk):
    head = "| Item | Total |\n|---|---|\n"
    assert desk.of(report(body=head), sections=["Sales"]) == ["section_empty"]
    assert desk.of(report(body=head + "| Tea | 4 |"), **ALL) == []
    assert desk.of(report(sections=["Sales"] * 5), min_sections=2) == ["too_few_sections"]


@pytest.mark.parametrize(
    "wrap",
    [
        "```markdown\n{}\n```\n".format,
        "~~~md\n{}\n~~~".format,
        lambda text: "    " + text.replace("\n", "\n    "),
        lambda text: text.replace("\n", "\n    "),
    ],
)
def test_a_wrapped_report_is_not_code(desk, wrap):
    assert desk.of(wrap(report(body="```sh\necho {{ a }}\n```")), **ALL) == []
    assert desk.of(wrap(report(body="{{ total }}")), **ALL) == ["placeholder"]


def test_indentation_is_code_only_in_markdown(desk):
    text = "Sales\n\n    {{ total }}\n"
    assert (desk.of(text, "a.txt"), desk.of(text), desk.of("```jinja\n{{ total }}\n```")) == (["placeholder"], [], [])


@pytest.mark.parametrize(
    "row", ["| password | {} |", "| **DB password** | `{}` |", "| 密码 | {} |", "<td>Password</td><td>{}</td>"]
)
def test_a_secret_in_a_table_row(desk, row):
    assert desk.of(report(sections=["Access"], body=row.format("Tr0ub4dor9x"))) == ["secret"]
    assert desk.of(report(body=row.format("changed"))) == []


@pytest.mark.parametrize("link", ["![](a b.png)", '![x](a b.png "A")', "![[a b.png]]", "![[a b.png|300]]"])
def test_images_as_editors_link_them(desk, link):
    desk.write("a b.png", png(4))
    assert desk.of(report(body=link), min_width=5) == ["image_too_narrow"]
    assert desk.of(report(body=link), min_width=4) == desk.of(report(body=f"`{link}`"), min_width=5) == []


def test_what_cannot_be_checked_fails_closed(desk):
    assert desk.of(SCAN, "a.pdf", min_sections=1) == ["not_checkable"]
    assert desk.of(report(), schema={"type": "object"}) == ["not_checkable"]
    assert desk.of(b"II*\0" + bytes(40), "a.tif", min_width=10) == ["not_checkable"]
    assert desk.of(png(4), "a.png", min_sections=1) == []
    assert desk.check(desk.write("a.csv", "a,b\n1,2\n"), min_sections=1).ok


def test_a_schema_names_each_place_and_no_value(desk):
    schema = {"required": ["total"], "properties": {"rows": {"items": {"type": "integer"}}}}
    assert desk.of('{"total": 1, "rows": [1]}', "a.json", schema=schema) == []
    said = str(desk.check(Text('{"rows": [1, "private"]}'), schema=schema))
    assert ("total" in said, "$.rows[1]" in said, "private" in said) == (True, True, False)


@pytest.mark.parametrize(
    "body",
    [
        "Sales were {{ total }}.",
        "{% for row in rows %}",
        "Dear ${customer},",
        "Sales were {total:.2f}.",
        "销售额{total}元",
        "[Insert summary here]",
        "Signed, [Your Name]",
        "Due on [DATE].",
        "For [Company Name].",
        "Dear [Hiring Manager's Name],",
        "Call [Phone Number].",
        "<insert chart>",
        "Regards, <YOUR_NAME>",
        "Lorem ipsum dolor sit amet.",
        "TBD",
        "- TODO",
        "TODO: fill in",
        "Up by [TODO].",
        "[object Object]",
        "【待填写】",
        "[Open]({{url}})",
        "![Chart]({{url}})",
        "共 {{ 销售额 }} 元",
        "共{销售额}元",
        "尊敬的[姓名]，您好。",
        "截至XXXX年XX月XX日。",
        "Up by XX% this week.",
        "Sales were $X,XXX today.",
        "Date: YYYY-MM-DD",
        "Sales for [Month].",
        "Dear ${CUSTOMER_NAME},",
    ],
)
def test_placeholders(desk, body):
    assert desk.of(report(body=body)) == ["placeholder"]
    assert desk.of(report(body=body), allow_placeholders=True) == []


@pytest.mark.parametrize(
    "body",
    [
        "Use `{{ name }}` or ``[INSERT X]``.",
        "```jinja\n{{ name }} TODO: fill in\n```",
        "    {{ indented }}",
        "Set ${HOME} first.",
        "`curl -u admin:$PASS1 host`, `curl -u user:password host` and `mysql -u root -p shop2024`",
        r"So $\frac{{a}}{b}$ and $\text{销售额}$ hold, for $X$.",
        "Date format: YYYY-MM-DD",
        "Write dates as YYYY-MM-DD.",
        "| Field | Format |\n|---|---|\n| day | YYYY-MM-DD |",
        "Card XXXX-1234, size XXL, [重要] 通知。",
        "| Item | Value |\n|---|---|\n| password | rotated |\n| password | ******** |\n| tokens | 120345 |",
        "<code>{{ name }}</code> <!-- {{ note }} -->",
        "### TODO\n\n- Write the summary\n\nTODO: add details to the ticket",
        "**TODO**\n\n- Call the bank",
        "TODO\n\n- Call the bank",
        "We closed 3 TODO comments.",
        "| Task | State |\n|---|---|\n| Ship | TODO |",
        "- [x] Shipped\n- [ ] Billed\n- [X] Paid\n- [TODO] Call the bank",
        "See [1], [Smith 2020], [sic], [^2] and [Name et al., 2019].",
        "[Your account](https://example.invalid) and [insert coin][1]\n\n[1]: https://example.invalid",
        "GET /users/{id}/orders took 4 s; the set {a, b}; $x_{max} = \\frac{abc}{def}$.",
        'It returned {"a": {"b": 1}}, for <ops@example.invalid>, as List<Name>.',
        "The password policy changed, and each token expires. Token: expired. Password: required.",
        "Tokens: 1234567890123456, max_tokens=4096, password: 12-character minimum, Password: argon2id",
        "Key sk-****abcd, sk-proj-abc1...wxyz, ghp_" + "x" * 36 + ", api_key=[REDACTED], password: ********",
        "Set `API_KEY=$OPENAI_API_KEY`, `password=os.environ['P1']`, `Authorization: Bearer <token>`.",
        "`postgres://user:password@db/app` and `api_key = 'your-api-key-1234567890'`",
        "sk-learn-1-4-upgrade-notes, commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "https://example.invalid/a.pdf?sig=q7Rt2LmZ9vKp4XwB8nYc3HdF and /v1/q7Rt2LmZ9vKp4XwB8nYc3HdF",
        "To reset your password, the verification code is A1B2C3.",
        "A key starts with -----BEGIN PRIVATE KEY----- and is long.",
        "![](data:image/png;base64," + "Ab1/" * 100 + "EAA" + "Zx9" * 30 + ")",
    ],
)
def test_no_false_alarm(desk, body):
    assert desk.of(report(body=body)) == []


def test_an_open_value_is_only_a_warning(desk):
    verdict = desk.check(Text("Venue: TBD"))
    assert (verdict.ok, [finding.code for finding in verdict.findings]) == (True, ["open_value"])


@pytest.mark.parametrize(
    "form",
    [
        "sk-proj-{}",
        "密钥是ghp_{}",
        "```\nAPI_KEY={}\n```",
        "<!-- client_secret: {} -->",
        "**Password:** {}",
        '"password": "{}"',
        "密码：{}",
        "The password is {}.",
        "<password>{}</password>",
        "sshpass -p {} ssh app",
        "redis-cli -a {}",
        "app --password {}",
        "ghp\\_{}",
        "ghp_\u200b{}",
        "\x1b[1mghp_{}",
        "postgres://app:{}@db/app",
        "Authorization: Bearer {}",
        "Authorization: Bearer /{}",
        "Authorization: Bearer eyJrIjoi{}",
        "GRAFANA_API_KEY=eyJrIjoi{}",
        "postgres://app:eyJrIjoi{}@db/app",
        "curl -s -u admin:{} https://example.invalid",
        "`mysql -u root -p{} shop`",
        "https://hooks.slack.com/services/T01/B01/{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
    ],
)
def test_a_secret_is_found_and_never_quoted(desk, form):
    value = "q7Rt2LmZ9vKp4XwB8nYc3HdF"
    path = desk.write("a.md", "# Report\n\n" + form.format(value))
    verdict = desk.check(path)
    assert [finding.code for finding in verdict.findings] == ["secret"]
    assert value[:6] not in f"{verdict} {desk.guard.patterns()}"
    assert desk.codes(path, allow_secrets=True) == []


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("https://a.invalid/token?client_secret=T_I0PCPSBSX2496JJ2QITRRL_USVSWI7&a=b", True),
        ("client_secret=A8K2_J9X4_M7Q1_Z5W3", True),
        ('{"authorization":"Basic 49ukskkscbnesjzc9mm19r1c"}', True),
        ("{'Authorization': 'basic dxnlcjpwyxnzd29yza=='}", True),
        ("Authorization: Basic Ym9iOmFi", True),
        ("client_secret=CLIENT_SECRET_HERE", False),
        ("client_secret=AUTH0V2_K8S_CLIENT_SECRET", False),
        ("password=DB2_PASSWORD_FOR_E2E", False),
        ('{"authorization":"Basic authentication"}', False),
        ("Authorization: Basic auth", False),
    ],
)
def test_a_value_is_told_from_a_name_that_stands_for_it(desk, text, is_secret):
    assert desk.of(text) == ["secret"] * is_secret


def test_encoded_json_is_no_secret_by_itself(desk):
    assert desk.of("See https://example.com/orders?after=eyJpZCI6MTIzNDU2LCJwIjoyfQ for more.") == []


def test_secrets_in_data_and_from_the_environment(desk, monkeypatch):
    assert desk.of(f"name,key\nbot,{TOKEN}\n", "a.csv") == ["secret"]
    assert desk.of("It is q7Rt2LmZ9vKp4XwB.") == []
    monkeypatch.setenv("SHOP_API_KEY", "q7Rt2LmZ9vKp4XwB")
    assert desk.of("It is q7Rt2LmZ9vKp4XwB.") == ["secret"]
    monkeypatch.setenv("SHOP_PASSWORD", "purple-horse-staple")
    monkeypatch.setenv("SHOP_CREDENTIALS", "keys/shop-account.json")
    assert desk.of("It is purple-horse-staple.") == ["secret"]
    assert desk.of("It is in keys/shop-account.json.") == []


def test_word_splits_a_placeholder_among_runs_and_marks_code_by_font(desk):
    assert desk.of(docx(paragraph("Dear {", "{na", "me}}")), "a.docx") == ["placeholder"]
    assert desk.of(docx(paragraph("{{name}}", run_properties='<w:rFonts w:ascii="Consolas"/>')), "a.docx") == []
