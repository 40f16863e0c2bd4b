"""Tables of what well-known programs do. A program that is not listed could do anything."""

from typing import NamedTuple

from acc_guard._failures.patterns import table
from acc_guard._healing.effects.names import StepEffect
from acc_guard._records.effect import Effect

# For `outside`: which programs reach beyond this machine, and how their options are spelt.

INTERPRETERS = r"python[\d.]*|py|node|nodejs|deno|tsx|ts-node|ruby|perl|php|(?:ba|da|k|z)?sh|source|\."
TASK_RUNNERS = table("bazel bun gradle gradlew invoke just make mise mvn mvnw nox npm nx pnpm poe rake task turbo yarn")

COMMON_OPTIONS = "q=quiet v=verbose y=yes"
FLAGS = table("""
    admin all amend atomic auto auto-approve check-status compressed debug delete delete-branch detach draft dry-run
    dryrun fail fail-with-body fill follow follow-tags force force-with-lease generate-notes get globoff head help
    http1.1 http2 ignore-case ignore-stdin include jobs insecure install json-output location merge non-interactive
    oneline paginate porcelain prerelease prod progress progress-bar quiet rebase recursive remote-name remote-name-all
    retry-all-errors retry-connrefused set-upstream show-error silent spider squash tags verbose version wait yes
    batch-mode become diff offline partial skip-duplicate stacktrace
""")
# Options that change how a write is made or shown, and not what it does.
MANNER = (
    r"auto-approve|cacert|cert|colou?r|debug|format|jobs|jq|json-output|log-?level|non-interactive|output|porcelain"
    r"|progress|quiet|no-(?:cli-pager|colou?r|progress|verify)|set-upstream|silent|(?:client-)?token|verbose|wait|yes"
)
# The same among options, headers and fields alike, with credentials and one-time keys.
INCIDENTAL = (
    r"(?:x-)?(?:accept(?:-.*)?|api-?key|auth|authorization|connection|content-(?:type|length)|cookie|.*idempoten.*"
    r"|.*password|(?:request|correlation|trace)-id|(?:max-)?retr(?:y|ies).*|.*secret|.*timeout|user-agent"
    r"|.*(?:access|api|auth|private|request)-token)"
)
FREE_TEXT = table(
    "body caption comment content description memo message msg note notes reason subject summary text title"
)


class Service(NamedTuple):
    """Represents a program that can change something outside.

    `writes` must match whole words at the start of its operands.
    """

    writes: str
    spellings: str = ""


_CHANGES = (
    "add|apply|approve|cancel|capture|close|comment|confirm|create|delete|deploy|destroy|edit|invoke|merge|pay|promote"
    "|post|publish|push|reboot|redeploy|remove|reopen|restart|rm|rollback|scale|send|set|start|stop|unset|up|update"
    "|upload"
)
_ANY_CHANGE = (
    rf"(?!config|auth|local|dev|emulators)(?:(?!(?:list|show|describe|get|logs) )[\w-]+[ :]){{0,4}}(?:{_CHANGES})"
)
SERVICES = {
    "git": Service("push|send-email", "C=directory c=config d=delete f=force n=dry-run o=push-option u=set-upstream"),
    "gh": Service(
        rf"(?!auth|config|alias|extension)\w+ (?:{_CHANGES}|fork|ready|rerun|review|run|transfer)",
        "a=assignee B=base b=body d=draft F=body-file H=head-branch head=head-branch l=label m=merge n=notes R=repo"
        " r=reviewer s=squash t=title",
    ),
    "kubectl": Service(
        "annotate|apply|cordon|create|delete|drain|expose|label|patch|replace"
        "|rollout (?:restart|undo)|run|scale|set|taint",
        "f=filename k=kustomize l=selector n=namespace o=output p=patch",
    ),
    "helm": Service("delete|install|push|rollback|uninstall|upgrade", "f=values n=namespace o=output"),
    "aws": Service(
        r"s3 (?:(?:cp|mv|sync) \S+ s3:\S+|mb|rb|rm)|(?!configure|s3 )\S+ (?:attach|cancel|create|delete|deploy"
        r"|deregister|execute|invoke|modify|publish|purge|put|reboot|register|remove|run"
        r"|send|start|stop|terminate|update|(?:batch|transact)-write)\S*"
    ),
    "gsutil": Service(r"(?:cp|mv|rsync) \S+ gs:\S+|mb|rb|rm", "h=header"),
    "redis-cli": Service(
        r"(?i:[hz]?(?:de|in)cr\w*|h?del|flushall|flushdb|[hm]?set\w*|[lr]pop|[lr]push|publish|[sxz]add)",
        "a=password h=host n=database p=port u=url",
    ),
    **dict.fromkeys(
        table("docker docker-compose podman"), Service("(?:(?:compose|image|manifest) )?push", "f=file t=tag")
    ),
    **dict.fromkeys(table("terraform tofu pulumi cdk"), Service("apply|deploy|destroy|up")),
    "ansible-playbook": Service(
        r"\S*",
        "b=become C=dry-run check=dry-run D=diff e=extra-vars f=forks i=inventory l=limit list-hosts=dry-run"
        " list-tags=dry-run list-tasks=dry-run syntax-check=dry-run t=tags u=user",
    ),
    # `dotnet publish` only builds.
    **dict.fromkeys(table("dotnet nuget"), Service("(?:nuget )?(?:delete|push)", "k=api-key s=source")),
    **dict.fromkeys(table("dart flutter"), Service("pub publish", "f=force n=dry-run")),
    "pod": Service("trunk push"),
    **dict.fromkeys(table("cargo flit gem hatch poetry twine uv"), Service("publish|push|upload|yank")),
    **dict.fromkeys(
        table(
            "az doctl firebase fly flyctl gcloud glab heroku netlify railway serverless stripe twilio vercel wrangler"
        ),
        Service(_ANY_CHANGE),
    ),
    **dict.fromkeys(
        table("mail mailx msmtp mutt sendmail swaks"), Service(r"\S+", "a=attach b=bcc c=cc r=from s=subject")
    ),
    **dict.fromkeys(table("rsync scp"), Service(r"(?:\S+ )+[\w@.-]{2,}:\S*$", "e=rsh i=identity o=option P=progress")),
}

