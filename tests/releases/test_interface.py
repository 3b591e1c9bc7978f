"""A release's commands, flags, keys, run ids, columns and JSON members still work. Later ones may be added."""

import hashlib
import math
import re
import shlex


def test_the_folder_is_as_the_release_left_it(release):
    for line in (release / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split("  ")
        assert hashlib.sha256((release / name).read_bytes()).hexdigest() == digest, name


def test_every_command_and_flag_is_still_offered(program, frozen):
    today = program.flags()
    for command, flags in frozen("flags").items():
        assert {flag: today[command].get(flag) for flag in flags} == flags, command
    assert program.output("--version").startswith("memgrid ")
    assert program.output("help", "run") == program.output("run", "-h")


def test_the_calls_use_every_flag(frozen):
    calls = [shlex.split(line.removeprefix("!")) for line in frozen("outputs")]
    for command, flags in frozen("flags").items():
        used = {word for call in calls if call[0] == command for word in call}
        assert command in used and flags.keys() - used <= {"--help", "--plugin-path"}, command


def keeps_order(old, new):
    rest = iter(new)
    return all(column in rest for column in old)


def losses(old, new):
    """What an output lacks of the layout that it had."""
    if not new["works"]:
        yield f"it fails: {new.get('error')}"
        return
    for path, kind in old.get("members", {}).items():
        now = new["members"].get(path)
        if now is None or (kind != now and "null" not in (kind, now)):
            yield f"the member {path} was {kind}, and is {now or 'gone'}"
    for columns in old.get("tables", []):
        if not any(keeps_order(columns, header) for header in new["tables"]):
            yield f"the columns {columns} are not within any of {new['tables']}"


def test_every_call_works_and_keeps_its_columns_members_and_files(program, frozen):
    today = program.outputs()
    missing = {"works": False, "error": "the file is not written"}
    faults = [
        f"{name}: {loss}" for name, old in frozen("outputs").items() for loss in losses(old, today.get(name, missing))
    ]
    assert not faults, "\n".join(faults)


def bounds(allowed):
    if match := re.fullmatch(r"(\S+) to (\S+)", allowed):
        return float(match[1]), float(match[2])
    return (float(allowed.split()[-1]) if allowed.startswith("at least") else -math.inf), math.inf


def test_every_key_keeps_its_default_and_its_values(program, frozen):
    """A run's id leaves out the defaults, so a changed default would give an old id a new meaning."""
    today = program.keys()
    for owner, options in frozen("keys").items():
        for name, old in options.items():
            new = today[owner][name]
            assert new["in_run_id"] == old["in_run_id"], (owner, name)
            assert old["required"] or (new["default"] == old["default"] and not new["required"]), (owner, name)
            if isinstance(old["default"], str):
                choices = set(new["allowed"].split(", "))
                assert not new["allowed"] or set(old["allowed"].split(", ")) <= choices, (owner, name)
            else:
                (least, most), (old_least, old_most) = bounds(new["allowed"]), bounds(old["allowed"])
                assert least <= old_least and most >= old_most, (owner, name)


def test_the_experiments_and_every_key_keep_their_run_ids_and_budgets(program, frozen):
    for file, runs in frozen("runs").items():
        assert program.runs(file) == runs, file


def test_the_keys_of_slurm_still_reach_the_script(program):
    script = program.output("submit", "interface/sweep-keys.toml", "--device", "cuda", "--dry-run")
    flags = (
        "partition=long time=1:00:00 account=lab qos=high constraint=a100 gres=gpu:a100:1 mem=3G cpus-per-task=6 "
        "array=0-4%2 signal=B:USR1@30"
    )
    assert {f"#SBATCH --{flag}" for flag in flags.split()} <= set(script.splitlines())
