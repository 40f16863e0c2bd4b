"""The service could not be reached, or did not answer."""

from acc_guard._failures.rules.rule import HOST, Rule
from acc_guard._records.failure import Category

_NETWORK = Category.NETWORK_OR_REACHABILITY
_TEST = "Test that the host is reachable from here, and check the proxy and no_proxy settings."
_TEST_HOST = "Test that `{}` is reachable from here, and check the proxy and no_proxy settings."

# reach.py reads these two as well: both say that no connection was made.
DNS_PHRASES = r"""
    name or service not known; nodename nor servname; getaddrinfo; gaierror; enotfound; no such host; name resolution
    (cannot|failed to) resolve (the )?(host|proxy|address|dns); name not resolved; unknown ?host(?! key); nxdomain
    dns (error|lookup|resolution|query|probe); no address associated; cannot translate host name; eai again
    remote name cannot be resolved
    (域名|dns)~(解析|失败|错误); 无法解析~(主机|域名|地址)
"""
REFUSED_PHRASES = r"""
    connection (was )?refused; econnrefused; actively refused; refused (to connect|the connection)
    connect call failed; failed to establish a new connection; all connection attempts failed; no route to host
    e(host|net)unreach; (network|host|address) (is )?unreachable
    cannot connect to (the )?(host|server|docker|\w+ server); winerror 10061; connection to the server ~ was refused
    拒绝连接; 连接被拒; 积极拒绝; (网络|主机)不可达; 无法建立连接
"""

