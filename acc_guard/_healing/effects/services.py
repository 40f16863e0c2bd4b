"""Which programs reach beyond this machine, and how their options are spelt."""

from typing import NamedTuple

from acc_guard._healing.effects.steps import table

LAUNCHERS = r"(?:(?:uv|poetry|pdm|pipenv|hatch) run|(?:bundle|pnpm|npm) exec|pnpm dlx|npx|bunx|uvx|export|setsid) "
LAUNCHER_OPTIONS = "-p --package --python --with --project --env-file --from"
INTERPRETERS = r"python[\d.]*|py|node|nodejs|deno|tsx|ts-node|ruby|perl|php|(?:ba|da|k|z)?sh|source|\."
CONTAINERS = r"(?:docker|podman)(?:[ -]compose)? exec "
CONTAINER_OPTIONS = "-e -u -w --env --user --workdir"
TASK_RUNNERS = table("bazel bun gradle gradlew invoke just make mise mvn mvnw nox npm nx pnpm poe rake task turbo yarn")

COMMON_OPTIONS = "q=quiet v=verbose y=yes"
FLAGS = table("""
    admin all amend atomic auto auto-approve check-status compressed debug delete delete-branch detach draft dry-run
    dryrun fail fail-with-body fill follow follow-tags force force-with-lease generate-notes get globoff head help
    http1.1 http2 ignore-case ignore-stdin include jobs insecure install json-output location merge
    non-interactive oneline paginate porcelain prerelease prod progress progress-bar quiet rebase recursive
    retry-all-errors retry-connrefused set-upstream show-error silent squash tags verbose version wait yes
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
    """`writes` must match whole words at the start of the operands."""

    writes: str
    spellings: str = ""


_CHANGES = (
    "add|apply|approve|cancel|capture|close|comment|confirm|create|delete|deploy|destroy|edit|invoke|merge|pay|promote"
    "|publish|push|reboot|redeploy|remove|reopen|restart|rm|rollback|scale|send|set|start|stop|unset|up|update|upload"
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
        r"|send|start|stop|terminate|update)\S*"
    ),
    "gsutil": Service(r"(?:cp|mv|rsync) \S+ gs:\S+|mb|rb|rm", "h=header"),
    "redis-cli": Service(
        "(?i:decr|decrby|del|flushall|flushdb|hdel|hincrby|hset|incr|incrby|[lr]pop|[lr]push|publish|sadd|set|xadd|zadd)",
        "a=password h=host n=database p=port u=url",
    ),
    **dict.fromkeys(
        table("docker docker-compose podman"), Service("(?:(?:compose|image|manifest) )?push", "f=file t=tag")
    ),
    **dict.fromkeys(table("terraform tofu pulumi cdk"), Service("apply|deploy|destroy|up")),
    **dict.fromkeys(table("cargo flit gem hatch poetry twine uv"), Service("publish|push|upload|yank")),
    **dict.fromkeys(
        table("az doctl firebase fly flyctl gcloud glab heroku netlify railway serverless stripe vercel wrangler"),
        Service(_ANY_CHANGE),
    ),
    **dict.fromkeys(
        table("mail mailx msmtp mutt sendmail swaks"), Service(r"\S+", "a=attach b=bcc c=cc r=from s=subject")
    ),
    **dict.fromkeys(table("rsync scp"), Service(r"(?:\S+ )+[\w@.-]{2,}:\S*$", "e=rsh i=identity o=option P=progress")),
}

_CURL = """
    A=user-agent b=cookie c=cookie-jar D=dump-header d=data data-binary=data data-raw=data data-urlencode=data
    E=cert F=data form=data form-string=data f=fail G=get g=globoff H=header I=head i=include json=data k=insecure
    L=location m=max-time N=no-buffer o=output request=method S=show-error s=silent T=data upload-file=data u=auth
    user=auth w=write-out X=method x=proxy
"""
HTTP_CLIENTS = {
    "curl": _CURL,
    "wget": "body-data=data O=output o=output post-data=data post-file=data T=timeout t=tries",
    "gh api": "F=data f=data field=data H=header input=data q=jq raw-field=data X=method",
    **dict.fromkeys(table("http https xh"), "a=auth o=output"),
    **dict.fromkeys(table("invoke-restmethod invoke-webrequest irm iwr"), "Body=data Method=method Uri=url"),
}

# The words of scripts, of their first operands and of task runners' targets.
SENDS = table("announce charge deploy disburse notify pay payout publish redeploy refund send")
SENDS_WHEN_FIRST = table("book buy email mail post purchase push release ship submit transfer tweet upload")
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
FILE_READERS = table("awk cat egrep fgrep grep head jq journalctl less more rg sed tac tail wc zcat zgrep")
