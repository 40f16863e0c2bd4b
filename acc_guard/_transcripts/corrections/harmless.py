"""Phrases that may hold a cue's words without being one, in the notation of ``cues``. They are taken out first."""

ENGLISH = """(thanks|thank you)( so much| once)? again; (once )?again,? (thanks|thank you); see you ~ again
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

CHINESE = """没错; 不错; 确实(不对|错了); 没问题; 没关系; 不用了; 不(用)?客气; 不好意思; 不(着)?急; 不,?谢谢; 对不对
    是不是错了
    (如果|要是|假如|万一|确保|以免)[^,\\n]*; 我(刚才|之前|自己)?(说|写|搞|弄|记|看|发|理解)错了[^\\n]*
    是我(不对|的错)[^\\n]*; (翻译|告诉(他|她)|(他|她|客户|老板)说)[^\\n]*; (就|正)是我(要|想要|说)的"""
