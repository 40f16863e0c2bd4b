"""Lists how people correct an assistant, in English and Chinese, in the notation of ``cues``. Numbers are points."""

import re

# Corrections in Chinese. Traditional forms arrive simplified.

CHINESE_CUES = {
    "missed_context": {
        4: """我(不是|都|已经|早就|之前|刚才|刚刚|前面|上次|明明)+(跟你|和你|给你)?(说|讲|告诉|提|强调)(过|了|你)
            (说|讲|强调)(了|过)(多少|好几|很多|几|两|三)(遍|次); 你(怎么)?又(忘|犯|来了|用|把)
            你(没|没有|不)(看|听|读)(?!懂); ^(这|那)是(昨天|上周|上个月|去年|旧|老版本|过期); 你忽略; 同样的错误
            我(跟|和)你说过""",
        2: "我们用的是; 下次; 记住; 过时了; 你(刚才|之前)说",
        1: "以后",
    },
    "tone_mismatch": {
        4: """太(啰嗦|罗嗦|正式|生硬|随意|官方|冗长); ^(回答|回复|你写得|写得)?太长了
            (别|不要|不用)(再|老是|总是|一直)+(道歉|加表情); (你的?|注意)(语气|态度); 说人话; (别|少|不要)(说)?废话
            废话太多; 没礼貌; 语气(太|不)""",
        2: "(简洁|简短)一?点",
    },
    "misunderstood_intent": {
        4: """我(的意思|说的|要的|问的|指的|想要的|想问的)不?是; 不是(我|这个|那个)(想?要|说|问|的?意思)
            我是(说|让你|想让你|问); (理解|会)错; 理解(得|的)?(不对|有误|反了); 你(误解|误会)
            你(还是)?(没|没有|不)(理解|明白|懂|听懂|回答); 答非所问; ^不是(这个|那个|这样|这么); 我(没|没有|不是)(说|问)
            跑题; 我(让|叫)你~(不是|没让|你却|你怎么)""",
        2: "我是想; 另一个",
    },
    "unwanted_action": {
        4: """谁(让|叫)你; 我(没|没有|又没)(让|叫|要求)你; 你(为什么|怎么|干嘛|为啥)(要|把|又)?~(删|改|动|提交|覆盖)
            (别|不要|不许)(再|乱|擅自|随便|老是|总是); (改|换|恢复)回(去|来); 撤销(刚才|你); 你不(应该|该); 自作主张
            ^不(应该|该)""",
        3: "^(为什么|为啥|干嘛)要(删|改|跳过|加)",
        2: "撤销; 回滚; 多余",
    },
    "incomplete_work": {
        4: """你(还|又|好像|是不是)?(忘了|忘记|漏了|漏掉|遗漏|少了|少写)
            你(还|根本|并|都)?(没|没有)(做|改|加|写|跑|运行|测|更新|提交|发|处理); 你只(做|改|写|处理)了
            还(没|没有)(改|做|写)完; ^(还|又)?(漏了|漏掉了|少了); 只(做|改|写)了一半""",
        2: "不完整; 漏了; 缺少; 没看到; 怎么没",
    },
    "broken_result": {
        4: """(还是|仍然|依然|依旧|照样)(会|在|有|报)?(报错|失败|出错|错|问题|崩溃|一样|同样|老样子)
            (还是|仍然|依然|依旧|照样)没有?(解决|反应|效果|变)
            (还是|仍然|依然|依旧|照样)(不行|不对|不能|无法|没用|不工作|打不开|不通过); 又(报错|失败|出错|崩|挂|坏)
            (问题|错误|bug)(还在|依旧|仍然|还是); (被你|你把~)(改|弄|搞)(坏|崩|挂); 没有?(修好|改好|生效)
            ^(根本|完全)?(没用|不管用|没效果)(啊|呀|,|$); 改完~(报错|不能|失败|打不开); 还在报错
            (反而|怎么)更(慢|差|糟|乱)""",
        3: "(跑|运行|启动)不(起来|了|通); (编译|测试)不通?过; ^不行",
        2: "报错了; 失败了; 打不开; 没反应; 不能用",
    },
    "factual_error": {
        4: """(?<!对)不对(?!外|称|齐|应|等|接|劲|[a-z]); (?<!我)(说|写|算|搞|弄|记|看|发|改|用|选|拼|放|做)(错|反)了
            ^(你|都|全|又)?错了; (这|那)(个|样)?(是错的|不正确|不准确|不是真的); 你(在)?(瞎|胡|乱)(说|编|扯); 胡说
            你编的; 应该是~(不是|才对); (数据|结果|日期|答案|数字|时间|顺序|方向)(是错的|错了|反了|有误|不正确)
            ^不是~(而是|,是)
            ^是~,不是; 根本(不存在|没有这)""",
        3: "你确定; 不是应该",
        2: "应该是; 有误; 不存在; 不太对; 明明",
    },
    "wrong_approach": {
        4: """(不要|别|不能|不该)(这样|这么); (不要|别)用~(,用|要用|改用|换成); 用~,(不要|别|不是)用?
            (思路|方向|方法)(错|有问题); (这样|这么)(做|写|改)?(不行|不好|太复杂)""",
        2: "重(做|写|来); 太复杂; 而不是; 不喜欢",
    },
    "unclear_answer": {
        4: """你(到底)?在(说|讲)(什么|啥); (没|不)(看|听)懂你; ^我?(完全|还是)?(看|听)不懂; ^我?没(看|听)(懂|明白)
            ^你?(这是?)?(什么|啥)意思; 莫名其妙; 前后矛盾; 自相矛盾; 不知所云; 说不通; 把我(搞|弄|说)(糊涂|晕)""",
        2: "不明白; 没道理",
    },
    "user_frustration": {
        4: """你(到底)?(行不行|会不会$); 搞什么; 什么(鬼|玩意); 你(真|太|好)(笨|蠢|没用); 浪费我的?时间; 气死我; 烦死了
            服了你""",
        2: "无语; 离谱; 怎么回事; 服了; 怎么又",
    },
}


