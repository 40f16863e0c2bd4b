"""The last resort for wording that no rule knows: the subject that the message talks about most."""

from acc_guard._failures.rules import limits, login, network, request
from acc_guard._failures.rules.rule import Rule
from acc_guard._records.failure import Category

SIGN_IN = Rule(
    "sign_in_related",
    Category.UI_LOGIN_WALL,
    False,
    login.LOGIN.action,
    r"""
    sign(ed|ing)?[ -](you )?in\b; log(ged|ging)?[ -]?in\b; cookie; cloudflare; akamai; human; (ro)?bots?\b; challenge
    sso\b; browser; verif(y|ication); re-?authenticat; consent
    登[录陆]; 验证; 浏览器
    """,
)
ACCESS = Rule(
    "access_related",
    Category.AUTH_OR_CONFIG,
    False,
    "Check the credentials, permissions and settings that this tool uses.",
    r"""
    o?auth(?!ors?\b); credential; password; api[ -]?key; token\b; secret; licen[sc]e; permission; privilege; admin\b
    scope; role\b; policy; access\b; restricted; account; expired; revoked; disabled; pair(ing|ed)\b; config; setting
    environment; envvar; install; dependenc; incompatible; version\b; profile; subscription; untrusted; not enabled
    权限; 授权; 认证; 密钥; 令牌; 配置; 账[号户]; 过期; 版本; 依赖
    """,
)
NETWORK = Rule(
    "network_related",
    Category.NETWORK_OR_REACHABILITY,
    True,
    network.UNREACHABLE.action,
    r"""
    network; connect(ion|ing|ed)?\b; socket; tcp\b; tls\b; ssl\b; ssh\b; dns\b; proxy; gateway
    upstream (server|service); brokers?\b; peer\b; transport; handshake; firewall; unavailable; unresponsive
    reachable
    网络; 连接; 网关; 代理
    """,
)
LIMIT = Rule(
    "limit_related",
    Category.RESOURCE_LIMIT,
    None,
    limits.OTHER_LIMIT.action,
    r"""
    quota; billing; credits?\b; limits?\b; exceed; exhaust; insufficient; capacity; memory; disk\b
    too (many|much|large|big); longer than; upgrade (your|to); tokens\b
    额度; 余额; 配额; 限制; 超过; 内存
    """,
)
REQUEST = Rule(
    "request_related",
    Category.SYNTAX_OR_ARGS,
    False,
    request.BAD_VALUE.action,
    r"""
    argument; param; option\b; flag\b; field; column; clause; schema; format; query; statement; pattern; syntax
    must\b; incorrect; expect(ed|s|ing)\b; requires?\b; specif(y|ied); branch; merge; commit\b; match(es)?\b
    deprecated; no longer; not (look like|an?)\b; is empty; provided?\b
    参数; 字段; 格式; 请(输入|提供|指定)
    """,
)

# On a tie, the earlier one wins.
TOPICS = (NETWORK, ACCESS, SIGN_IN, LIMIT, REQUEST)
