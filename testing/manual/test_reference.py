"""The manual leaves out nothing that `kpk` offers."""

import json
import re
import subprocess

import machine
import pytest
from pages import PAGES, ROOT

OPS = "examples/ops/kernpak.toml"
# A profile is only for `--target` to read, and the keys of these other maps are a package's own names.
OPAQUE = {"profile", "constants", "let", "settings"}


def kpk(*arguments):
    where = {"cwd": ROOT, "env": machine.environment_for([])}
    return subprocess.run(["kpk", *arguments], **where, check=True, stdout=subprocess.PIPE, text=True).stdout


def commands_under(*command):
    listing = re.search(r"Commands:\n(.*?)\n\n", kpk(*command, "-h"), re.DOTALL)
    return [name for name in re.findall(r"(?m)^  (\w+)", listing[1]) if name != "help"] if listing else []


def keys_of(value):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item)}
    if isinstance(value, dict):
        inner = [item for key, item in value.items() if key not in OPAQUE or isinstance(item, list)]
        return value.keys() | keys_of(inner)
    return set()


def test_every_command_and_flag_is_described():
    manual, table = "".join(page.read_text() for page in PAGES), (ROOT / "docs/cli.md").read_text()
    commands = commands_under()
    assert (
        commands and [name for name in commands if f"| [`kpk {name} " not in table.replace("`]", " ")] == []
    )
    helps = [kpk(name, *inner, "-h") for name in commands for inner in [[], *zip(commands_under(name))]]
    flags = {flag for text in helps for flag in re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", text)}
    # The manual says `-o`.
    assert [flag for flag in flags - {"--output"} if not re.search(rf"{flag}(?![\w-])", manual)] == []


@pytest.mark.parametrize(
    "command",
    [
        f"inspect {OPS} --sizes",
        "inspect examples/mlp/kernpak.toml",
        "inspect examples/micro/cooperative.kpk",
        f"bench {OPS} saxpy 2 zeros:f32:3 zeros:f32:3 --rounds 1 --warmup 1",
        f"diff {OPS} {OPS}",
        "devices",
        "cache",
    ],
)
def test_every_key_of_the_json_is_described(command):
    section = re.search(rf"(?s)## {command.split()[0]}\n.*?(?=\n## |$)", (ROOT / "docs/json.md").read_text())
    described = set(re.findall(r"\w+", " ".join(re.findall("`([^`]*)`", section[0]))))
    assert keys_of(json.loads(kpk(*command.split(), "--json"))) - described == set()
