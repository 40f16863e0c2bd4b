"""The words that a comparison treats specially, in English and Chinese."""

import re
from functools import lru_cache

_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ment|(?<![su])s)$")
_DOUBLED = re.compile(r"(?<=\w{2})([b-df-hj-np-tv-z])\1$|(?<=\w{2})e$")


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """Equal for the forms of a regular English word."""
    if not (word.isascii() and word.isalpha()):
        return word
    if word in ("used", "using"):
        return "us"
    word = _ENDING.sub("", _ENDING.sub("", re.sub(r"(?<=\w{2})ie[sd]$", "y", word)))
    return _DOUBLED.sub(r"\1", word)


def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


def _rows(table: str) -> list[str]:
    return [row.strip() for row in re.split("[;\n]", table) if row.strip()]


LIGHT = listed("""
    a an the and as at be been being am is are was were by do does did for in into of on onto to with it its s ll ve re
    that this these those there here then than so also too just very really quite please kindly always must should shall
    will would can could may have has had need needs ought i we you my our your us me any all every each ever both make
    sure ensure remember note lesson learned learnt rule decision decided tip reminder important fyi now currently again
    still already actually simply definitely absolutely entire whole full get gets got one per which from under 的 地 得
    了 着 过 吗 呢 吧 啊 请 要 都 也 就 还 先 再 是 在 把 将 被 会 应 需 很 和 与 及 个 这 那 该 我 你 们 时 里 中 为 于
    对 必须 一定 务必 总是 始终 永远 应该 应当 需要 记得 记住 注意 全部 所有 一律 每次 任何 已经 目前 现在 千万 绝对
    进行 一下 一遍 时候 可以 非常 一个 教训 经验 确保 首先 都要 统一
""")
"""They change nothing that a fact says."""

LEADS = listed("from by to for in on with into at 被")
"""Light words that give the next word its role."""
TURNING = listed("from by 被")
"""Those of them that turn a sentence round."""
PERSONS = {**dict.fromkeys(("i", "my", "me", "我"), 1), **dict.fromkeys(("you", "your", "你"), 2)}
NEGATIVE_PREFIXES = ("un", "in", "im", "ir", "il", "non", "dis")

NEGATORS = listed("""
    not no never none nobody nothing neither nor cannot dont avoid avoids avoiding without instead rather 不 别 勿 没 无
    未 不要 不能 不得 不可 不可以 不应 不该 不准 不许 不用 不必 不再 无需 无法 没有 切勿 严禁 禁止 避免 绝不 从不
""")

QUALIFIERS = _stems("""
    if unless except only when until while sometimes usually rarely seldom often maybe might probably almost some most
    or staging production development test local remote internal external primary replica old legacy backup he she they
    如果 除非 除了 只 仅 有时 可能 或 生产 测试环境 开发 预发 本地
""")
"""With one of them, a text holds for other cases than without it."""

LABELS = _stems("""
    invoice order ticket issue pr bug case job run build task step item note customer user account room server node host
    worker shard sprint chapter page row line record entry batch number id request commit incident episode fact day week
    订单 发票 工单 编号 第 任务 用户 客户 问题 #
""")
"""A number after one of them says which thing is meant."""

SETTINGS = _stems("port version v python java limit timeout level size about around over under max min only to is at")
"""A number after one of them is a value."""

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
    accept approve / reject refuse; up 上 / down 下; succeed pass success work 成功 / fail broken 失败; open / close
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

SYNONYMS = {stem(word): stem(row.split()[0]) for row in _rows(_SAME) for word in row.split()}
SIDES = {
    stem(word): (stem(row.split()[0]), side)
    for row in _rows(_OPPOSITE)
    for side, words in enumerate(row.split("/"))
    for word in words.split()
}
"""For a word that has an opposite: the pair's name, and which of the two it is."""
VALUES = {stem(word): row.split()[0] for row in _rows(_VALUES) for word in row.split()}
UNITS = _stems("ms millisecond second minute hour day week month year kb mb gb tb 秒 分钟 小时 天")
"""After a number, they are part of its value."""

COMPOUNDS = listed("""
    不同 不断 不仅 不过 不错 特别 分别 区别 级别 类别 识别 别人 别名 未来 无论 无线 前端 后端 后台 当前 然后 最后 下载
    上传
""")
"""Chinese words that only look as if they held a negator or an opposite."""
_ALL = {*LIGHT, *NEGATORS, *QUALIFIERS, *LABELS, *SYNONYMS, *SIDES, *VALUES, *UNITS, *COMPOUNDS}
CHINESE = sorted((word for word in _ALL if not word.isascii()), key=lambda word: (-len(word), word))
