"""How people correct an assistant in English, in the notation of ``cues``. The numbers are points."""

_IT = "(that|this|it|these|those|they|that one|this one)"
_IS = "(is|are|was|were|looks?|seems?|sounds?|feels?)"
_SO = "((just|still|all|so|really|completely|totally|simply|also|clearly|actually|plain|a bit|kind of|kinda|way) )*"
_YOU = "you( (have|had|are|were|just|still|also|clearly|completely|totally|already|never|only|actually))*"
_HEDGE = "i (do not|did not) (think|believe)"

CUES = {
    "missed_context": {
        4: f"""(i|we) (have |had )?(already|just|literally|clearly|explicitly|specifically) (said|told|gave|mentioned)
            i (have |had )?(already )?told you; i (have )?(said|mentioned|explained) ~ (before|earlier|already|twice)
            how many times (do|have|must|did) i; (did not|did) i not (say|tell|ask); did not i (say|tell|ask)
            {_YOU} (ignored|ignoring|not listening|not reading); you forgot (that|what|i|we|my)
            you keep (?!it|the|them|that|this|going|working)[a-z]+ing; for the (second|third|last|[0-9]+th) time,
            did you (even|not) (read|look|check|listen); (we|i) (have )?already (discussed|agreed|covered|answered)
            ^(that|this|these|those) {_IS} (yesterdays|last [a-z]+s|(the |an )?(old|outdated|stale|previous))
            same mistake; you did it again; you (just|already) (asked|said) (me )?that; i already (did|tried) (that|it)""",
        2: """(as|like) i (said|mentioned); (i|we) (have )?already; we (agreed|decided|said); remember,; ^again,
            before you (say|send|claim|tell|answer|reply|report); next time; we (do not|no longer|never) use
            (is|are) (outdated|out of date|stale); you (just )?said; (i|we) (use|are using) ~ not; pay attention""",
        1: "^(always|never); from now on; already",
    },
    "tone_mismatch": {
        4: f"""^({_IT} {_IS} |you are (being )?|your [a-z]+ {_IS} )?{_SO}too (formal|casual|wordy|verbose|chatty|harsh)
            ^({_IT} {_IS} |your [a-z]+ {_IS} )?{_SO}too (long|short|technical|stiff|blunt|salesy|vague)(,|$)
            (that (is|was)|you are( being)?|you sound) {_SO}(rude|condescending|patroni[sz]ing|robotic|insensitive)
            (stop|quit|enough|no more|drop|cut) ~ (apologi[sz]ing|apologies|emojis?|greeting|flattery|lecturing|fluff)
            do not (lecture|patroni[sz]e|talk down to) me; (not like|watch) your tone; tone it down; get to the point
            stop (being|sounding) so""",
        2: "(be|make it) (more concise|less formal|less verbose); too (formal|casual|wordy|verbose|long); wall of text",
    },
    "misunderstood_intent": {
        4: f"""i (actually |really |just |only )?meant(?! to (ask|say thank|tell|mention)); i did not (mean|say|ask)
            not (quite |really |exactly |at all )?what (i|we) (am |was |had |have )?(mean|ask|want|said|need|talk|look|expect|request|order|in mind)[a-z]*
            {_YOU} (misunderstood|misunderstanding|misread|misinterpreted|not understanding|not getting|missing the point)
            you (still )?(do|did) not (understand|get it|answer); (does|did) not answer (my|the) question
            i (only )?(asked|was asking) (for|you|about|how|what|if|why|where|whether); ^i said; i never (said|asked)
            i (was|am) (not )?(talking|asking) about ~ not; i (was|am) not (talking|asking) about; i was (talking about|referring)
            not my (question|point); off[ -]topic; chang(ed|ing) the (subject|topic); answer (my|the) question$
            what (does|has) (that|this|it) (have |got )?to do with; (that|this) has nothing to do with
            ^not (that|this|those|these)( one| ones| file)?(,|$); the other way a?round; you missed (the|my) point
            i (want|wanted|need|needed|would like) ~ (?<=, )not(?! sure| just| only| too| necessarily)
            (that|this) is {_SO}(irrelevant|not relevant|beside the point); who (asked|said anything)""",
        3: "^i mean(?! it); what i (mean|wanted) (is|was); ^no,? (the|i want|i need)",
        2: "i (wanted|said|asked); (to|let me) (clarify|rephrase); the other one; i was (thinking|hoping); my question",
    },
    "unwanted_action": {
        4: f"""^(please |just )?(stop|quit) (?!everything|anything|morning|staging|billing|logging)[a-z]+ing(?! (service|server|job|container))
            why (did|would|have) you (just )?(delet|remov|chang|add|touch|modif|push|commit|rewr|overwr|renam|sen|revert|skip|do that)[a-z]*
            i (did not|never) (ask|tell|want)(ed)? you to; (nobody|no one|who) (asked|told) you
            you (should not have|were not supposed|are not supposed); ^(please |just )?(undo|revert) (that|this|it|those|these|your|what you)
            {_YOU} (deleted|overwrote|wiped|destroyed|clobbered|messed|screwed|ruined); without (asking|my permission)
            (put|change|switch|set) (it|that|them) back; (do not|never) (ever )?do (that|this)( again|$)
            ^(stop|wait|no),? (stop|do not)""",
        3: """why (did|are|do|would) you; ^(please )?(undo|revert|roll ?back); ^stop$; you (should not|can not just)
            ^(please )?do not(?! (worry|forget|know|think|mind|care|hesitate|need|bother|you|we|have|see))""",
        2: f"""(i|we) do not (want|need) (that|this|it|these|those|the|to (add|change|use|keep|have)); let us not
            {_YOU} (removed|changed|added|committed|pushed); (revert|undo); not (needed|necessary); unnecessary""",
    },
    "incomplete_work": {
        4: f"""{_YOU} (forgot|forgotten|missed|skipped|left out|omitted|overlooked); you never [a-z]+ed
            (?<!do )(?<!did ){_YOU} (did|have) not(?! (have to|need to|know))
            (is|are) still (missing|not there|empty|incomplete); you only (did|[a-z]+ed); not all of (them|it)
            {_IT} {_IS} {_SO}(incomplete|cut off|truncated|not (done|finished|complete)|only (half|part))
            where is the rest; did you forget""",
        3: f"{_IT} {_IS} missing; (i|we) (do|can) not see (the|any|it|them|that|my|a|an|anything|§)",
        2: "(is|are) missing; we (missed|forgot); (was|were|is|are) not (updated|included|added|committed|pushed)",
    },
    "broken_result": {
        4: f"""still (not |no )?(fail|broke|crash|hang|error|wrong|happen|flak|red|stuck|timing out|times out|throw)[a-z]*
            still (does|do|did|is|are|will|can|has) not; still (not|no|nothing)(?! (sure|decided|need|rush|ready))
            still (get|getting|see|seeing|got|have|having|shows?|showing|says?|gives?) ~ (errors?|same|issues?|problems?|failures?|old|warnings?|[45]0[0-9])
            still (there|the same); ^(i am |i )?(getting |get |got |it is )?(the )?same (error|issue|problem|result|thing|failure)(?! (for|with|in|on) )
            (that|this|it|your [a-z]+|the (fix|change|patch)) {_SO}(does|did|is) not (seem to )?(work|help|fix|compile|build|happen)[a-z]*
            ^(does |did |is )?not (work|working|fixed); (that|this|you|your [a-z]+) (just |have )?(broke|broken)
            (happened|happening|happens|failed|failing|fails|broke|broken|crashed) again; made (it|things) worse
            nothing (has )?(changed|happened|happens); ^no (change|difference|luck|effect)$; not fixed
            now (it|the [a-z]+|i|they|everything) (is |am |are )?(fail|crash|broke|hang|throw|does not|can not|will not)[a-z]*
            (is|are) (now (broken|failing)|(broken|failing) now); (bug|error|problem|issue) (is back|persists|remains)""",
        3: """(does|do|did|is|are) not (seem to )?(work|working|compile|build|load|show|showing|appear|pass|start|render)
            no longer works; (stopped working|not work anymore); i (would have |had )?expected; still (see|get|show)[a-z]*
            ^(it|that|this|they) (just )?(failed|fails|crashed|crashes|hangs|is broken|errors)""",
        2: """(is|are) (failing|broken|stuck); (tests?|build|ci|lint|linter) (just )?(fails?|failed); not working
            i (am getting|get|got) (this|an?|the following|§); (there is|might be|is there) a bug; uh oh; regression
            (but|and) (it|i|that|this|they|there) (does|do|did|is|are|was) (not|no); but (it|i) (only|just|still)""",
        1: "still; again; (failed|fails|failing); (does|did) not; nothing",
    },
    "factual_error": {
        4: f"""{_IT} {_IS} {_SO}(wrong|incorrect|false|inaccurate|untrue|backwards?|a (lie|mistake)|the wrong)
            {_IT} ({_IS}|can) {_SO}not (be )?(quite |really |entirely |exactly )?(right|correct|true|accurate|it$|the (case|right|correct|one))
            {_IT} (does|do) not (look|seem|sound|feel) (quite )?(right|correct); {_HEDGE} {_IT} is (right|correct|true|how|what)
            ^(wrong|incorrect|not (quite|true|correct|right(?! now| away)|exactly))(?! with); ^correction[:,]
            you (are|were) {_SO}(wrong|mistaken|incorrect|lying|confusing|hallucinating); you (lied|hallucinated|invented)
            you (have )?made (a mistake|an error|(that|it|this) up); (got|have) (it|this|that) (all )?(wrong|backwards?)
            {_YOU} ([a-z]+ed|[a-z]+ing|got|sent|gave|put|took|wrote|ran|in|on) ~ wrong; you (mixed|confused)
            ^(the|your) ~ (is|are) {_SO}(wrong|incorrect); there is no such; should (be|have been|say) ~ (?<=, )not
            (it|that|this|my [a-z]+) (is|was) ~ (?<=, )not(?! sure| just| only| too| bad| a (big|problem)| that)
            ^(it|that) is actually (?!(a |really |pretty |quite |very )*(good|great|nice|fine|cool|interesting|fun|perfect))""",
        3: """(?<!what )(?<!something )(?<!anything )(is|are|was|looks?|seems?) (wrong|incorrect|off$); are you sure
            (this|that|it) should (be|say|have|read)(?! (fine|ok|okay|good|enough|all|it|easy|fun|great))
            should not (it|that|this|they|there|the); (that|this|it) (should not|is not how|does not (mean|exist))
            i do not believe you; i disagree; (is|was|are) supposed to""",
        2: f"""the wrong; does not (exist|match); i thought (we|you|it|that|the); {_HEDGE} (that|this|we|it|the|you)
            (is|was|are|do|does|did) not (that|this|we|there)(?! (nice|great|cool|funny)); (double[ -]?check|check again)
            typo; (that|this) is not; should not; are we sure""",
        1: "should (be|have); wrong; actually; mistake",
    },
    "wrong_approach": {
        4: f"""i (really )?do not (really )?(like|love) (that|this|it|these|those|how|the way|§)(?! when)
            {_IT} {_IS} {_SO}(overkill|over-?engineered|over-?complicated|hacky|a hack|too (complex|complicated))
            (wrong|bad) (approach|direction); not (like (that|this)|that way|how we do); you should have (used|checked|asked|run)
            ^(please )?use ~ (?<=, )(not|never); (do not|never) use ~ (?<=[,\\n-])[ ]?use""",
        3: """you (just |really )?(should|need to|have to) (just |only )?(use|run|call|look|check|read); i do not like
            (i would|i) rather; not a (fan|good idea); ^(just )?use ~ instead""",
        2: """instead(?! of); (can not|could not|why not|why do not|why can not) (we|you|just); too (complex|complicated|much|many)
            (feels?|seems?|looks?) ~ (weird|odd|off|strange|hacky|ugly); start over; (never|do not) use; why (do|are|did) we""",
        1: "instead of; rather than; (?<=, )(not|never); why",
    },
    "unclear_answer": {
        4: f"""what (on earth |the [a-z]+ )?(are )?you (are )?(even )?(talking|on) about; what your talking about
            (not|never) (really |even )?(make|makes|making) (any |much |a lot of |a )?sense; (makes?|making) (no|zero|little) sense
            nothing ~ (makes|making) (any )?sense; ^what do you mean(?! by (?!that|this)); what are you (saying|trying to say)
            ^(what|huh|eh|pardon|excuse me|come again|say what)[?]; \\A(what|huh)\\Z; you (have )?lost me; you are confusing me
            i (still )?(do|did) not (really |quite )?(understand|follow|get it)( you| that| this| what you|,|$)
            (not sure|no idea|do not know) what you (mean|are saying); ^i am {_SO}(confused|lost)(,|$| now| by (your|that|this))
            {_IT} {_IS} {_SO}(confusing|nonsense|gibberish); (contradicted|contradicting|contradicts) (yourself|what you)
            ^what (does|is) that (even )?(supposed to )?mean""",
        2: "what do you mean; i am ~ confused; i do not (understand|follow|get); \\A[?]\\Z; how is that",
    },
    "user_frustration": {
        4: f"""(wtf|ffs|are you kidding me); what the (hell|fuck) (are|did|is this); what is wrong with you
            (you are|this is|that (is|was)) {_SO}(useless|stupid|ridiculous|unacceptable|unhelpful|infuriating|garbage|pathetic)
            (you are|this is|that (is|was)) {_SO}not (very |being |at all )?(helpful|helping); wast(e of|ing) my time
            (this is|i am) (getting )?{_SO}frustrat(ing|ed)$; going (a?round )?in circles; ^not again""",
        2: "(ugh|argh|sigh|come on|dammit|damn it); seriously[?]; frustrat(ing|ed); annoying; what are you doing[?]?\\Z; 👎",
    },
}

