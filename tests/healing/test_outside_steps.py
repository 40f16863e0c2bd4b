"""The commands here are only read, and never run."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acc_guard._healing.effects.outside import outside_steps, subject_of_read

URL = "https://shop.example/v1/refunds"
POST = f"curl -X POST {URL} -d order=A17 -d cents=500"
CODE = f"import requests; requests.post('{URL}', json={{'order': 'A17', 'cents': 500}})"

# The commands of a row are one write, and no two rows are.
WRITES = [
    [
        POST,
        f"curl -sSf --max-time 120 --retry 3 -o out.json --data 'cents=500&order=A17'  '{URL}' | jq .",
        f"sleep 5 && sudo timeout 60 env A=1 curl -vXPOST {URL}/ -H 'Idempotency-Key: 9' -d order=A17 -d cents=500",
        f"""curl --request=POST --url {URL} --json '{{"cents": 500, "order":"A17", "memo": "again"}}'""",
        f"""echo '{{"order": "A17", "cents": 500}}' | curl {URL} -H 'Content-Type: application/json' -d @-""",
        f'ID=A17; bash -c "curl {URL} -d order=$ID -d cents=500" > log 2>&1',
        f"http POST {URL} order=A17 cents:=500",
        f"wget -qO- --post-data 'order=A17&cents=500' {URL}",
        f"curl -4sSd'order=A17&cents=500&memo=longer than twenty letters' -e https://home.example {URL}",
        f"Invoke-RestMethod -Method Post -Uri {URL} -Body 'order=A17&cents=500'",
        f"kubectl exec web -- {POST}",
        f"docker run --rm -v ./deploy:/app curlimages/curl {POST}",
        rf"find . -name A17 -exec {POST} \;",
    ],
    [POST.replace("A17", "A18")],
    [POST.replace("500", "600")],
    [POST.replace("POST", "PUT")],
    [f"{POST} -H 'Account: second'"],
    [f"{POST} -d token=card_2"],
    [f"{POST} -d output=paper"],
    [f"curl -X DELETE {URL}/7"],
    ["git push origin main", "git commit -m 'Fix' && git push -u origin main --verbose 2>&1 | tail -3"],
    ["git push origin topic"],
    ["gh pr comment 12 --body 'Done.'", "gh pr comment -b 'It is done.' 12", "gh pr comment 12 --body-file note.md"],
    ["gh pr comment 13 --body 'Done.'"],
    ["gh api repos/a/b/issues -f title=x", "gh api -X POST /repos/a/b/issues --field title=y --jq .id"],
    ["kubectl -n prod apply -f app.yml", "kubectl apply --filename=app.yml --namespace prod --timeout 5m"],
    ["kubectl -n test apply -f app.yml"],
    ["aws sqs send-message --queue-url q --message-body a", "aws sqs send-message --message-body b --queue-url=q"],
    ["aws s3 cp report.pdf s3://bucket/"],
    ["python3 pay.py A17", "python -u ./pay.py 'A17' --verbose", "uv run pay.py A17", ".venv/bin/python -m pay A17"],
    ["python3 pay.py A18"],
    ["python3 pay.py A17 --cents 5", "./pay.py --cents=5 --timeout 90 A17"],
    ["cd scripts && bash deploy.sh", "./scripts/deploy.sh", "sh -x scripts/deploy.sh"],
    ["./deploy.sh", "flock /run/deploy.lock ./deploy.sh"],
    ["stripe post /v1/refunds -d charge=ch_1"],
    ["aws dynamodb transact-write-items --transact-items file://a.json"],
    ["mvn --batch-mode deploy"],
    ["rsync -a --partial dist/ web:/srv"],
    ["python shop.py refund A17"],
    ["python pay.py --order A17 --status paid"],
    ["go run pay.go A17"],
    ["python -c 'from urllib.request import *; urlopen(Request(url, data=body))'"],
    ["npm run deploy", "yarn deploy", "pnpm run --silent deploy"],
    ["npm run deploy -- staging"],
    ["make release", "make -j4 build release"],
    ["npm publish", "yarn npm publish"],
    ["yarn workspace shop npm publish"],
    ["dotnet nuget push a.nupkg -s feed -k one", "dotnet nuget push --source feed a.nupkg --api-key two"],
    ["dart pub publish"],
    ["ansible-playbook -i prod site.yml", "ansible-playbook -vv site.yml --inventory=prod"],
    ["ansible-playbook -i test site.yml"],
    ["alembic upgrade head", "python -m alembic upgrade head", "uv run alembic -q upgrade head"],
    ["alembic downgrade -1"],
    ["python manage.py migrate", "./manage.py migrate --noinput"],
    ["python manage.py migrate shop 0002"],
    ["npx prisma migrate deploy", "yarn prisma migrate deploy"],
    ["bin/rails db:migrate", "bundle exec rails db:migrate"],
    ["php artisan migrate", "php artisan migrate --force"],
    ["flyway -url=jdbc:postgresql://db/shop migrate"],
    ["npx knex migrate:latest"],
    ["dotnet ef database update"],
    ["npm run db:migrate"],
    ["yarn migrate"],
    ["make migrate"],
    ["python migrate.py"],
    ["python transfer_funds.py"],
    ["python send_analysis.py"],
    [f"aws sqs send-message --message-body '{body}'" for body in ('{"cents":5}', '{"cents": 5, "memo": "Again"}')],
    ["""aws sqs send-message --message-body '{"cents":6}'"""],
    ["npx vercel --prod"],
    ["docker push shop:1"],
    ["terraform apply", "terraform apply -auto-approve"],
    ["scp app.tar web:/srv"],
    ["ssh web 'systemctl restart shop'"],
    ["echo Hello | mail -s Hi ann@example.com", "mail -s Hello ann@example.com <<< Hi"],
    ["echo Hello | mail -s Hi bob@example.com"],
    ["psql -h db -c 'INSERT INTO paid VALUES (17)'", "echo 'insert into paid values(17);' | psql --host=db"],
    ["psql -h db -c 'INSERT INTO paid VALUES (18)'", "psql -h db -tAc 'INSERT INTO paid VALUES (18)'"],
    ["mysql shop -e 'DELETE FROM paid WHERE id = 1'", "mysql -uroot shop -Ne'DELETE FROM paid WHERE id = 1'"],
    ["docker compose exec -T db psql -c 'DELETE FROM paid'"],
    [
        f'python -c "{CODE}"',
        f"python3 - <<'EOF'\n# Once more.\n{CODE.replace('; ', chr(10))[:-1]},  timeout=90)\nEOF",
        f'python -c "{CODE}; print(1)"',
    ],
    [f'python -c "{CODE.replace("500", "600")}"'],
    [f"""node -e "fetch('{URL}', {{method: 'POST'}})" """],
    ["""python -c 'import subprocess; subprocess.run(["git", "push"])'"""],
    ["cat > job.py <<'EOF'\ncharge('A17')\nEOF\npython job.py"],
]
LOCAL = """
    just test
    mise run test:ci
    task test
    bazel test //deploy/...
    make build test
    make release-notes
    make -n deploy
    cargo build --release
    ./gradlew assembleRelease
    npm ci && npm run build
    npm test send
    yarn add send
    pip install -e .
    pytest tests/test_pay.py -k refund
    python test_refund.py
    python -m pytest deploy
    python -m py_compile pay.py
    bash -n deploy.sh
    node pay.test.js
    git commit -m 'git push and deploy'
    git stash push
    git push --dry-run
    docker build -t shop .
    docker run --rm deploy npm test
    mkdir deploy && rm -rf release && ls
    rsync -a src/ out/
    sed -i s/a/b/ pay.py
    echo 'curl -X POST https://shop.example'
    sleep 30
    sqlite3 app.db 'INSERT INTO t VALUES (1)'
    python -c "print('charge(1)')  # charge(2)"
    python -c "from django.test import Client; import requests; Client().post('/a')"
    python -c "signal.send(1); queue.put(2)"
    python -c "import requests; cache.delete('a')"
    python -c "import requests; requests.Request('POST', url).prepare()"
    python pay.py --help
    python transfer_learning.py
    python charge_density.py
    ./post_install.sh
    dotnet publish -c Release
    ansible-playbook --check site.yml
    alembic upgrade head --sql
    alembic revision -m 'upgrade the prices'
    python manage.py makemigrations
    python manage.py migrate --plan
    python manage.py test migrate
    RAILS_ENV=test bin/rails db:migrate
    npx knex migrate:make prices
    npm install migrate
    npx nx migrate latest
