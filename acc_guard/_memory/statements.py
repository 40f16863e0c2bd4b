"""Reads a text as a statement: the words that carry its meaning, its values, and what it denies. It does no I/O.

A wrong merge loses a fact, so texts are split here in a way that keeps the paths, numbers, signs and clause breaks that
a search drops.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from acc_guard._words import UNSPACED, stem

_INFLECTION = re.compile(r"(?:ie[sd]|y(?:ing)?|e[sd]?|ings?|ments?|s)$")


@lru_cache(maxsize=65536)
def base_form(word: str) -> str:
    """Return a form that is equal for the inflections of an English word.

    It is the stem with any suffix that makes another word, since "production" and "product" must not merge.
    """
    if not word.isascii() or (len(word) <= 3 and word.endswith("s")):  # "dns" and "tls" are no plurals.
        return word
    root = stem(word)
    suffix = _INFLECTION.sub("", word[len(root) :]) if word.startswith(root) else ""
    return root + suffix if len(suffix) > 1 else root


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _base_forms(words: str) -> frozenset[str]:
    return frozenset(map(base_form, words.split()))


def _rows(table: str) -> list[str]:
    return [row.strip() for row in re.split("[;\n]", table) if row.strip()]


FILLERS = _word_set("""
    a an the and as at be been being am is are was were by do does did for in into of on onto to with it its s ll ve re
    that this these those there here then than so too just very really quite please kindly always must should shall
    will would can could may have has had need needs ought i we you my our your us me any all every each ever both make
    sure ensure remember note lesson learned learnt rule decision decided tip reminder important fyi now currently again
    still already actually simply definitely absolutely entire whole full get gets got one per which from under 的 地 得
    了 着 过 吗 呢 吧 啊 请 要 都 也 就 还 先 再 是 在 把 将 被 会 应 需 很 和 与 及 个 这 那 该 我 你 们 时 里 中 为 于
    对 必须 一定 务必 总是 始终 永远 应该 应当 需要 记得 记住 注意 全部 所有 一律 每次 任何 已经 目前 现在 千万 绝对
    进行 一下 一遍 时候 可以 非常 一个 教训 经验 确保 首先 都要 统一 改成 改为 改到
""")
"""These words change nothing that a fact says."""

_PREPOSITIONS = _word_set("from by to for in on with into at 被")
"""These light words give the next word its role."""
_PERSONS = {**dict.fromkeys(("i", "my", "me", "我"), 1), **dict.fromkeys(("you", "your", "你"), 2)}

NEGATORS = _word_set("""
    not no never none nobody nothing neither nor cannot dont avoid avoids avoiding without instead rather 不 别 勿 没 无
    未 不要 不能 不得 不可 不可以 不应 不该 不准 不许 不用 不必 不再 无需 无法 没有 切勿 严禁 禁止 避免 绝不 从不
""")

_QUALIFIERS = _base_forms("""
    also
    if unless except only when until while sometimes usually rarely seldom often maybe might probably almost some most
    or staging production development test local remote internal external primary replica old legacy backup he she they
    如果 除非 除了 只 仅 有时 可能 或 生产 测试环境 开发 预发 本地
""")
"""With one of these words, a text holds for other cases than without it."""

_LABELS = _base_forms("""
    invoice order ticket issue pr bug case job run build task step item note customer user account room server node host
    worker shard sprint chapter page row line record entry batch number id request commit incident episode fact day week
    订单 发票 工单 编号 第 任务 用户 客户 问题 #
""")
"""A number after one of these words says which thing is meant."""

_SETTINGS = _base_forms(
    "port version v python java limit timeout level size about around over under max min only to is at"
)
"""A number after one of these words is a value."""

_SAME = """
    run execute ran 运行 执行 跑; use uses utilize 使用 用 采用; delete remove erase 删除 删掉 移除
    check verify validate 检查 核对; prefer like favor favour 喜欢 偏好 偏爱
    store keep kept save live locate 保存 存放 存储 放; new latest newest 新 最新; big large huge; small tiny little
    short brief concise 简短 简洁; answer reply response respond 回答 回复; folder directory dir
    production prod 生产 生产环境 线上; development dev; database db 数据库; config configuration settings
    repository repo; send sent; write wrote written; build built; start begin launch 启动; restart reboot
    change modify edit 修改 更改; error failure; doc documentation; app application; second sec; minute min mins
    hour hr; because since 因为 由于; happen occur held; 文件夹 目录; 部署 上线; 设置 设 设定; when whenever
"""
_OPPOSITE = """
    before prior 之前 以前 前 / after 之后 以后 后
    enable activate 启用 开启 打开 / disable deactivate off 禁用 关闭 停用
    allow permit 允许 / forbid forbidden deny prohibit ban disallow block 拒绝; include 包含 包括 / exclude omit 排除
    increase raise 增加 提高 / decrease reduce lower 减少 降低; true yes / false
    required mandatory 必填 / optional 可选; public 公开 / private 私有; safe 安全 / unsafe dangerous 危险
    accept approve / reject refuse; up 上 / down 下; open / close
    succeed succeeded pass success work 成功 / fail broken 失败
    more higher above 高 多 / less fewer below 低 少; first / last; fast quick 快 / slow 慢
    maximum max 最大 最多 / minimum 最小 最少; good / bad; early earlier / late later
    sync synchronous 同步 / async asynchronous 异步; ascending 升序 / descending 降序; love / hate dislike 讨厌