METHODS = {
    **dict.fromkeys(("get", "head", "options"), Effect.READ),
    **dict.fromkeys(("patch", "post", "put"), Effect.WRITE),
    "delete": Effect.DESTRUCTIVE,
}
_CURL = """
    A=user-agent b=cookie C=continue-at c=saves cookie-jar=saves D=saves dump-header=saves d=data E=cert e=referer
    F=upload form=upload form-string=upload f=fail G=get g=globoff H=header I=head i=include json=data K=config
    k=insecure L=location m=max-time O=remote-name o=saves output=saves Q=config quote=config r=range request=method
    S=show-error s=silent T=upload upload-file=upload u=auth user=auth w=write-out X=method x=proxy
"""
_WGET = """
    body-data=data body-file=data e=config execute=config O=saves o=output output-document=saves P=prefix post-data=data
    post-file=data T=timeout t=tries U=user-agent
"""
HTTPIE = table("http https xh")
POWERSHELL_CLIENTS = table("invoke-restmethod invoke-webrequest irm iwr")
HTTP_CLIENTS = {
    "curl": _CURL,
    "wget": _WGET,
    "gh api": "F=data f=data field=data H=header input=data q=jq raw-field=data X=method",
    **dict.fromkeys(HTTPIE | POWERSHELL_CLIENTS, "a=auth o=output"),
}
LOCAL_DATABASES = table("duckdb sqlite3")
SQL_CLIENTS = {
    "psql": "c=sql command=sql d=dbname f=file h=host o=saves output=saves p=port U=auth v=set",
    "sqlcmd": "d=dbname i=file o=saves P=password Q=sql q=sql S=host U=auth",
    **dict.fromkeys(table("mariadb mysql"), "D=dbname e=sql execute=sql h=host P=port p=password u=auth"),
    **dict.fromkeys(LOCAL_DATABASES, ""),
}

# The words of scripts, of their first operands and of task runners' targets.
SENDS = table("announce charge deploy disburse notify pay payout publish redeploy refund send unpublish")
SENDS_WHEN_FIRST = table("book buy email mail post purchase push release ship submit transfer tweet upload")
# Here such a word is a noun: `transfer_learning.py` and `post_install.sh` send nothing by their names.
TOPICS = (
    r"\b(?:book|charge|email|mail|pay|post|purchase|refund|release|ship|transfer|tweet) (?:\w+ )?"
    r"(?:analy[sz]\w+|classifi\w+|density|detect\w+|entropy|learning|matrix|parser|simulat\w+|stats|validator)\b"
    r"|\bpost (?:build|install|process|train)\w*|\btransfer function"
)
LOOKS_UP = table("""
    check describe fetch find get history inspect list log logs lookup ls query read retrieve search show status verify
    view
""")
STAYS_HERE = table("dry help lint local mock notes process repro reproduce snapshot spec test tests validate")
# An operand of these is a file or a pattern, whatever it is called.
LOCAL_TOOLS = table("""
    ack ag black code compileall eslint flake8 go isort jest less man mocha mypy nano open prettier
    py_compile pylint pytest ruff tox tsc unittest vi vim vitest
""")


# For `shell`: which programs read, write or destroy.

