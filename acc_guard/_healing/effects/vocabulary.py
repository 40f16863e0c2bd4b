"""The words of tool names. They are never stemmed: `orders` and `deleted` are not commands."""

from acc_guard._healing.effects.steps import table

READS = table("""
    analyse analyze calculate compare describe enumerate estimate explain fetch find geocode get
    getter glob grep inspect locate lookup ls peek recall recommend retrieve search show summarise summarize think
    translate whoami whois
""")
# As often the object of some other verb (`shuffle_list`), so they prove nothing at the end of a name.
READS_OR_NOUNS = table("list query read view")
READS_WHEN_FIRST = table("browse cat check compute count diff explore look ping preview scan stat")
# Services are named so too (`compute_instances_stop`), so a verb at the end of the name is no mere noun.
SERVICES = table("browse compute query scan search translate")
FINAL_VERBS = table("clear close flush import launch lock pause push refresh reset start stop sync")
# No verb takes these as its object, so `order_get` reads while `email_list` may not.
READS_AFTER_NOUN = table("describe fetch get getter retrieve")
# Beside a reading verb, these may take or make something: `get_next_job`, `get_new_token`.
TAKES = table("ack and claim fresh lease nack new next receive take then unclaimed unused")

DESTROYS = table("""
    annihilate decommission del delete deprovision destroy discard drop erase evict expunge flushall flushdb kill nuke
    obliterate prune purge remove revoke rm rmdir rmtree shred teardown terminate truncate uninstall unlink wipe
""")
DESTROYS_OR_NOUNS = table("clear empty flush reset trash")

WRITES = table("""
    accept ack acknowledge acquire activate add adjust allocate amend append apply approve assign attach authorize buy
    cancel checkin checkout chmod chown click clone configure confirm consume create deactivate decline decr decrement
    deduct deploy dequeue detach disable disburse dismiss dispatch edit emit enable enqueue enroll expire
    generate incr increment ingest initialize initiate insert install invalidate login logout make mark migrate mkdir
    modify move mutate mv notify overwrite pay persist pop populate prepend provision publish put reboot redeem register
    reject remember rename renew replace reserve resize respond restart restore resume revert rollback rotate save sell
    send set setup signup submit subscribe suspend toggle update upgrade upload upsert withdraw write
""")
# Verbs at the start of a name, nouns after a reading verb: `post_comment`, `get_post`.
WRITES_OR_NOUNS = table("""
    alert archive backup ban bid bill block book bookmark broadcast build bump capture change charge claim close comment
    commit complete copy credit debit deliver deposit draft email export favorite fill fix flag follow fork forward fund
    grant import increase init invite invoice join label launch leave like link lock mail manage merge message mint mute
    open order patch pause pin place post press purchase push record refresh refund release reply report
    resolve retry schedule share ship sign sms snooze star start stop store swap switch sync tag tip touch track trade
    transfer trigger tweet vote wire
""")
# These do whatever they are given.
RUNS = table("call do eval evaluate exec execute invoke perform process run")

DATABASES = table("""
    athena bigquery clickhouse cypher database db duckdb mariadb mongo mongodb mssql mysql neo4j oracle pg postgres
    postgresql psql redis redshift snowflake sql sqlite sqlite3 supabase
""")
RUNNERS = DATABASES | table("""
    bash cli cmd command commands console exec execute powershell pwsh queries query run script sh shell ssh statement
    statements terminal zsh
""")
RUNNER_FILLERS = table("a async batch code in local mcp raw remote sandbox system the tool")
HTTP = table("api curl fetch http https httpx request requests rest")
HTTP_FILLERS = table("a call client do endpoint execute generic invoke json make perform raw run send tool url web")

CONJUNCTIONS = table("after also and before else n or plus then")
PREPOSITIONS = table("as at by for from in into of on to with")
# After "and", these continue a list of things; any other word may be a second verb.
NOUNS = table("address body content data date id metadata name price size status text time title type url value")
# `get_upload_status` is about an upload, and makes none.
ABOUT = table("count details history info limit limits log logs progress quota records result results state status")
ASKS_ABOUT = table("check describe get list show")

# Writes that start like reads. Matched against the words of a name, joined by spaces.
IDIOMS = (
    r"\bcheck (?:\w+ )?(?:in|out|off)$",
    r"\bcheck (?:in|out|off)\b",
    r"\blist\b.* (?:for (?:sale|rent|auction|lease)|(?:on|to) \w+)\b",
    r"\bget (?:lock|lease|paid|rid|started)$",
    r"\bget rid\b",
    r"\b(?:as|to) (?:read|viewed)\b",
    r"\b(?:to|into) (?:cart|csv|database|db|disk|file|queue|s3|sheet|table)\b",
)

# Chinese has no spaces, so these are found anywhere in a name and stand for the English word.
CHINESE = {
    "get": "获取 查询 查看 读取 取得 列出 列举 查找 查",
    "search": "搜索 检索 搜寻 浏览",
    "check": "检查 统计 预览",
    "calculate": "计算 分析 翻译",
    "delete": "删除 刪除 删 移除 清空 清除 清理 销毁 抹除 卸载 注销 终止 重置",
    "write": """创建 新建 新增 添加 增加 插入 写入 写 保存 更新 修改 编辑 替换 发送 发布 提交 上传 支付 付款
        转账 退款 扣款 下单 购买 预订 预约 取消 标记 部署 安装 移动 重命名 注册 登录 生成 充值 提现 签到 领取
        导入 同步 推送 转发 回复 审批 重启 启动 停止 關閉 关闭 發送 創建 寫入""",
    "post": "设置 评论 通知 分享 备份 导出 订阅 收藏 复制",
    "run": "执行 运行 调用",
    "command": "命令 脚本 终端 语句",
    "database": "数据库",
    "and": "并且 并 並 然后 之后 后 再 且 或者 或 和 及 与",
    "records": "记录 状态 历史 结果 详情 进度 列表 信息 日志",
    # Listed so that the verb or conjunction inside is not found.
    "things": "已删除 已发送 已保存 已发布 已支付 已取消 最后 售后 后台 调查 审查",
}