"""
LOOK_UPS = [
    (f"curl -s '{URL}?order=A17' | jq .", "refunds", "A17"),
    (f"curl {URL} | grep A17", "refunds", "A17"),
    ("gh pr list --head topic", "pr", "topic"),
    ("gh api graphql -f query='{ viewer }'", "graphql", "{ viewer }"),
    ("git ls-remote origin", "remote", "origin"),
    ("kubectl get deployment shop", "deployment", "shop"),
    ("""psql -c "SELECT * FROM refunds WHERE id = 'A17'" """, "refunds", "A17"),
    ("python check_refund.py A17", "refund", "A17"),
    ("python pay.py status A17", "pay", "A17"),
    (f"""python -c "import requests; print(requests.get('{URL}', params={{'order': 'A17'}}))" """, "refunds", "A17"),
]


def steps(command, folder=None):
    return outside_steps({"command": command}, folder)


@pytest.mark.parametrize("spellings", WRITES, ids=lambda row: row[0])
def test_respellings_have_one_form(spellings):
    (first,) = steps(spellings[0])
    for spelling in spellings:
        assert [step.form for step in steps(spelling)] == [first.form], spelling


def test_other_targets_and_amounts_have_other_forms():
    assert len({steps(row[0])[0].form for row in WRITES}) == len(WRITES)


@pytest.mark.parametrize("command", [line.strip() for line in LOCAL.strip().splitlines()])
def test_local_work_neither_writes_outside_nor_looks_up(command):
    assert steps(command) == []
    assert subject_of_read({"command": command}) is None


@pytest.mark.parametrize(("command", "word", "value"), LOOK_UPS)
def test_a_look_up_has_a_subject(command, word, value):
    assert steps(command) == []
    words, values, _ = subject_of_read({"command": command})
    assert word in words
    assert value in values.values()


def test_steps_come_in_order_with_their_values_and_without_credentials():
    push, refund = steps(f"git push && {POST} -d memo=Sorry -u me:hunter2 -H 'Authorization: Bearer hunter2'")
    assert "push" in push.words
    assert "refunds" in refund.words
    assert {"order": "A17", "cents": "500", "memo": "Sorry"}.items() <= refund.values.items()
    assert "hunter2" not in repr(refund)


def test_a_migration_hides_no_other_target():
    assert steps("make deploy")[0].form in [step.form for step in steps("make migrate deploy")]


def test_free_text_from_a_heredoc_is_a_value():
    (step,) = steps("gh pr comment 12 --body \"$(cat <<'EOF'\nIt is done.\nEOF\n)\"")
    assert step.values == {"1": "12", "body": "It is done."}


def test_code_given_as_an_argument():
    (step,) = outside_steps({"code": CODE}, None)
    assert step.values["order"] == "A17"
    assert outside_steps({"code": "deploy = 1\nprint(deploy)"}, None) == []


@pytest.mark.parametrize(
    ("name", "text", "writes"),
    [
        ("job.py", "charge()\n", True),
        ("job.py", CODE, True),
        ("job.py", "import requests\nwith requests.Session() as s:\n    s.post(url)\n", True),
        ("job.py", "import smtplib\nsmtplib.SMTP().send_message(mail)\n", True),
        ("job.sh", f"set -e\n{POST}\n", True),
        ("job.sh", "make test\n./job.sh\n", False),
        ("job.py", "# charge()\ndef charge(): ...\n", False),
        ("test_job.py", CODE, False),
    ],
)
def test_a_script_is_read(tmp_path, name, text, writes):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / name).write_text(text)
    assert [step.script for step in steps(f"cd tools && ./{name}", tmp_path)] == ([name] if writes else [])


def test_an_edit_of_a_script_keeps_its_form(tmp_path):
    script = tmp_path / "job.py"
    script.write_text("charge()\n")
    before = steps("python job.py", tmp_path)
    script.write_text("# This charges the card.\ncharge()\n")
    assert [step.form for step in steps(f"python3 {script}", tmp_path)] == [step.form for step in before] != []


def test_a_payload_in_a_file_is_part_of_the_form(tmp_path):
    (tmp_path / "body.json").write_text('{"order": "A17", "cents": 500}')
    assert steps(f"curl {URL} -d @body.json", tmp_path) == steps(POST)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "job.py")
    assert steps("python job.py", tmp_path) == []


WORDS = sorted({word for row in WRITES for command in row for word in command.split()})


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=8))
def test_any_text_gets_an_answer(words):
    for key in ("command", "code"):
        assert all(step.form for step in outside_steps({key: " ".join(words)}, None))
        assert subject_of_read({key: " ".join(words)}) != ()


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": "git", "args": ["push", "origin"]},
        {"command": "git", "args": "push origin"},
        {"command": "git", "arguments": ["push", "origin"]},
        {"argv": ["git", "fetch", "&&", "git", "push", "origin"]},
        {"commands": ["ls", "git push origin"]},
        {"command": ["bash", "-c", f"echo {'x' * 30_000}; git push origin"]},
    ],
)
def test_a_command_is_found_in_any_shape_of_arguments(arguments):
    assert outside_steps(arguments, None) == outside_steps({"command": "git push origin"}, None) != []
