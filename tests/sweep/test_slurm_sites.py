"""What `submit` asks of Slurm under a site's variables, flags and partitions. Slurm's commands are scripts here."""

import json
import os
import subprocess
import sys

import pytest

# Records its call, and replies. sinfo filters as the real one does.
MOCK = """
import json, os, sys
name = os.path.basename(sys.argv[0])
with open(os.path.join(os.path.dirname(sys.argv[0]), name + ".json"), "w") as file:
    json.dump({"words": sys.argv[1:], "variables": list(os.environ)}, file)
if name == "sinfo":
    wanted = [word.split("=")[1].split(",") for word in sys.argv if word.startswith("--partition=")]
    for line in os.environ["PARTITIONS"].split(";"):
        if not wanted or line.split()[0].rstrip("*") in wanted[0]:
            print(line)
print({"sbatch": os.environ.get("REPLY", "7"), "scontrol": "MaxArraySize = 1001"}.get(name, ""))
"""
PARTITIONS = "cpu* (null);big lscratch:100,gpu:a100:4(S:0-1);mixed (null);mixed gpu:1;gpu-post gpumem:8"


class Site:
    def __init__(self, memgrid, folder, data):
        self.memgrid, self.folder, self.data = memgrid, folder, data
        for name in ("sbatch", "squeue", "sinfo", "scontrol"):
            (folder / name).write_text(f"#!{sys.executable} -IS{MOCK}")
            (folder / name).chmod(0o755)

    def submit(self, slurm="", *words, code=0, **variables):
        head = f'data.path = "{self.data}"\nbudget.flops = 1e9\nmodel = {{ width = 64, context = 16 }}\n'
        (self.folder / "e.toml").write_text(f"{head}[slurm]\n{slurm}")
        environment = {"PATH": f"{self.folder}:{os.environ['PATH']}", "PARTITIONS": PARTITIONS} | variables
        return self.memgrid("submit", "e.toml", *words, code=code, cwd=self.folder, env=environment)

    def directives(self, slurm="", *words, **variables):
        lines = self.submit(slurm, "--dry-run", *words, **variables).stdout.splitlines()
        return [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH ")]

    def call(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    def variables(self, name):
        return {variable for variable in self.call(name)["variables"] if variable.startswith("S")}


@pytest.fixture
def site(memgrid, tmp_path, tiny_data):
    return Site(memgrid, tmp_path, tiny_data)


def variables(prefix, names):
    return {f"{prefix}_{name}": "gpu" for name in names.split()}


def test_the_job_outranks_the_variables_and_the_rest_apply(site):
    """The names are those of the manual pages of Slurm 22.05."""
    overruled = variables(
        "SBATCH",
        "ACCOUNT ARRAY_INX CONSTRAINT CPUS_PER_GPU ERROR EXCLUSIVE GPUS GPUS_PER_NODE GPUS_PER_TASK GRES JOB_NAME "
        "MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE NO_REQUEUE OPEN_MODE OUTPUT PARTITION QOS REQUEUE SIGNAL TIMELIMIT WAIT",
    )
    kept = variables("SBATCH", "EXPORT GPU_BIND HINT RESERVATION WAIT_ALL_NODES WCKEY") | {"SLURM_CONF": "x"}
    filters = (
        variables("SQUEUE", "ACCOUNT FORMAT FORMAT2 LICENSES LOCAL NAMES PARTITION PRIORITY QOS SORT STATES USERS")
        | variables("SINFO", "ALL FORMAT LOCAL PARTITION SORT")
        | variables("SCONTROL", "ALL FEDERATION LOCAL")
    )
    keys = 'partition = "big"\ntime = 5\naccount = "a"\nqos = "q"\nconstraint = "c"\nflags = "--exclusive=user"'
    result = site.submit(keys, **overruled, **kept, **filters)
    assert site.variables("sbatch") - filters.keys() == kept.keys()
    assert {"--partition=big", "--time=5", "--gres=gpu:1", "--exclusive=user"} <= set(site.call("sbatch")["words"])
    assert ", ".join(sorted(overruled)) in result.stderr
    for command in ("squeue", "sinfo", "scontrol"):
        assert not site.variables(command) & filters.keys() and "SLURM_CONF" in site.variables(command)


def test_variables_fill_in_what_the_file_leaves_open(site):
    kept = variables("SBATCH", "ACCOUNT PARTITION QOS TIMELIMIT MEM_PER_CPU") | {"SBATCH_GRES": "lscratch:9"}
    site.submit('memory = "none"', "--device", "cpu", **kept, SBATCH_GPUS="1", SBATCH_MEM_PER_GPU="1G")
    assert site.variables("sbatch") == kept.keys()
    assert not any(word.startswith(("--mem", "--gres")) for word in site.call("sbatch")["words"])


@pytest.mark.parametrize(
    ("slurm", "environment", "on_gpu"),
    [
        ("", {}, False),
        ("", {"SINFO_PARTITION": "big"}, False),
        ("", {"SBATCH_PARTITION": "big"}, True),
        ('partition = "cpu"', {"SBATCH_PARTITION": "big"}, False),
        ('partition = "mixed"', {}, True),
        ('partition = "cpu,big"', {}, True),
        ('partition = "gpu-post"', {}, False),
        ("", {"PARTITIONS": "cpu (null);big* gpu:2"}, True),
        ("", {"PARTITIONS": "cpu (null);big gpu:2"}, True),
    ],
)
def test_auto_asks_for_a_gpu_by_the_jobs_own_partition(site, slurm, environment, on_gpu):
    assert ("--gres=gpu:1" in site.directives(slurm, **environment)) == on_gpu


@pytest.mark.parametrize(
    ("slurm", "environment"),
    [
        ("", {"SLURM_CLUSTERS": "a,b"}),
        ("", {"SLURM_CLUSTERS": "c", "SBATCH_CLUSTERS": "a,b"}),
        ('flags = "--clusters=a,b"', {"SBATCH_CLUSTERS": "c"}),
    ],
)
def test_the_queue_is_read_on_the_clusters_that_get_the_job(site, slurm, environment):
    site.submit(slurm, **environment)
    assert "--clusters=a,b" in site.call("squeue")["words"] and "--clusters=a,b" in site.call("sinfo")["words"]
    assert "--clusters=a" in site.call("scontrol")["words"]


@pytest.mark.parametrize(
    "flags",
    [
        '["--gpus-per-node=2", "--mem-per-gpu=8G", "--cpus-per-gpu=3", "--exclusive", "--comment=\'a --b\'"]',
        "'''--gpus-per-node=2 --mem-per-gpu 8G  --cpus-per-gpu=3\n  --exclusive --comment \"a --b\"\n'''",
    ],
)
def test_a_sites_flags_take_the_place_of_the_defaults(site, flags):
    on_gpu, on_cpu = (site.directives(f"flags = {flags}", "--device", device) for device in ("cuda", "cpu"))
    wanted = ["--gpus-per-node=2", "--mem-per-gpu=8G", "--cpus-per-gpu=3", "--exclusive", '--comment="a --b"']
    assert on_gpu[4:-4] == wanted
    assert [flag.split("=")[0] for flag in on_cpu[4:-4]] == ["--cpus-per-task", "--mem", "--exclusive", "--comment"]


@pytest.mark.parametrize(
    ("slurm", "cause"),
    [
        ('flags = "-p gpu"', "takes sbatch's long flags"),
        ('flags = "--exclusive -p gpu"', "takes sbatch's long flags"),
        ('flags = ["--job-name=x"]', "cannot hold --job-name"),
        ('flags = ["--job=x"]', "cannot hold --job:"),
        ('flags = ["--part=x"]', "slurm.partition sets it"),
        ('flags = ["--gres=gpu:2"]', "slurm.gres asks for GPUs"),
        ('flags = ["--mem=1G"]', "slurm.memory sets it"),
        ("flags = [1]", "must be text"),
        ('setup = "#SBATCH --exclusive"', "slurm.flags takes"),
        ('account = "a\\nrm x"', "control character"),
    ],
)
def test_what_cannot_work_is_refused(site, slurm, cause):
    assert cause in site.submit(slurm, code=1).stderr
    assert not (site.folder / "sbatch.json").exists()


def test_other_resources_join_the_gpus_in_one_list(site):
    for keys, device, wanted in [
        ("", "cuda", "gpu:1,lscratch:9"),
        ("", "cpu", "lscratch:9"),
        ('gres = ""', "cuda", "lscratch:9"),
    ]:
        flags = site.directives(f'flags = "--gres=lscratch:9"\n{keys}', "--device", device)
        assert [flag for flag in flags if flag.startswith("--gres")] == [f"--gres={wanted}"]


def test_the_job_id_is_found_among_a_wrappers_lines(site):
    assert "Submitted job 81:" in site.submit(REPLY="Welcome; 3 rules apply\n\n81;east\nBye").stdout
    assert "no job id, and said 'Over quota" in site.submit(REPLY="Over quota", code=1).stderr


def test_set_up_lines_run_in_a_login_shell_and_a_failure_stops_the_task(site):
    (site.folder / ".bash_profile").write_text('module() { [ "$2" = cuda ] && export LOADED=$2; }\n')
    for module, trains in [("missing", False), ("cuda", True)]:
        site.submit(f"""setup = ["module load {module}", 'echo "has $LOADED"']""")
        environment = {"HOME": str(site.folder), "SLURM_ARRAY_TASK_ID": "0"}
        task = subprocess.run(
            ["bash", "-c", 'chmod +x "$0" && "$0"', site.call("sbatch")["words"][-1]],
            env=environment,
            capture_output=True,
            text=True,
        )
        assert (task.returncode == 0, "has cuda" in task.stdout, "1 done" in task.stdout) == (trains,) * 3, task