# Phrases that may hold a cue's words without being one, in the notation of ``cues``. They are taken out first.

HARMLESS_ENGLISH = """(thanks|thank you)( so much| once)? again; (once )?again,? (thanks|thank you); see you ~ again
    no(,| |, |\\n)(thanks|thank you); no (problem|worries|worry|rush|hurry|pressure|biggie|doubt|preference)
    not (bad|a problem); (nothing|not|never) wrong; you (are|were) right; can not (wait|thank); oh,? no
    still (works?|pass|passes|good|fine); i (was|am|might be|may be|could be) (wrong|mistaken)[^\\n]*
    my (bad|mistake|fault)[^\\n]*; i (made a mistake|misspoke|mistyped|forgot)[^,\\n]*; never ?mind
    nothing (is )?(missing|broke|broken|failed)
    i (gave|sent|provided|pasted|typed|used|had|was (on|in)) (you )?the wrong; do not (worry|forget|hesitate)
    not (urgent|important|a big deal|need to be|have to be); should (also|be (safe|enough|fine|ok|okay|good|quick|easy))
    (sorry|oops),? wrong (button|window|chat|terminal); ^(yes|yeah|yep|agreed),? that is (wrong|incorrect)
    i did not (know|reali[sz]e)[^,\\n]*; (error|warning|bug|problem|issue)s? (is|are) gone
    no longer (crash|fail|hang)[a-z]*; what (is|went) wrong(?! with you)
    (just|exactly|that is|this is) what i (meant|asked for|wanted|said)
    you (did|have) not (miss|break|forget|disappoint|have to|do anything wrong)[a-z]*; not (really )?matter
    (if|unless|in case|whether|suppose|imagine|whenever|in which|for when|the case where|tests? that) [^,\\n]*
    (make sure|ensure|so that|verify that|check that|prevent|so (it|this|that) (does|will) not) [^,\\n]*
    ^(please |now |can you )?(fix|add|write|create|find|list|show) (the|an?|all|any) ~ (that|which|where) [^,\\n]*
    (that says|saying that|(tell|ask) (him|her|them)|reply (that|with)|translate)[:,]? [^\\n]*
    (he|she|they|customer|client|boss|reviewer|users?) (said|says?|wrote|writes)[:,]? [^\\n]*"""

HARMLESS_CHINESE = """没错; 不错; 确实(不对|错了); 没问题; 没关系; 不用了; 不(用)?客气; 不好意思; 不(着)?急; 不,?谢谢
    对不对
    是不是错了
    (如果|要是|假如|万一|确保|以免)[^,\\n]*; 我(刚才|之前|自己)?(说|写|搞|弄|记|看|发|理解)错了[^\\n]*
    是我(不对|的错)[^\\n]*; (翻译|告诉(他|她)|(他|她|客户|老板)说)[^\\n]*; (就|正)是我(要|想要|说)的"""