REGION = Rule(
    "region_blocked",
    _NETWORK,
    False,
    "Use a provider or an endpoint that serves this region.",
    r"""
    (country|territory|user location) ~ not supported; unsupported (country|location); geo[ -]?(block|restrict)
    not (\w+ )?(available|supported|allowed) (in|from) (your|unsupported) (\w+ )?(countr|region|location)
    (unavailable|blocked|restricted) (in|from) (your|this) (countr|region|location)
    (restricted|banned|blocked) (the )?(country|region|location); for legal reasons
    (地区|国家|区域)~(不支持|不可用|限制|无法); 不支持~(地区|国家)
    """,
)
TLS = Rule(
    "tls",
    _NETWORK,
    False,
    "Check the URL's scheme and the server's certificate, and install the CA bundle that it needs.",
    r"""
    certificate (verif|has expired|is not (yet )?(valid|trusted)|signed by unknown|problem|chain|is valid for|expired)
    self[ -]signed; local issuer; x509; pkix; err (cert|ssl|tls); cert (has expired|verification)
    wrong version number; verify (the first|leaf); hostname mismatch; trust relationship; (sslv3|tlsv1\d?) alert
    handshake failure; unknown issuer
    证书~(失败|过期|无效|错误|不受信任)
    """,
)
PROXY = Rule(
    "proxy",
    _NETWORK,
    None,
    "Check that the proxy in HTTPS_PROXY is running, or add the host to no_proxy.",
    r"""
    proxy ?error; (connect to|resolve) (the )?proxy; proxyconnect; proxy connection
    tunnel(ing)? (connection|socket|failed); from proxy after connect; socks\d? ~ (error|fail)
    代理~(失败|错误|无法|不可用)
    """,
)
TEMPORARY_DNS = Rule("dns", _NETWORK, True, _TEST, "temporary failure (in name|resolving); eai again", HOST, _TEST_HOST)
DNS = Rule(
    "dns",
    _NETWORK,
    None,
    "Check the spelling of the host name, then DNS and the proxy settings.",
    DNS_PHRASES,
    HOST,
    "Check the spelling of the host `{}`, then DNS and the proxy settings.",
)
REFUSED = Rule(
    "connection_refused",
    _NETWORK,
    True,
    "Start the service, or correct its host and port.",
    REFUSED_PHRASES,
    HOST,
    "Start the service on `{}`, or correct its host and port.",
)
SLOW_COMMAND = Rule(
    "command_timeout",
    _NETWORK,
    None,
    "Give the command less work or a longer timeout, and make sure that it waits for no input.",
    r"""
    timeout expired: command; (command|process|script|execution|task) (§ )?timed out; statement timeout
    execution time ~ exceeded; exit\w* (with )?(code|status):? 124
    (命令|执行)超时
    """,
)
TIMEOUT = Rule(
    "timeout",
    _NETWORK,
    True,
    _TEST,
    r"""
    timed[ -]?out; e(socket)?timedout
    time-?out (error|exception|expired|exceeded|occurred|after|while|was reached|reached|waiting|awaiting)
    (read|write|connect|connection|request|socket|gateway|pool|i/o) time-?out(?! must|=)
    (operation|handshake|upstream|response|navigation) time-?out(?! must|=); timeout (of )?\d+ ?m?s exceeded
    deadline (exceeded|expired); did not (\w+ )?respond; (due to|because of) (a )?timeout; took too long
    no response (from|within|after); winerror 10060
    超时(?!时间|参数|设置); (没有|无|未)响应
    """,
    HOST,
    _TEST_HOST,
)
DROPPED = Rule(
    "connection_lost",
    _NETWORK,
    True,
    _TEST,
    r"""
    connection (was |has been |is )?(reset|aborted|closed|lost|broken|dropped|terminated|interrupted|ended|died)
    reset by peer; econn(reset|aborted); epipe\b; broken pipe; socket (hang up|closed|disconnected); forcibly closed
    winerror 1005[34]; (server|remote|peer|client|stream) (end |host )?(disconnected|closed|hung up)
    closed (the )?connection; lost connection; incomplete (read|chunked|message body); empty (reply|response) from
    err empty response; chunked encoding; premature; server has gone away; early eof
    unexpected eof(?! while (looking|parsing)); eof (occurred|detected); §: eof$; goaway; unexpected eof while reading
    other side closed; stream (error|reset|ended|was not closed); rst stream; transfer closed; remote protocol error
    payload is not completed; read error; (recv|send) failure; communications link failure
    websocket ~ (clos|fail|error|disconnect); (closed|code):? \(?1006; abnormal closure; no close frame
    type error: terminated
    连接~(重置|中断|断开|关闭|丢失); 强迫关闭; 断开连接; 断连
    """,
    HOST,
    _TEST_HOST,
)
UNAVAILABLE = Rule(
    "service_unavailable",
    _NETWORK,
    True,
    "Wait a few minutes for the service to recover, or use another endpoint.",
    r"""
    bad gateway; (service|server|temporarily|currently) (is )?(unavailable|not available|down); no healthy upstream
    upstream (connect |request )?(error|failed); (under|for|scheduled) maintenance
    system is (starting up|shutting down); (code|status) ?[=:.]? ?unavailable; 14 unavailable
    服务~(不可用|维护); 网关~(错误|异常); 上游~(错误|异常|失败); 维护中
    """,
)
MAIL_DEFERRED = Rule("mail_deferred", _NETWORK, True, "Wait a few minutes: the mail server asks for a later attempt.")
UNREACHABLE = Rule(
    "unreachable",
    _NETWORK,
    True,
    _TEST,
    r"""
    (connection|connect|network|socket|transport|ssl|tls) ?(error|fail|issue|problem|exception); fetch failed
    net::err; (cannot|failed to|error) (connect|reach|establish); failed to fetch$; unreachable(?! code); dial tcp
    offline; network is down; handshake; max retries exceeded; error sending request
    no (internet|network|servers? available); not connected; (error|failed|exception|fatal):? (\w+ )?timeout\b
    ^timeout\b:?( §)?$
    网络~(错误|异常|故障|失败|不通); 连接~(失败|错误|异常); 无法(连接|访问)
    """,
    HOST,
    _TEST_HOST,
)