READS = table("""
    : [ [[ base64 basename cat cd cksum cmp column comm cut df diff dig dir dirname du echo egrep exit expr false fgrep
    file findstr fold free getent grep groups head hexdump host id jq less locate ls lsblk lscpu lsof md5sum more
    netstat nl nproc nslookup od paste pgrep ping popd printenv printf ps pushd pwd read readlink realpath rev seq set
    sha1sum sha256sum shasum sleep stat strings systeminfo tac tail tasklist test tr traceroute true type uname uptime
    ver wc whereis which who whoami whois zcat zgrep
    format-list format-table gc gci group-object measure-object out-null out-string resolve-path select-object
    select-string set-location sls sort-object start-sleep where where-object write-host write-output
""")
WRITES = table("""
    chgrp chmod chown copy cp createdb gunzip gzip install ln mail md mkdir mktemp mount move mv patch ren rename
    robocopy rsync scp sendmail tee touch umount unzip useradd usermod xcopy zip out-file tee-object
""")
DESTROYS = table("""
    dd del dropdb erase format halt kill killall mkfs pkill poweroff rd reboot ri rm rmdir shred shutdown taskkill
    truncate unlink userdel wipefs format-volume stop-computer stop-process restart-computer
""")

POWERSHELL_VERBS = {
    **dict.fromkeys(table("compare convertfrom convertto find get measure test"), Effect.READ),
    **dict.fromkeys(
        table("add copy disable enable export install move new publish rename restart send set start stop update"),
        Effect.WRITE,
    ),
    **dict.fromkeys(table("clear remove uninstall"), Effect.DESTRUCTIVE),
}

# These read, unless their arguments (joined by spaces) match a row. The first match decides.
READS_UNLESS: dict[str, tuple[tuple[str, StepEffect], ...]] = {
    "awk": ((r"(?:^| )-i", Effect.WRITE), (r"system|getline|\bprintf?\b[^;}]{0,200}[>|]|(?:^| )-[fE]", None)),
    "date": ((r"(?:^| )(?:-u?s|--set)|^\d", Effect.WRITE),),
    "fd": ((r"(?:^| )(?:-[a-zA-Z]*[xX]|--exec)", None),),
    "hostname": ((r"(?:^| )[^-]", Effect.WRITE),),
    "journalctl": ((r"--vacuum", Effect.DESTRUCTIVE), (r"--(?:rotate|flush|sync)", Effect.WRITE)),
    "rg": ((r"--pre\b", None),),
    "sed": (
        (r"(?:^| )(?:-[a-zA-Z]*[iI]|--in-place)", Effect.WRITE),
        (r"(?:^| )(?:-[a-zA-Z]*f|--file)|(?:^|[^a-zA-Z-])[gpiI]*(?:[wW] |[wW]/|e[gp]*(?:$|[ ;}]))", None),
    ),
    "sort": ((r"(?:^| )(?:-[a-zA-Z]*o|--output)", Effect.WRITE),),
    "tar": ((r"--(?:delete|remove-files)", Effect.DESTRUCTIVE), (r"^(?!-?[vzjJ]*t[vzjJf]* |--list)", Effect.WRITE)),
    "tree": ((r"(?:^| )-o", Effect.WRITE),),
    "uniq": ((r"(?:^| )[^-\s]\S* [^-]", Effect.WRITE),),
    "yq": ((r"(?:^| )(?:-[a-zA-Z]*[is]|--in-?place|--split)", Effect.WRITE),),
}


class Suite(NamedTuple):
    """Represents a program with subcommands.

    Each pattern must match whole words at the start of what follows the options.
    """

    reads: str
    writes: str
    destroys: str
    valued: str = ""