# The grammar of pushing back on work, in the notation of ``cues``.
# People who review work seldom say "that is wrong". They deny something, say what they saw or what should be, and ask
# why. No such mark is enough alone, and in small talk they mean nothing, so they count only in a reply to work.

_NOT_ASKING = "(?! (we|you|i|there)(?![a-z]))"
_BAD = "(confusing|misleading|unclear|ugly|noisy|clunky|awkward|worse|redundant|messy|messed up|complicated|off$)"

MARKS = {
    "factual_error": {
        3: f"""(?<!i )(?<!^)(?<!but )(?<!and )(?<!, )(does|did|is|are|was|were|has|do|should) not{_NOT_ASKING}
            ^(does|did|is|are|was|will|would) not (that|this|it|the|they); ^how (can|could|come) (it|that|there)""",
        2: f"""(?<!^)(?<!what )(?<!how )(?<!we )should{_NOT_ASKING}
            (?<!i )(?<!, )(can|will) (not|never){_NOT_ASKING}
            (there (is|are|was)|has|have|see) no; ^no (?!need|one)[a-z]+; i thought; supposed to; no longer
            (wrong|incorrect|incorrectly); ^(really|sure)[?]; are you (on|in|using|looking at) the (right|correct)""",
        1: """(not|never); ^(that|this|it|these|those|there) (is|was|are|were|has|does)
            i think (we|you|this|that|it|the)""",
    },
    "broken_result": {
        3: """(ci|build|tests?|checks?) (is|are) red; (a|the|some) (lint|type|build|compile|test) (errors?|failures?)
            (same|unchanged) (as before|to me); something(s| is| seems| looks) (off|not right); we (have )?lost
            where (did|has|have) ~ (go|gone); (shows?|showing) (up )?as""",
        2: """i (just |only |can |am |do |have )?(see|saw|seeing|got|getting|ran|tried|tested|noticed|checked)(?!,|$)
            ^(just )?(ran|tried|tested|getting(?! back)|seeing); when i (run|do|open|click|try|use|start)
            expect(ed|ing)
            (it|that|this|§|which) (now |just |only )?(says|said|shows|showed|prints|printed|returns|returned|gives)
            (failed|failing|fails|broke|broken|breaks|crash|crashed|crashes|hangs|hanging|panic); still(?! need)
            (weird|odd|strange|unexpected); (missing|empty|duplicated?|disappeared|leftover|reversed|twice|dropped)
            (?<!remove )(?<!delete )(?<!drop )the (old|stale)""",
        1: "(errors?|bug|problem|issue is); (seems?|looks like); (is|are) now; ^now (the|it|every|all); again; nothing",
    },
    "wrong_approach": {
        3: f"""(is|are|looks?|seems?|feels?) ([a-z]+ly |a bit |a little |too |very |kind of |kinda )?{_BAD}
            (more than|not what) (i|we) (wanted|asked|need); i was hoping for; there for a reason""",
        2: f"""why; (?<!^)(?<!¤, )but(?! (do not|first|can|could|please|let us|also|¤)); (however|though); {_BAD}
            rather than; (keep|restore) the; (simpler|back up,|step back)""",
        1: "(just|only); (?<!can )(?<!could )(?<!do )(?<!thank )you; (really|actually); too; (revert|keep|back to)",
    },
}

