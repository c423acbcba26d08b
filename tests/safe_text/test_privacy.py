import re
import shlex

import pytest

from ncu_mcp.safe_text.privacy import (
    hide_secrets_in,
    names_a_secret,
    redact,
    redact_command,
    redact_name,
    redact_output,
    secrets_in,
)


@pytest.mark.parametrize(
    "command",
    [
        "env TOKEN=private ./app",
        "env 'NOTE=a private note' ./app",
        "bash -c 'cd x && HF_TOKEN=private ./app'",
        "bash -c './app --api-key private'",
        "srun --export=FOO=private ./app",
        "docker run --env=TOK=private image",
        "python train.py api_key=private",
        "python train.py wandb.token=private",
        "srun -w private[01-04] ./app",
        "mpirun -H private ./app",
        "torchrun --master_addr=private train.py",
        "./app --master private",
        "./app private.corp.example:29500",
        "./app me@private:/data",
        "./app http://private/data",
        "python train.py --wandb-key private",
        "./app --passwd private",
        "./app -Password=private",
        "./app --apiKey private --n 3",
        "./app --auth private",
        "./app hf_private0123456789abcdef",
        "bash -c './app --n 3 --db.pass private'",
        "curl --header 'Authorization: Bearer private123'",
        "curl --header X-Api-Key:private",
        """./app --config '{"api_key":"private"}'""",
        """./app --config='{"N":4,"token":null,"db":{"password" : "a \\" private"}}'""",
        """./app --config '{"api_keys":["abcd", "private"]}'""",
        r"""bash -c './app "{\"secret\":\"a private\"}"'""",
        "./app --set 'password = private'",
        "./app --password -Xprivate",
        "bash -c './app --password -Xprivate'",
        "./app --access-keys abcd private --n 3",
        "./app --passcode private",
        "./app --bearer private",
        "./app --connection-string 'Account=a; Shared=private'",
        "./app --db bob:private@db",
        "./app --db postgres://bob:a/private@db/x",
        "./app 'https://a.example/b?v=1&sig=private'",
        "curl -u bob:private",
        "curl -ubob:private",
        "curl --proxy-user=bob:private",
        "bash -c 'curl --user bob:private'",
    ],
)
def test_a_stored_command_keeps_its_secrets(command):
    assert "private" not in " ".join(redact_command(shlex.split(command)))


@pytest.mark.parametrize(
    "command",
    [
        "./conv --n=16 -w 2048 --impl=naive lr=0.1",
        "/opt/cuda/12.1.0.2/bin/app libcudnn-8.9.7.29 --server",
        "python train.py --tokenizer gpt2 --max-tokens 5",
        "./conv -H 224 -W 224 N=4096 ALPHA=0.5",
        "python run.py hf_BertForMaskedLM_large --num-passes 3 --keep",
        "./sort --keys 1000000 --tokens=4k --max-tokens 128 --key-size 4096 --pass 2 --keys 1e6",
        "./llm --num-key-value-heads 8 --tokens 128,256 --use-auth-token -n 5 --no-auth --fast",
        "python -u train.py --dist-url env:// --device cuda:0 --layout NT:128x128 -unroll 4",
        "docker run -u 1000:1000 --user bob image:v1@sha256:0123abcd",
        './app --config {"max_tokens":128,"keys":4096,"N":2048,"dtype":"fp16"}',
    ],
)
def test_an_ordinary_command_is_left_alone(command):
    assert redact_command(command.split()) == tuple(command.split())


@pytest.mark.parametrize(
    "text", ["10.1.2.3/24", "10.1.2.3-40000", "IB/10.1.2.3", "fe80::10:1", "node10.1.example:29500"]
)
def test_addresses_are_hidden(text):
    assert "10" not in redact_output(f"connecting to {text} failed")


@pytest.mark.parametrize("text", ["kernel.cu:1234", "gemm.cuh:2048:12", "std::sort", "12:30:4567"])
def test_places_in_code_are_not_addresses(text):
    assert redact_output(text) == text


@pytest.mark.parametrize(
    "command",
    [
        "env A=1 N=4096 ./app",
        "mpirun -x N=4096 a",
        "a --key 4096",
        "a --api-keys 4096",
        'a {"password":4096}',
        "a --max-password=4096",
    ],
)
def test_a_number_is_hidden_if_it_is_a_variable_or_a_secret(command):
    assert "4096" not in " ".join(redact_command(command.split()))


