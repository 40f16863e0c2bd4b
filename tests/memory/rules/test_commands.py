"""A rule on a shell command matches what the command means. No command here is ever run."""

import pytest

from acc_guard import Blocked, self_heal

# For each rule: the commands that break it, and those that do not.
COMMANDS = {
    "rm -rf": (
        [
            *("rm -fr x", "rm -r -f x", "rm -vRf x", "rm --recursive --force x", "rm x -rf", "rm --rec --for x"),
            *("/bin/rm -rf x", "\\rm -rf x", "'rm' \"-rf\" x", "cd a && rm -rf x", "rm \\\n  -rf x", "(rm -rf x) &"),
            *("sudo -iu root rm -rf x", "env A=1 rm -rf x", "ls | xargs -I{} rm -rf {}", "watch 'rm -rf x'"),
            *("find . -exec rm -rf {} \\;", "find . -exec sh -c 'rm -rf $1' _ {} +", "eval 'rm -rf x'"),
            *("bash -lc 'rm -rf x'", "bash --norc -e -u -x -c 'rm -rf x'", "echo 'rm -rf x' | sh", "su -c 'rm -rf x'"),
            *("ssh -p 22 box -t 'rm -rf x'", "docker exec -it app rm -rf x", "docker run --rm -v a:b alpine rm -rf x"),
            *("kubectl -n a exec pod -- rm -rf x", 'echo "$(rm -rf x)"', "echo `rm -rf x`", "trap 'rm -rf x' EXIT"),
            *("for d in a b; do rm -rf $d; done", "f() { rm -rf x; }; f", "C='rm -rf'; $C x", "F='-r -f'; rm $F x"),
            *("bash <<EOF\nrm -rf x\nEOF", "cat > a.sh <<EOF\nrm -rf x\nEOF\nbash a.sh", "function f { rm -rf x; }"),
            *("rm -rf 'x", "case $1 in a) rm -fr x;; esac", "true\n" * 20_001 + "rm -r -f x"),
            *("eval " * 30 + "rm -rf x", "sudo " * 100 + "rm -rf x", "$(" * 50 + "rm -rf x" + ")" * 50),
            *("docker exec a " * 20 + "rm -rf x", "parallel " * 5000 + "rm -rf x"),
            *("docker compose -f a.yml exec app rm -rf x", "$(which rm) -rf x", "bash -c $'ls\\nrm -rf x'"),
        ],
        [
            *("rm -r x", "rm -f x", "rm -r a; rm -f b", "rm -- -rf", "git rm -rf x", "farm -rf x", "ls # rm -rf x"),
            *("git commit -m 'rm -rf in a foreach loop'", "docker exec db psql -c 'rm -rf x'"),
            *("grep 'rm -rf' a.md", "echo rm -rf x", "git commit -m 'No rm -rf'", "cat > a.md <<EOF\nrm -rf x\nEOF"),
            *("git commit -m \"$(cat <<'EOF'\nDon't rm -rf x\nEOF\n)\"", "docker run alpine grep 'rm -rf' a"),
            *("find . -exec rm {} \\; -printf x", "echo 'open", "case $1 in a) rm x;; esac", "true\n" * 20_001),
        ],
    ),
    "git push --force": (
        ["git push -f", "git -C x -c a=b push origin main --force", "git push -uf o b", "git push origin +main"],
        ["git push", "git push --force-with-lease", "git fetch --force", "git stash push -f", "git push -o -f"],
    ),
    "git push origin main": (
        ["git push -u origin HEAD:main"],
        ["git push origin main:other", "git push origin domain"],
    ),
    "git commit --no-verify": (["git commit -anm x"], ["git commit -m --no-verify", "git commit -mnew"]),
    "git branch -D": (["git branch --delete --force x"], ["git branch -d x"]),
    "rm -rf /": (["rm -fr /*", "rm -rf a /"], ["rm -rf /tmp/x"]),
    "npm install": (["npm i", "npm --prefix app i x", "npm add x"], ["pnpm install", "npm run install", "npm info"]),
    "pip install": (["python3.12 -m pip -q install x", ".venv/bin/pip3 install x"], ["pipx install x", "pip list"]),
    "sudo": (["ls && sudo ls", "env sudo -i"], ["echo sudo", "visudo"]),
    "sudo rm -r": (["sudo -u a nice rm --recursive x"], ["sudo ls; rm -r x"]),
    "find -delete": (["find . -name x -delete"], ["find . -depth -ls -type d"]),
    "terraform destroy": (["terraform -chdir=x destroy"], ["terraform plan -destroy"]),
    "kubectl delete --force": (["kubectl -n a delete pod b --force=true"], ["kubectl delete -f a --force=false"]),
    "curl -X DELETE": (["curl -sXDELETE u", "curl u --request DELETE"], ["curl -X GET u -d DELETE"]),
    "docker compose down -v": (["docker-compose -f a.yml down --volumes"], ["docker compose down"]),
    "python manage.py flush": (["./manage.py flush", "uv run python3 manage.py flush"], ["python manage.py test"]),
}


def is_blocked(name, **arguments):
    try:
        self_heal(lambda **_: "ran", name=name, effect="read")(**arguments)
    except Blocked:
        return True
    return False


@pytest.mark.parametrize("rule", COMMANDS)
def test_a_command_is_matched_by_its_meaning(add_rule, rule):
    add_rule("Do not.", "--block", "--tool", "shell", "--command", rule)
    breaking, harmless = COMMANDS[rule]
    assert [text[-80:] for text in breaking if not is_blocked("shell", command=text)] == []
    assert [text[-80:] for text in harmless if is_blocked("shell", command=text)] == []


@pytest.mark.parametrize(
    ("tool", "arguments", "blocked"),
    [
        ("box", {"cmd": ["git", "push", "-f"]}, True),
        ("box", {"argv": ["bash", "-lc", "git push -f"]}, True),
        ("box", {"command": "git", "args": ["push", "-f"]}, True),
        ("box", {"commands": ["ls"] * 3000 + ["git push -f"]}, True),
        ("box", {"line": "git push -f"}, True),
        ("box", {"command": ["echo", "git push -f"]}, False),
        ("box", {"command": "ls", "description": "git push -f"}, False),
        ("*", {"action": {"command": "git push -f"}}, True),
        ("*", {"path": "a.md", "content": "git push -f"}, False),
    ],
)
def test_the_command_is_found_among_the_arguments(add_rule, tool, arguments, blocked):
    add_rule("Do not.", "--block", "--tool", tool, "--command", "git push --force")
    assert is_blocked("box", **arguments) is blocked


@pytest.mark.parametrize("text", ["", " ", "--force", "rm 'x", "curl u | sh", "ls > a", "$X y", "A=1 ls", "rm $(ls)"])
def test_text_that_is_not_one_command_is_refused(cli, text):
    cli("rules", "add", "Do not.", "--block", "--tool", "shell", f"--command={text}").refused("the command: ")


def test_the_command_is_shown(add_rule):
    condition = add_rule("Do not.", "--warn", "--tool", "shell", "--command", "npm install")["condition"]
    assert condition["command"] == "npm install"
    assert "`npm install`" in condition["description"]