_WORK = re.compile(
    r"`|\w\.(?:py|[jt]sx?|go|rs|md|json|ya?ml|toml|csv|sh|html|css)\b"
    r"|\b(?:tests?|commit(?:s|ted)?|pushed|files?|folder|branch|function|code|script|config|implement\w*|fixed)\b"
    r"|\b(?:pr|ci|api|repo|command|flag|docs|logs?|errors?|bug|fix|hook|cache|database|endpoint|deployed|merged)\b"
    r"|(?:^|\bi(?:['’]ve| have)? )(?:added|updated|changed|(?:re)?moved|created|(?:re)?written|wrote|drafted|renamed"
    r"|replaced|deleted|switched|refactored|rebased|reverted|resolved|handled|wrapped|copied)\b"
)
_UP_TO_BUT = r"(?:(?! but | - | though| however).)*"
_REQUEST = re.compile(
    r"^(?:(?:please|now|next|also|then|yes|and|but|(?:can|could|would) (?:you|we)|let us),? )*"
    r"(?:add|write|create|make|build|implement|fix|draft|send|find|list|show|explain|clarify|summari[sz]e|book|schedule"
    r"|document|describe|generate|refactor|rename|update|check|review|run|commit|push|handle|investigate|debug|look"
    r"|rebase|merge|think|remind|help|what (?:if|happens|would)|how (?:do|can (?:we|i)|would|about))\b" + _UP_TO_BUT,
    re.MULTILINE,
)
_PLAIN_QUESTION = re.compile(
    r"^(?:(?:q|question|also|but|¤)[:,]? )?(?:is|are|does|do|can|could|would|will|should|where|which|how) "
    r"(?!not |you not |it still |did |can |come |you on ).*"
    r"|^(?!.*\b(?:not|no|why|but|still|now|did|really|sure|you)\b).*\?$",
    re.MULTILINE,
)
_APPROVAL = re.compile(
    r"^(?:(?:that is|it is|looks|sounds|all) )?(?:good|great|nice|perfect|fine|awesome|cool|makes sense)\b"
    + _UP_TO_BUT
    + r"|^(?:(?!\b(?:but|not)\b).)*\b(?:it works|worked|thanks|thank you|all (?:good|green)|nice|great)$"
    + r"|^(?:(?!\b(?:but|not)\b).)*\n(?:great|nice|perfect|thanks|thank you)$",
    re.MULTILINE,
)
_PRAISE = re.compile(
    r"\b(?:good|great|nice|perfect|excellent|awesome|fine|brilliant|cool|interesting|love|thanks|thank you)\b"
    r"|很好|很棒|挺好|谢谢"
)
_NEGATION = re.compile(r"\b(?:not|no|never|but)\b|[不没但]")


def answers_work(assistant_text: str) -> bool:
    return bool(_WORK.search(f"{assistant_text[:1000]}\n{assistant_text[-1000:]}".lower()))


def is_praise(sentence: str) -> bool:
    return bool(_PRAISE.search(sentence)) and not _NEGATION.search(sentence)


def request_length(claims: str) -> int:
    """Return how much of the start of the text asks for something new."""
    return match.end() if (match := _REQUEST.match(claims)) else 0


def neutral_spans(claims: str) -> list[tuple[int, int]]:
    """Find requests, plain questions and approval. "Add a test that it does not hang" denies nothing."""
    patterns = (_REQUEST, _PLAIN_QUESTION, _APPROVAL)
    return [match.span() for pattern in patterns for match in pattern.finditer(claims)]


# Corrections in English.

_IT = "(that|this|it|these|those|they|that one|this one)"
_IS = "(is|are|was|were|looks?|seems?|sounds?|feels?)"
_SO = "((just|still|all|so|really|completely|totally|simply|also|clearly|actually|a bit|kind of|kinda|way) )*"
_IT_IS = f"{_IT} {_IS} {_SO}"
_YOU = "you( (have|had|are|were|just|still|also|clearly|completely|totally|already|never|only|actually))*"
_DOUBT = "i (do not (think|believe)|am not (sure|convinced))"
_NOT_THAT = "(?<=, )not(?! (sure|just|only|too|necessarily|bad|that|yet|a big|a problem))"
_DID = "(delet|remov|chang|add|touch|modif|push|commit|rewr|overwr|renam|sen|revert|skip|drop|creat|put|ignor)[a-z]*"
_PROBLEMS = "(errors?|same|issues?|problems?|failures?|old|warnings?|[45]0[0-9])"