def test_the_names_of_secrets():
    secret = "DB_PASS GH_PAT OPENAI_APIKEY PGPASSWORD MYSQL_PWD AWS_SECRET_ACCESS_KEY SENTRY_DSN"
    secret += " API_KEYS HF_TOKENS DB_PSW DBPW DATABASE_URL AZURE_STORAGE_CONNECTION_STRING"
    ordinary = "PATH PWD OLDPWD LD_LIBRARY_PATH TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME MAX_TOKENS"
    assert list(filter(names_a_secret, f"{secret} {ordinary}".split())) == secret.split()


def test_output_loses_its_named_secrets_and_keeps_its_figures():
    shown = redact_output('--passwd hunter2 {"api_key": "abcd"} time per token: 12.5 ms')
    assert shown == '--passwd <hidden> {"api_key": <hidden>} time per token: 12.5 ms'


@pytest.mark.parametrize(
    "name",
    [
        "step:1000",
        "model.layer3:2048",
        "key=4",
        "train_step",
        "ac::add",
        "a::b",
        "dead::beef",
        "blk 0.1.2.3",
        "1:2:3:4:5:6:7:8",
        "tile 512.1.1.1",
    ],
)
def test_what_only_looks_like_an_address_is_left_alone(name):
    assert redact(name, hosts=["train"]) == redact_name(name, hosts=["train"]) == name


@pytest.mark.parametrize("name", ["1.2.3.4", "layer 10.1.2.3", "fc10::add", "2048::1"])
def test_a_name_that_may_be_no_address_can_be_selected(name):
    assert redact_name(name) == name


@pytest.mark.parametrize(
    "name", ["recv from 10.1.2.3", "10.1.2.3:29500", "192.168.10.4", "fe80::10", "tcp://node10"]
)
def test_a_name_loses_what_is_surely_an_address(name):
    assert "10" not in redact_name(name)


def test_a_commands_secrets_are_known_whole_and_in_their_parts():
    command = """a --password 'two words' -u bob:Hunter22 '{"api_keys":["abcd"]}' --keys 1000"""
    secrets = set(secrets_in(shlex.split(command)))
    assert secrets >= {"two words", "Hunter22", "abcd"} and "1000" not in secrets


@pytest.mark.parametrize(
    "command",
    [
        "python train.py --wandb-key «abcdef» --lr 0.1 --master_addr node7",
        "env HF_TOKEN=«abcdef» N=4096 ./app --password=«-x1»",
        "./app --password '«two words»' --host 10.1.2.3",
        "bash -c 'cd /data && DB_PASS=«abcdef» ./app --api-key «ghijkl» -n 3'",
        """./app --config '{"api_key":«"abcdef"»,"n":4}'""",
        "./app --db postgres://bob:«a/bcdef»@db:5432/x redis://:«abcdef»@cache",
        "./app 'https://a.example/w.pt?Expires=17&Signature=«abcdef»&v=2'",
        "env DATABASE_URL=mysql://bob:«abcdef»@db/x DATA_URL=https://a.example/x ./app",
        "curl -u «bob:abcdef» -H 'Authorization: Bearer «abcdef»' https://a.example",
        "/usr/bin/mysql -u root '-p«two words»' -D runs",
        "bash -c 'mysqldump -p«abcdef» runs | ./app -precision 3'",
        "sshpass -p «abcdef» ./app",
        "./app -p«Hunter2024» -n 3",
        "./app «hf_" + "abcdefgh" * 4 + "»",
    ],
)
def test_a_given_command_loses_only_its_secrets(command):
    given = shlex.split(re.sub("[«»]", "", command))
    assert list(hide_secrets_in(given)) == shlex.split(re.sub("«.*?»", "<hidden>", command))


@pytest.mark.parametrize(
    "command",
    [
        "ncu --kernel-name token_kernel --warp-sampling-max-passes 5 --pm-sampling-max-passes=2 a",
        "ncu --kernel-name regex:token:x --kernel-id ::sort_key:second --nvtx-include pass:a/ a",
        "ncu --nvtx-include app:train@step/ --export /data/keys/run --app-replay-match name a",
        "ncu --communicator tcp --hostname node7 --port 49217 env N=4096 ./app 10.1.2.3:29500",
        "srun -p gpu -w node[01-04] ./app -pfp16 -p8080 -prefetch --pass forward --keys 1000000",
        "python a.py --pad-token [PAD] --sort-key length --token-file /run/t --use-auth-token true",
        "mysql -p runs --commit 3f2a9c1be0d44a7f8c21d5e6b7a8091c2d3e4f50",
        "ssh -p 2222 bob@node7 ./app http://node7:8000/a@b '' 'a  b'",
    ],
)
def test_a_given_command_without_secrets_is_unchanged(command):
    given = shlex.split(command)
    assert (list(hide_secrets_in(given)), list(secrets_in(given))) == (given, [])