# Each may hold a cue's words without being one, and is taken out first.
HARMLESS = """(thanks|thank you)( so much| once)? again; (once )?again,? (thanks|thank you); (see|talk to) you ~ again
    no(,| |, |\\n)(thanks|thank you); no (problem|worries|worry|rush|hurry|pressure|biggie|doubt|preference|need to apologi[sz]e)
    not (bad|a problem); (nothing|not|never) wrong; you (are|were) right; can not (wait|thank); still (works?|pass|passes|good|fine)
    (correct me|tell me|let me know) if[^,\\n]*; i (was|am|might be|may be|could be) (wrong|mistaken)[^\\n]*
    my (bad|mistake|fault)[^\\n]*; i (made a mistake|misspoke|mistyped|forgot)[^,\\n]*; (what|something) (is|went) wrong
    you (did|have) not (miss|break|forget|disappoint|do anything wrong)[a-z]*; (just|exactly) what i (meant|asked for|wanted)
    (that|this) is what i (meant|asked for|wanted|said); (does|did) not (really )?matter; never ?mind; do not (worry|forget)
    (if|unless|in case|whether|suppose|imagine|whenever) [^,\\n]*; (make sure|ensure|so that|verify that|check that) [^,\\n]*
    (that says|saying|(tell|ask) (him|her|them)|reply (that|with)|translate|(he|she|they) (said|says|wrote))[:,]? [^\\n]*"""