_ANY = r"(?:\S+ )*?"
_GROUP = r"(?:[a-z][\w-]* )"
_GIT = Suite(
    reads=rf"(?!.*--output)(?:blame|cat-file|describe|diff|diff-tree|for-each-ref|grep|log|ls-files|ls-remote|ls-tree"
    r"|merge-base|rev-list|rev-parse|shortlog|show|show-ref|status|version|(?:stash|worktree) (?:list|show)"
    r"|reflog(?: show|$)|remote(?: -v$| show| get-url|$)"
    r"|config (?:--(?:global|local|system) )?(?:--get\S*|--list|-l|get|list|[\w.]+$)"
    r"|(?:branch|tag)(?: (?:-[arv]+|--all|--show-current|--sort=\S+))*(?:$| (?:-l|--list|--contains|--merged))"
    rf"|clean {_ANY}(?:-[a-z]*n[a-z]*|--dry-run))",
    writes=r"(?:\S+=\S* (?:-c )?)*(?:commit|push)"
    "|add|am|apply|branch|checkout|cherry-pick|clone|config|fetch|init|merge|mv|pull|rebase|remote"
    "|reset|restore|revert|stash|submodule|switch|tag|worktree",
    destroys=rf"rm|prune|filter-branch|filter-repo|stash (?:drop|clear)|reflog (?:expire|delete)|reset {_ANY}--hard"
    rf"|clean(?! {_ANY}(?:-[a-z]*n|--dry-run))|push {_ANY}(?:-[a-z]*[fd]|--force|--delete|--mirror|[+:]\S+)"
    rf"|branch {_ANY}-D|checkout {_ANY}(?:--|\.|-f|--force)|restore(?! --staged)",
    valued="-C --git-dir --work-tree",  # Not `-c`: a setting can name a program to run.
)
_DOCKER = Suite(
    reads=r"(?:(?:compose(?: -[fp] \S+)*|container|context|image|network|system|volume) )?"
    r"(?:df|diff|history|images|info|inspect|logs|ls|port|ps|search|stats|top|version)",
    writes=rf"{_GROUP}?(?:build|commit|cp|create|down|load|login|pull|push|restart|run|start|stop|tag|up)",
    destroys=rf"(?!run|exec|logs){_GROUP}?(?:kill|prune|rm|rmi)|(?:compose {_ANY})?down {_ANY}(?:-v|--volumes)",
    valued="-H -c -f -p --context --host",
)
_PACKAGES = Suite(
    reads=r"audit(?!.* (?:--)?fix)|check|explain|freeze|info|list|ls|outdated|policy|search|show|view|whoami|why"
    r"|config (?:get|list)|pip (?:freeze|list|show)",
    writes="add|audit|ci|dedupe|i|init|install|link|pip install|publish|sync|update|upgrade|version",
    destroys="autoremove|pip uninstall|prune|purge|remove|rm|uninstall|unpublish",
    valued="-C -w --prefix --registry",
)
_CLOUD = Suite(
    reads=r"(?:(?!(?:add|call|create|deploy|execute|publish|set|ssh|start|stop|update) )"
    rf"{_GROUP}){{1,3}}(?:describe|list|show)",
    writes=rf"{_GROUP}{{1,3}}(?:add|create|deploy|restart|set|start|stop|update)",
    destroys=rf"{_GROUP}{{1,3}}(?:delete|purge|rm)",
    valued="--project --subscription",
)
_TERRAFORM = Suite("output|plan(?!.* -out)|show|state (?:list|show)|validate|version", "apply|import|init", "destroy")
SUITES = {
    "git": _GIT,
    **dict.fromkeys(table("docker docker-compose podman"), _DOCKER),
    **dict.fromkeys(table("apt apt-cache apt-get brew dnf npm pip pip3 pnpm uv yum"), _PACKAGES),
    **dict.fromkeys(table("az gcloud"), _CLOUD),
    **dict.fromkeys(table("terraform tofu"), _TERRAFORM),
    "aws": Suite(
        reads=rf"{_GROUP}(?:(?:batch-get|describe|filter|get|head|list|lookup)-\S+|ls|query|scan)",
        writes=rf"{_GROUP}(?:(?:attach|create|modify|put|run|send|start|stop|update)-\S+|cp|invoke|mb|mv|publish|sync)",
        destroys=rf"{_GROUP}(?:(?:delete|deregister|purge|remove|terminate)-\S+|rb|rm|sync {_ANY}--delete)",
        valued="--endpoint-url --output --profile --query --region",
    ),
    "gh": Suite(
        reads=rf"search|status|{_GROUP}(?:checks|diff|list|status|view)",
        writes=rf"{_GROUP}(?:checkout|clone|close|comment|create|edit|fork|merge|reopen|rerun|review|run|upload)",
        destroys=rf"{_GROUP}delete",
        valued="-R --repo",
    ),
    "helm": Suite("get|history|list|ls|search|show|status|template", "install|rollback|upgrade", "delete|uninstall"),
    "kubectl": Suite(
        reads="api-resources|auth can-i|cluster-info|config (?:current-context|get-contexts|view)|describe|diff|events"
        "|explain|get|logs|rollout (?:history|status)|top|version",
        writes="annotate|apply|config|cordon|cp|create|edit|expose|label|patch|replace|rollout|run|scale|set|taint",
        destroys="delete|drain",
        valued="-n -s --cluster --context --kubeconfig --namespace",
    ),
    "redis-cli": Suite(
        reads="(?i:dbsize|exists|get|hget|hgetall|info|keys|llen|lrange|mget|ping|scan|smembers|ttl|type|zrange)",
        writes="(?i:decr|expire|hset|incr|incrby|lpop|lpush|publish|rpop|rpush|sadd|set|zadd)",
        destroys="(?i:del|flushall|flushdb|hdel|unlink)",
        valued="-a -h -n -p -u",
    ),
    "systemctl": Suite(
        r"cat|is-\S+|list-\S+|show|status", "daemon-reload|disable|enable|reload|restart|start|stop", "kill|poweroff"
    ),
}
