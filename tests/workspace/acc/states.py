"""State files in each spelling, and the changes that the original scripts make to one."""

from acc_guard import _clock

KEY = "sk-" + "Qw3rTy7890" * 3

DOCUMENTED = {
    "version": "2.0",
    "activePatterns": {
        "wrong_unit": {
            "count": 3,
            "severity": "critical",
            "firstSeen": "2025-05-01T08:00:00Z",
            "lastSeen": "2025-05-09T08:00:00Z",
            "context": "Gave miles",
            "mitigation": "Ask for the unit",
        }
    },
    "resolved": {"late_reply": {"count": 2, "resolvedAt": "2025-05-05T00:00:00Z", "daysClear": 34}},
    "stats": {"totalErrorsLogged": 11},
}

SCRIPTED = {
    "version": "2.0",
    "lastUpdated": "2025-06-20T12:00:03.000455+00:00",
    "activePatterns": {
        "old_rate": {
            "count": 2,
            "severity": "critical",
            "firstSeen": "2025-02-01T10:00:00.000311+00:00",
            "lastSeen": "2025-06-20T12:00:03.000455+00:00",
            "context": "",
            "mitigation": "Look the rate up",
            "regression": True,
            "previouslyResolvedOn": "2025-03-04T04:00:01.500000+00:00",
            "failedLesson": {"mitigation": "Trust no cache", "resolutionType": "one-off", "totalOccurrences": 1},
        },
        "goal_failed:Sort the inbox": {
            "count": 1,
            "severity": "normal",
            "firstSeen": "2025-06-10T07:00:00.100000+00:00",
            "lastSeen": "2025-06-10T07:00:00.100000+00:00",
            "context": "Ran `cat <file> | sort`\n  and lost the header",
            "mitigation": "be more careful",
            "owner": "ops",
        },
    },
    "resolved": {
        "force_push": {
            "count": 4,
            "severity": "critical",
            "firstSeen": "2025-02-02T10:00:00+00:00",
            "lastSeen": "2025-02-14T10:00:00+00:00",
            "resolvedOn": "2025-03-17T04:00:00+00:00",
            "daysClear": 30,
            "context": "Overwrote a branch",
            "lesson": {"mitigation": "Use a lease", "resolutionType": "critical-resolved", "insight": "It held."},
        }
    },
    "stats": {"totalErrorsLogged": 7, "totalScreened": 12, "totalResolved": 5, "totalRegressions": 1},
    "dashboard": {"theme": "dark"},
}

LEGACY = {
    "config": {"warningThreshold": 3, "criticalThreshold": "6", "resolutionThresholdDays": 10, "alertThreshold": 8},
    "activePatterns": {"no_zone": {"count": 5, "lastSeen": "2025-01-05T10:00:00"}, "undated": {"count": 2}},
    "resolved": {
        "learned": {"count": 2, "daysClear": 21, "lessonLearned": "Name the account"},
        "flat": {"mitigation": "Quote the path"},
        "fork": {"count": 3, "lesson": {"summary": "Wait first", "action": "backoff"}},
        "bare": {"lesson": "Read it twice"},
    },
}


def script_logs(workspace, name, **texts):
    """An active entry is changed in place. A resolved one is built anew, without the fields that a script lacks."""
    document, now = workspace.document, _clock.current.now().isoformat()
    active, stats = document["activePatterns"], document["stats"]
    if old := document["resolved"].pop(name, None):
        active[name] = {key: old[key] for key in ("count", "firstSeen", "context")} | {
            "severity": "critical",
            "mitigation": old["lesson"]["mitigation"],
            "regression": True,
            "previouslyResolvedOn": old["resolvedOn"],
            "failedLesson": old["lesson"],
        }
        stats["totalRegressions"] += 1
    entry = active.setdefault(name, {"count": 0, "firstSeen": now, "context": "", "mitigation": "be more careful"})
    entry |= {"count": entry["count"] + 1, "lastSeen": now, **texts}
    stats["totalErrorsLogged"] += 1
    workspace.put(document | {"lastUpdated": now})


def script_resolves(workspace, name):
    document, now = workspace.document, _clock.current.now().isoformat()
    old = document["activePatterns"].pop(name)
    kept = {key: old[key] for key in ("count", "severity", "firstSeen", "lastSeen", "context")}
    lesson = {"mitigation": old["mitigation"] or "learned to avoid this", "resolutionType": "natural"}
    document["resolved"][name] = kept | {"resolvedOn": now, "daysClear": 30, "lesson": lesson}
    document["stats"]["totalResolved"] += 1
    workspace.put(document | {"lastUpdated": now})
