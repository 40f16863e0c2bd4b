"""How people correct an assistant in English, in the notation of ``cues``. The numbers are points."""

_IT = "(that|this|it|these|those|they|that one|this one)"
_IS = "(is|are|was|were|looks?|seems?|sounds?|feels?)"
_SO = "((just|still|all|so|really|completely|totally|simply|also|clearly|actually|a bit|kind of|kinda|way) )*"
_IT_IS = f"{_IT} {_IS} {_SO}"
_YOU = "you( (have|had|are|were|just|still|also|clearly|completely|totally|already|never|only|actually))*"
_DOUBT = "i (do not (think|believe)|am not (sure|convinced))"
_NOT_THAT = "(?<=, )not(?! (sure|just|only|too|necessarily|bad|that|yet|a big|a problem))"
_DID = "(delet|remov|chang|add|touch|modif|push|commit|rewr|overwr|renam|sen|revert|skip|drop|creat|put|ignor)[a-z]*"
_TROUBLE = "(errors?|same|issues?|problems?|failures?|old|warnings?|[45]0[0-9])"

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
            still (get|getting|see|seeing|got|have|having|shows?|showing|says?|gives?) ~ {_TROUBLE}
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
            i (am getting|get|got) (this|an?|the [a-z]+) {_TROUBLE}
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