"""
_VALUES = """
    monday mon 周一 星期一; tuesday tue 周二 星期二; wednesday 周三 星期三; thursday thu 周四 星期四
    friday fri 周五 星期五; saturday 周六 星期六; sunday 周日 周天 星期日 星期天; weekend 周末; weekday 工作日; january
    february; march; april; june; july; august; september; october; november; december; hourly 每小时; daily 每天 每日
    nightly; weekly 每周; monthly 每月; yearly annually 每年; morning 上午 早上; afternoon 下午; evening 晚上; noon 中午
    midnight 午夜; pm; utc; once; 2 two twice; 3 three; 4 four; 5 five; 6 six; 7 seven; 8 eight; 9 nine; 10 ten
    11 eleven; 12 twelve; 15 fifteen; 20 twenty; 30 thirty; 40 forty; 50 fifty; 60 sixty; 90 ninety; 100 hundred
    1000 thousand; 0 zero
"""

_SYNONYMS = {base_form(word): base_form(row.split()[0]) for row in _rows(_SAME) for word in row.split()}
SIDES = {
    base_form(word): (base_form(row.split()[0]), side)
    for row in _rows(_OPPOSITE)
    for side, words in enumerate(row.split("/"))
    for word in words.split()
}
"""This maps a word that has an opposite to the pair's name, and to which of the two it is."""
VALUES = {base_form(word): row.split()[0] for row in _rows(_VALUES) for word in row.split()}
UNITS = _base_forms("ms millisecond second minute hour day week month year kb mb gb tb 秒 分钟 小时 天")
"""After a number, these words are part of its value."""

_COMPOUNDS = _word_set("""
    不同 不断 不仅 不过 不错 特别 分别 区别 级别 类别 识别 别人 别名 未来 无论 无线 前端 后端 后台 当前 然后 最后 下载
    上传
""")
"""These Chinese words only look as if they held a negator or an opposite."""
_ALL = {*FILLERS, *NEGATORS, *_QUALIFIERS, *_LABELS, *_SYNONYMS, *SIDES, *VALUES, *UNITS, *_COMPOUNDS}
_CHINESE = sorted((word for word in _ALL if not word.isascii()), key=lambda word: (-len(word), word))


# Reading a text.