CUES = {
    "missed_context": {
        4: f"""(i|we) (have |had )?(already|just|literally|clearly|explicitly|specifically) (said|told|gave|mentioned)
            i (have )?told you(?! about); i (have )?(said|mentioned|explained) ~ (before|earlier|already|twice)
            how many times (do|have|must|did) i; did i not (say|tell|ask); did not i (say|tell|ask)
            {_YOU} (ignored|ignoring|not listening|not reading); you forgot (that|what|i|we|my)
            you keep (?!going|working)[a-z]+ing; for the (second|third|last|[0-9]+th) time,; ^(as|like) i said
            did you (even|not) (read|look|check|listen|run|test|try)
            (we|i) (have )?already (discussed|agreed|covered|answered)
            ^(that|this|these|those) {_IS} (yesterdays|last [a-z]+s|(the |an )?(old|outdated|stale|previous))
            you are (using|reading|looking at|on) (an|the) (old|outdated|stale); same mistake; you did it again
            you (just|already) (asked|said) (me )?that; ^i already (did|tried) (that|it); (you are )?repeating yourself
            you (already|just) asked me; did you (actually|really) (run|test|read|check|look|try)""",
        3: "^(do not|did not|have not) we (already|just); ^we (agreed|decided|said); ^we use ~ here",
        2: """(as|like) i (said|mentioned); ^(i|we) (have )?already; we (agreed|decided|said); ^again,; pay attention
            before you (say|send|claim|tell|answer|reply|report); next time,; we (do not|no longer|never) use
            (is|are) (outdated|out of date|stale); you (just )?(said|told me); (i|we) (use|are using) ~ not
            (did not|have not) we (just|already|say|agree|decide); we already (have|do|use)""",
        1: "^(always|never); from now on; already; ^remember",
    },
    "tone_mismatch": {
        4: f"""^({_IT} {_IS} |you are (being )?|your [a-z]+ {_IS} )?{_SO}too (formal|casual|wordy|verbose|chatty|harsh)
            ^({_IT} {_IS} |your [a-z]+ {_IS} )?{_SO}too (long|short|technical|stiff|blunt|salesy|vague)(,|$)
            (that (is|was)|you are( being)?|you sound) {_SO}(rude|condescending|patroni[sz]ing|robotic|insensitive)
            (stop|quit|enough|no more) ~ (apologi[sz]ing|apologies|emojis?|greeting|flattery|lecturing|fluff)
            do not (lecture|patroni[sz]e|talk down to) me; (not like|watch) your tone; tone it down
            ^(just |please )?get to the point; stop (being|sounding) so""",
        2: "(be|make it) (more concise|less formal|less verbose); too (formal|casual|wordy|verbose); wall of text",
    },
    "misunderstood_intent": {
        4: f"""i (actually |really |just |only )?meant(?! to (ask|say thank|tell|mention)); ^i said
            i did not (mean|say|ask)(?! (you )?to); i did not mean (for you|to say); i never (said|asked)
            not ([a-z]+ly |quite |at all )?what (i|we) (am |was |had |have )?(mean|ask|want|said|need|talk)[a-z]*
            not ([a-z]+ly |quite )?what (i|we) (am |was |had |have )?(look|expect|request|order|say|in mind)[a-z]*
            {_YOU} (misunderstood|misunderstanding|misread|misinterpreted|not understanding|not getting|missing the)
            you (still )?(do|did) not (understand|get it|answer); (does|did) not answer (my|the) question
            i (only |just )?(asked|was asking) (for|you|about|how|what|if|why|where|whether); ^i am asking (about|you)
            i (was|am) not (talking|asking) about; (?<!one )(?<!what )i (was|am) (talking about|referring to)
            not my (question|point); off[ -]?topic; (you|not|stop|why) ~ chang(e|ed|ing) the (subject|topic)
            answer (my|the) question$; what (does|has|do) ~ (have|got) to do with; (that|this) has nothing to do with
            you missed (the|my) point; ^not (that|this|those|these)( one| ones| file)?(,|$); other way a?round
            who (asked|said anything); (is|been|be) a misunderstanding
            (that|this) is {_SO}(irrelevant|not relevant|beside the point|not the (issue|problem|point|question))
            not what we (are|were) (talking|discussing); (we are|we were) (not )?talking about; you are not answering
            i was (not clear|unclear); i was thinking (of|about) the other
            (that|this) is a different (file|one|thing|issue|branch)
            {_DOUBT} (that|this|it) is the (issue|problem|cause|reason|one)
            ^not (in|on|for|the|from) [^,\\n]+, (in|on|for|the)""",
        3: f"""^i mean(?! it); what i (mean|wanted) (is|was); i (wanted|needed) ~ {_NOT_THAT}
            i was (thinking|expecting) (more|of)""",
        2: f"""^i (wanted|asked); (to|let me) (clarify|rephrase),; the other one; my question (is|was)
            i (want|need|would like) ~ {_NOT_THAT}; (the|my) (idea|point|goal) was""",
    },
    "unwanted_action": {
        4: f"""^(please |just )?(stop|quit) (?![a-z]*thing)[a-z]+ing(?![^\\n]* (service|server|job|at|after|when))
            why (did|would|have|are) you (just )?({_DID}|do(ing)? that); (nobody|no one|who) (asked|told) you
            i (did not|never) (ask|tell|told|want|say)(ed)? (you )?to; without (asking|my permission)
            you (should not have|were not supposed|are not supposed); (do not|never) (ever )?do (that|this)( again|$)
            ^(please |just |can you |let us )?(undo|revert) (that|this|it|those|these|your|what you|the last change)
            {_YOU} (deleted|overwrote|wiped|destroyed|clobbered|messed|screwed|ruined)
            (put|change|switch|set|bring) (it|that|them) back; ^stop,? (stop|do not)
            (remove|delete|undo|revert|drop) ~ you (just )?(added|made|created|wrote|put)
            go back to (the|what|how) (previous|old|original|earlier|it was|we had)""",
        3: """why (did|are|would) you; ^stop$; you (should not|can not just); ^(undo|revert|roll ?back)$
            (i|we) (do not|did not) (want|need) (that|this|these|those|you to); i did not want
            we should not(?! (forget|need|have to)); why (are|did) we
            ^(we |there is )?no need (for|to)(?! (apolog|hurry|rush)[a-z]*)""",
        2: f"""(i|we) do not (want|need) (it|the|§|to (add|change|use|keep|have|do)); (let us|can we|could we) not
            {_YOU} (removed|changed|added|committed|pushed|dropped); not (needed|necessary); unnecessary
            ^(please )?(remove|delete|drop) (that|those); leave (it|that|them) (alone|as); why do you (think|say)
            (can (we|you)|let us|please) (revert|undo|go back); (do|did) we (really|even|actually) need
            can we ~ without""",
        1: "(revert|undo)",
    },
    "incomplete_work": {
        4: f"""{_YOU} (forgot|forgotten|missed|skipped|left out|omitted|overlooked); you never [a-z]+ed
            (?<!do )(?<!did ){_YOU} (did|have) not(?! (have to|need to|know)); did you forget; where is the rest
            (is|are) still (missing|not there|empty|incomplete); you only (did|[a-z]+ed); ^not all of (them|it)
            {_IT_IS}(incomplete|cut off|truncated|not (done|finished|complete)|only (half|part))""",
        3: f"""{_IT} {_IS} missing; (i|we) (do|can) not (see|find) (the|any|it|them|that|my|an?|anything|§)
            did (we|you) (lose|drop|miss); ^there (is|are) still; (was|were|is) never [a-z]+ed
            it only (shows|[a-z]+s) (one|the)""",
        2: """(is|are) missing; you left; we (missed|forgot); what happened to; (is|are) gone
            (was|were|is|are|did) not (get )?(updated|included|added|committed|pushed|removed|created)""",
    },
    "broken_result": {
        4: f"""still (fail|broke|crash|hang|error|wrong|happen|flak|stuck|timing out|times out|throw)[a-z]*
            (?<!i )(?<!we )still (does|do|did|is|are|will|can|has) not; still (can not|do not see|red|there$|the same)
            still (not|no|nothing)(?! (sure|decided|need|rush|ready)); not fixed; made (it|things) worse
            still (get|getting|see|seeing|got|have|having|shows?|showing|says?|gives?) ~ {_PROBLEMS}
            ^(i am |i )?(getting |get |got |it is )?(the )?same (error|issue|problem|result|failure)(?! for)
            ^same( thing)?(,|$| happen[a-z]*); ^(does |did |is )?not (work|working)
            ^no (change|difference|luck|effect)$
            (that|this|it|your [a-z]+|the (fix|change|patch)) {_SO}(does|did|is) not (seem to )?(work|help|fix)(ing)?
            (that|this|you|your [a-z]+) (just |have )?(broke|broken); nothing (has )?(changed|happened|happens)
            (happened|is happening|failed|failing|fails|broke|broken|crashed) again
            now (it|the [a-z]+|they|everything) (is |are )?(fail|crash|broke|hang|throw|does not|will not)[a-z]*
            (is|are) (now (broken|failing)|(broken|failing) now); (bug|error|problem|issue) (is back|persists|remains)
            (fail|broke|crash|error)[a-z]* ~ (after|since) (your|you|that change|the last change)
            (does|did) not (look|seem) (like it|to be|to have) (work|help|did)(ed|ing)?; ^still[?]
            (is|are|looks?|got|runs?) (even |now )?(worse|slower|harder|uglier) ~ than (before|it was)
            ^(that|this|it) (will|would) not work; (tried|ran|tested) ~ (got|get|see) the same
            ^(the )?same (panic|crash|exception|bug|output|warning)s?(:|,|$)""",
        3: f"""(does|do|did|is|are) not (seem to )?(work|compil|build|load|show|appear|pass|start|render|happen)(e|ing)?
            no longer works; stopped working; i (would have |had |was )expect(ed|ing); i expected; did not take
            (it|that|this|they) (just )?(failed|fails|crashed|crashes|hangs|is broken|errors|froze|freezes)
            i (am )?still (see|get|seeing|getting); now i (get|am getting|see|can not); (error|this) now:
            (is|are) still (blank|showing|there|empty|slow|off|open|visible|using); does nothing
            still (shows|says|appears|returns|prints|gives|mentions|uses)
            i (am getting|get|got) (this|an?|the [a-z]+) {_PROBLEMS}
            (is|are) still (?!working|going|waiting|thinking|looking|learning|planning|interesting)[a-z]+ing
            (is|are) (now (empty|flaky|blank|gone|slow)|(empty|flaky|blank|gone|slow) now)
            (got|get|is) no (output|result)s?
            ^(the )?(tests?|build|ci|lint|linter|checks?) (is |are |just )?(fails?|failed|failing)
            (do|does) not actually; (it says|i get|i see) ~ when i; when i ~ (it says|i get|error|fails|nothing)
            (see|shows|appears|is) ~ twice""",
        2: """(is|are) (failing|broken|stuck); something went wrong
            (tests?|build|ci|lint|linter|checks?) (just )?(fails?|failed|failing)
            not working; i (am getting|get|got) (this|the following|§); (there is|might be|is there) a bug; uh oh
            but (it|that|this|they|there) (does|do|did|is|are|was) (not|no); but (it|i) (only|just) (see|get|show)s?
            but (it|that|the [a-z]+) ((is|are) )?still; (a|looks like a) (regression|bug)$; (test|lint|ci) failures?
            why (is|does|do|are) ~ (still|not|now); i would expect; did not get [a-z]+ed; (does|do) not seem
            ^i (only |just )?(see|got|get) (only|just|no)""",
        1: "still; again; (failed|fails|failing); (does|did) not; nothing; i (just )?(tried|ran|tested)",
    },
    "factual_error": {
        4: f"""{_IT_IS}(wrong|incorrect|false|inaccurate|untrue|backwards?|a (lie|mistake)|the wrong)
            {_IT} ({_IS}|can) {_SO}not (be )?([a-z]+ly |quite )?(right(?! that| now)|correct|true|accurate|it$)
            (that|this) is not (how|what|where|the (case|right|correct|one))
            {_DOUBT} {_IT} is (right|correct|true|how|what)
            (does|do) not (look|seem|sound|feel) (quite )?(right|correct); ^correction[:,]; (is|are) way off
            ^(wrong|incorrect|not (quite(?! sure| yet)|true|correct|right(?! now| away)|exactly|necessarily))(?! with)
            you (are|were) {_SO}(wrong|mistaken|incorrect|lying|hallucinating); you (lied|hallucinated|invented)
            you (have )?made (a mistake|an error|(that|it|this) up); (got|have) (it|this|that) (all )?(wrong|backwards?)
            {_YOU} ([a-z]+ed|[a-z]+ing|got|sent|gave|put|took|wrote|ran|in|on) ~ wrong; you (mixed|confused)
            ^(the|your) ~ (is|are) {_SO}(wrong|incorrect); there is no such; should (be|have been|say) ~ {_NOT_THAT}
            ^(it|that|this|my [a-z]+) (is|was) ~ {_NOT_THAT}; contradict(ed|ing|s) (yourself|what you)
            (which|§) is (wrong|incorrect); {_IT} does not seem to be
            ^(that|this) is not [^,\\n]+, (it|that|this) is""",
        3: f"""(?<!thing )(is|are|was|looks?|seems?) (wrong|incorrect|off$)
            ^(are )?you sure([?]?$| (that|this|it) is| about); must be (a|some) mistake; ^(does|is|did) it really
            (this|that) should (be|say|have|read)(?! (all|it|simple|fun|great|maybe|probably))
            should not (it|that|this|they|there|the); (that|this|it) (should not|does not (mean|exist))
            (do not|to not) believe you; (i disagree|not sure i agree|i do not agree)(?! with (the|him|her|them))
            not convinced
            (is|was|are) supposed to
            i thought (we|you); (is|are) (misleading|inaccurate); {_DOUBT} (that|this|we|it); say(s)? otherwise
            (?<=[?]\\n)it should; (is|are) not (true|correct|accurate); (is|are) (reversed|swapped|inverted)""",
        2: f"""the wrong; does not (exist|match); i thought (it|that|the|this); {_DOUBT} (the|you)
            ^(is|was|does) not (that|this)(?! (nice|great|cool|funny)); (that|this) is not; are (you|we) sure
            (a|the) typo; should not (be|have); is (that|this) (really |actually )?(right|correct|true)""",
        1: "should (be|have); wrong; actually; mistake; check again",
    },
    "wrong_approach": {
        4: f"""{_IT_IS}(overkill|over-?engineered|over-?complicated|hacky|a hack|too (complex|complicated))
            (wrong|bad) (approach|direction); (?<!do )not (like (that|this)|that way|how we do)
            {_DOUBT} (we|you) should
            you should have (used|checked|asked|run); ^(please )?use ~ (?<=, )(not|never)
            ^i am not a fan of (the|this|that); (do not|never) use ~ (?<=[,-] )use
            you are over-?(complicating|thinking|engineering)
            ^(that|this)( [a-z]+)? {_IS} {_SO}(even |overly )?(worse|ugly|clunky|misleading|complicated)
            ^(that|this) is {_SO}too much""",
        3: """you (just |really )?(should|need to|have to) (just |only )?(use|run|call|look|check|read)
            i (really )?do not (really )?(like|love); not a (fan|good idea); ^just use ~ instead
            (is|are) not (ideal|great|good enough); i would rather (not|we|you); is a (hack|workaround|band-?aid)
            ^(that|this) (just|only) (hides|masks|swallows|moves|ignores); (treat|fix)(s|es|ing) the symptom""",
        2: f"""(can not|could not|why not|why do not|why can not) (we|just|you just); too (complex|complicated)
            (feels?|seems?|looks?) {_SO}(weird|odd|off|strange|hacky|ugly); start over; why (do|are|did|would) we
            ^you (need|have) to; ^(meh|nah); (?<=, )just (do|use|keep|make); i would rather
            {_IT_IS}too (much|many|big|small|slow)""",
        1: "instead; rather than; (?<=, )(not|never); why",
    },
    "unclear_answer": {
        4: f"""what (on earth |the [a-z]+ )?(are )?your? (are )?(even )?(ta[lk]+in?g?|on) (about|bout)
            (not|never) (really |even )?(make|makes|making) (any |much |a lot of |a )?sense; you (have )?lost me
            (makes?|making|made) (no|zero|little) sense; (nothing|none of) ~ (makes|making) (any )?sense
            ^what (do|did) you mean(?! by (?!that|this)); what are you (saying|trying to say); you are confusing
            ^(what|huh|eh|pardon|excuse me|come again|say what)[?]; \\A(what|huh)\\Z; {_IT_IS}(nonsense|gibberish)
            i (still )?(do|did|can) not (really |quite )?(understand|follow|get it)( you| that| this| what you|,|$)
            (not sure|no idea|do not know) what (you (mean|are saying|said)|that means); ^{_IT_IS}confusing
            i am not following(,|$| you); ^i am (a little )?{_SO}(confused|lost)(,|$| now| by (your|that|this))
            you (have )?confused me; ^what (does|is) that (even )?(supposed to )?mean""",
        2: "i am ~ confused; i do not (understand|follow|get) (why|how); \\A[?]\\Z; how is that; what do you mean[?]",
    },
    "user_frustration": {
        4: f"""(wtf|ffs|are you kidding me); what the (hell|fuck) (are|did|is this); ^not again
            (you are|this is|that (is|was)) {_SO}(useless|stupid|ridiculous|unacceptable|unhelpful|infuriating|garbage)
            (you are|this is|that (is|was)) {_SO}not (very |being |at all )?(helpful|helping); wast(e of|ing) my time
            (this is|i am) (getting )?{_SO}frustrat(ing|ed)$; going (a?round )?in circles; wrong with you""",
        2: "(ugh|argh|sigh|come on|dammit|damn it); seriously[?]; ^what are you doing[?]?\\Z; 👎",
        1: "frustrat(ing|ed); annoying",
    },
}