_CURRENCIES = "$¢£¥₩₪₫€₱₴₹₺₽₿"
_CROSSES = "❌❎✗✘🚫⛔👎"
_LETTERS = rf"[^\W{UNSPACED}]+"
_TOKEN = re.compile(
    rf"[.,;:!?](?=\s|$|[{UNSPACED}])|[。\n#]|(?<=[{UNSPACED}])[,;:]"
    rf"|(?<![\w.])-?\d+(?:[.:,/-]\d+)*(?:%|(?=[a-z]{{1,3}}\b))"
    rf"|(?<!\S)(?:--?|[~.]?/|\.)?{_LETTERS}(?:[./:@]+{_LETTERS})*[+#]*|{_LETTERS}(?:[./:@]+{_LETTERS})*|[<>]=?|[!=]="
    rf"|[{_CURRENCIES}](?= ?\d)|(?:(?<=\d)|(?<=\d ))[{_CURRENCIES}]|[{_CROSSES}]"
    rf"|[零一二两三四五六七八九十百千]+(?=[次天秒分点个条台倍份位年月号小])(?<!一(?=个))"
    rf"|(?=[{UNSPACED}])(?:每(?=周[一二三四五六日])|{'|'.join(_CHINESE)}|.)"
)
_CONTRACTION = re.compile(r"(?i)\b(?:can|won|shan)['’]t\b|n['’]t\b|\bno longer\b|\bstop(?= \w+ing\b)")
_SWITCH = re.compile(r"(?i)\b(?:turn|switch)(?:ed|s)? (on|off)\b|(?<=\bis )(on|off)(?=\W*$| by| in| for)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
NUMBER = re.compile(r"v?-?\d[\d.:,/%t-]*z?|[零一二两三四五六七八九十百千]+")
_TOO = re.compile(r"(?i)\b(?:too|as well)(?=[.,;!]|\s*$)")
_DIGITS = dict(zip("零一二两三四五六七八九十", map(str, (0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 10)), strict=True))
_BREAKS = frozenset([*".,;:!?。\n", "but", "because", "但", "而", "因为"])
_IS_VERB = re.compile(r"is|was|has|had|were|\w+ed|[:已的]")
_PAST = re.compile(r"(?i)\b(?:was|were|had|did|ran|took|got|went|sent|paid|met|spent|sold|\w{2,}[^\We]ed)\b|了")
_STANDING = re.compile(
    r"(?i)\b(?:is|are|has|must|should|always|never|now|use|uses|decided|agreed|(?:set|changed|moved|raised|lowered"
    r"|increased|reduced|upgraded|pinned|rescheduled)\b.{0,60}\bto)\b|改|必须|设"
)


@dataclass(frozen=True, slots=True)
class Statement:
    """Holds a text, read as the words that carry its meaning, its values, and what it denies."""

    order: tuple[str, ...]
    """The stems of its significant words, in order. Two opposites stand under one name."""
    words: frozenset[str]
    values: tuple[str, ...]
    """Its numbers, versions, days and times."""
    labels: tuple[str, ...]
    """The numbers that say which thing is meant, as in "invoice 1041"."""
    names: tuple[str, ...]
    """The words that narrow it: proper names, paths and conditions."""
    denied: tuple[str, ...]
    denials: int
    sides: tuple[tuple[str, int], ...]
    leads: tuple[tuple[str, str], ...]
    """The words that follow a preposition, each with that preposition."""
    persons: int
    """This is 1 if it speaks of me, 2 if of you, and 3 if of both."""
    is_event: bool
    """Whether it tells of one occasion, and so rules no other out."""


def statement(text: str) -> Statement:
    tokens = _TOKEN.findall(_plain(text))
    order: list[str] = []
    values: list[str] = []
    labels: list[str] = []
    names: list[str] = []
    denied: list[str] = []
    sides: list[tuple[str, int]] = []
    leads: list[tuple[str, str]] = []
    lead, persons = "", 0
    denials, denying, before, after_value = 0, False, ".", False
    for place, token in enumerate(tokens):
        kind, word = ("name", "a") if token == "A" and _is_a_name(before, tokens, place) else _meaning(token)
        if kind == "break":
            denying = False
        elif kind == "negator":
            denials, denying = denials + 1, not denying
        elif kind == "value" or (after_value and (word in UNITS or token == "am")):
            is_subject = len(order) == 1 and place <= 2 and order[0] == before and not (values or labels)
            is_label = token[0].isdigit() and _is_label(before, tokens[place + 1 : place + 2], is_subject)
            (labels if is_label else values).append(word)
        elif kind == "light":
            lead, persons = word if word in _PREPOSITIONS else lead, persons | _PERSONS.get(word, 0)
        else:
            if side := SIDES.get(word):
                sides.append(side)
                word = side[0]
            order.append(word)
            if lead:
                leads.append((word, lead))
            if denying:
                denied.append(word)
            if kind == "name" or (token[0].isupper() and before not in _BREAKS):
                names.append(word)
        before, after_value, lead = word, kind == "value", lead if kind == "light" else ""
    if not (order or values or labels):
        order = [text.strip()]
    return Statement(
        tuple(order),
        frozenset(order),
        tuple(values),
        tuple(labels),
        tuple(names),
        tuple(denied),
        denials,
        tuple(sides),
        tuple(leads),
        persons,
        is_event=bool(values and _PAST.search(text) and not _STANDING.search(text)),
    )


def _plain(text: str) -> str:
    text = _CONTRACTION.sub(" not ", _THOUSANDS.sub("", unicodedata.normalize("NFKC", text)))
    text = _SWITCH.sub(lambda match: "enable" if (match[1] or match[2]).lower() == "on" else "disable", text)
    return _TOO.sub("also", text).replace("`", " ")


@lru_cache(maxsize=65536)
def _meaning(token: str) -> tuple[str, str]:
    """Return a token's kind, and the form in which it is compared."""
    lower = token.casefold()
    if lower in _BREAKS:
        return "break", lower
    if lower in NEGATORS:
        return "negator", lower
    if (lower in FILLERS or lower == "每") and token != "US":
        return "light", lower
    if token in _CURRENCIES or token in ("Kb", "Mb", "Gb", "Tb"):  # Bits, which are not the bytes of "MB".
        return "value", token
    if NUMBER.fullmatch(lower):
        return "value", _DIGITS.get(lower, lower.removeprefix("v"))
    word = base_form(lower)
    if word in VALUES:
        return "value", VALUES[word]
    word = _SYNONYMS.get(word, word)
    if not lower.isalnum() and lower != "#":
        return "name", token
    return "name" if word in _QUALIFIERS or not (lower.isalpha() or lower == "#") else "word", word


def _is_a_name(before: str, tokens: list[str], place: int) -> bool:
    """Return whether a capital A is a name, as in "plan A" and "A depends on B"."""
    return before not in _BREAKS or any(token.endswith("s") for token in tokens[place + 1 : place + 2])


def _is_label(before: str, following: list[str], is_subject: bool) -> bool:
    if before in _SETTINGS or any(_meaning(token)[1] in UNITS or token == "times" for token in following):
        return False
    return before in _LABELS or (is_subject and any(map(_IS_VERB.fullmatch, following)))
