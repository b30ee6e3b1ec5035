import inspect
import re
import shlex
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

import dask
import dask_jobqueue  # noqa: F401  (its defaults must be in place before a test sets one)
import jsonschema
import pytest
import yaml
from dask_kubernetes import operator
from distributed.cli import dask_scheduler, dask_worker

from ldtsa_dask.app.cluster import backends, config, connect, queues
from ldtsa_dask.errors import LdtsaError
from tests.app.cluster.servers import write_config

ROOT = Path(__file__).parents[3]
SHIPPED = ROOT / "cluster_configs"
JOB = {"cores": 2, "memory": "4GiB"}


def shipped(kind):
    """An example config, with the lines that are commented out switched on."""
    return yaml.safe_load(re.sub(r"(?m)^( *)# (?= *\w+:)", r"\1", (SHIPPED / f"{kind}.yaml").read_text()))


@pytest.mark.parametrize("kind", config.KINDS)
def test_every_kind_has_an_example(kind):
    for given in (shipped(kind), yaml.safe_load((SHIPPED / f"{kind}.yaml").read_text())):
        assert config.KINDS[kind].model_validate(given).kind == kind


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "slrum"}, "unknown kind 'slrum'. Did you mean 'slurm'?"),
        ({"kind": "distributed.LocalCluster"}, "unknown kind"),
        ({"workers": 2}, "needs a `kind`"),
        ({"kind": "local", "n_workers": 2}, "Did you mean 'workers'?"),
        ({"kind": "local", "workers": 2, "adapt": {"maximum": 3}}, "not both"),
        ({"kind": "local", "adapt": {"minimum": 4, "maximum": 3}}, "above maximum"),
        ({"kind": "local", "wait": "soon"}, "30 minutes"),
        ({"kind": "local", "options": {"memory_limit": 4}}, "with its unit"),
        ({"kind": "local", "options": {"dashboard_address": ":8787"}}, "127.0.0.1:PORT"),
        ({"kind": "slurm", "options": JOB}, "give `workers: N`"),
        ({"kind": "slurm", "workers": 1, "options": JOB | {"waltime": "1"}}, "Did you mean 'walltime'?"),
        ({"kind": "pbs", "workers": 1, "options": JOB | {"processes": 3}}, "more than 2 cores"),
        ({"kind": "scheduler", "options": {}}, "either `address` or `scheduler_file`"),
        ({"kind": "scheduler", "workers": 2}, "unknown key 'workers'"),
    ],
)
def test_mistakes(tmp_path, given, message):
    with pytest.raises(LdtsaError, match=re.escape(message)):
        config.read(write_config(tmp_path, **given))


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("local", "preload", "print(1)"),
        ("local", "worker_class", "some.Class"),
        ("slurm", "python", "other"),
        ("slurm", "job_script_prologue", ["true"]),
        ("slurm", "worker_extra_args", ["--preload", "module"]),
        ("slurm", "scheduler_options", {"preload": "module"}),
        ("slurm", "queue", "main\ntrue"),
        ("slurm", "interface", "lo --preload module"),
        ("slurm", "local_directory", "$(true)"),
        ("slurm", "job_extra_directives", ["--qos=long\ntrue"]),
        ("slurm", "job_extra_directives", ["--export=BASH_ENV=file"]),
        ("slurm", "job_extra_directives", ["--exclusive --export=BASH_ENV=file"]),
        ("pbs", "job_extra_directives", ["-S /bin/other"]),
        ("gateway", "auth", "some.function"),
        ("kubernetes", "worker_command", "other"),
        ("kubernetes", "env", {"DASK_DISTRIBUTED__WORKER__PRELOAD": "module"}),
    ],
)
def test_a_config_cannot_name_code(tmp_path, kind, key, value):
    given = shipped(kind)
    given["options"][key] = value
    with pytest.raises(LdtsaError, match=key):
        config.read(write_config(tmp_path, **given))


def test_addresses_and_scheduler_files(tmp_path):
    (tmp_path / "s.json").write_text('{"type": "Scheduler", "address": "tcp://127.0.0.1:1"}')
    relative = write_config(tmp_path, kind="scheduler", options={"scheduler_file": "s.json"})
    for spec in ("tcp://127.0.0.1:1", "127.0.0.1:1", str(tmp_path / "s.json"), relative):
        assert config.read(spec).options.address.endswith("127.0.0.1:1")
    with pytest.raises(FileNotFoundError, match="slurm.yml"):
        config.read("slurm.yml")
    (tmp_path / "s.json").write_text("{}")
    with pytest.raises(LdtsaError, match="holds no address"):
        config.read(relative)
    with pytest.raises(LdtsaError, match=r"^http://127.0.0.1:8787/status is not a scheduler's address"):
        config.read("http://me:hunter2@127.0.0.1:8787/status?token=hunter2")


@pytest.mark.parametrize(
    ("kind", "extra"), [("slurm", "jobqueue"), ("gateway", "gateway"), ("kubernetes", "kubernetes")]
)
def test_a_missing_library_names_its_extra(monkeypatch, kind, extra):
    assert extra in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    monkeypatch.setitem(sys.modules, f"dask_{extra}", None)
    with pytest.raises(LdtsaError, match=rf'pip install "\.\[{extra}\]"'), connect(f"{SHIPPED}/{kind}.yaml"):
        pass


def test_pbs_job_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = shipped("pbs")
    del given["options"]["resource_spec"]
    given["options"] |= {"interface": "lo", "shared_temp_directory": ".", "job_extra_directives": ["-m n"]}
    spec = write_config(tmp_path, **given)
    site = dask.config.set({"jobqueue.pbs.job-script-prologue": ["module load python"]})
    with site, queues.job_queue(config.read(spec)) as cluster:
        *header, command = filter(None, cluster.job_script().splitlines())
        assert {
            "#PBS -N ldtsa",
            "#PBS -q workq",
            "#PBS -A my-project",
            "#PBS -l select=1:ncpus=8:mem=16GB",
            "#PBS -l walltime=04:00:00",
            f"#PBS -o {tmp_path}/ldtsa-logs/",
            "#PBS -m n",
            "module load python",
        } <= set(header)
        python, _, module, *arguments = shlex.split(command)
        assert (python, module) == (sys.executable, dask_worker.__name__)
        parsed = dask_worker.main.make_context("worker", arguments).params
        assert parsed["scheduler"] == cluster.scheduler_address and parsed["scheduler"].startswith("tls://")
    assert (parsed["n_workers"], parsed["nthreads"], parsed["memory_limit"]) == ("8", 1, "2.00GiB")

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LdtsaError, match="`qsub` is not on the PATH"), connect(spec):
        pass


def crd_schema(name):
    """The operator's schema of a resource's spec, closed so that a misspelt key fails."""

    def closed(schema):
        if isinstance(schema, dict):
            schema = {key: closed(value) for key, value in schema.items()}
            if "properties" in schema and schema.get("type") == "object":
                schema.setdefault("additionalProperties", False)
        return schema

    crds = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds"
    crd = yaml.load((crds / f"{name}.yaml").read_text(), yaml.CSafeLoader)
    return closed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])


@pytest.mark.slow
def test_kubernetes_manifest_fits_the_operators_crd(tmp_path):
    given = shipped("kubernetes")
    given["options"] |= {"image_pull_secrets": ["pull"], "node_selector": {"pool": "cpu"}}
    wanted = config.read(write_config(tmp_path, **given))
    resource = backends.manifest(wanted)
    validator = jsonschema.Draft4Validator(crd_schema("daskcluster"))
    spec = resource["spec"]
    validator.validate(spec)
    assert spec["worker"]["replicas"] == 2
    assert resource["metadata"]["name"] != backends.manifest(wanted)["metadata"]["name"]

    parsed = {}
    for role, program in (("scheduler", dask_scheduler), ("worker", dask_worker)):
        (container,) = spec[role]["spec"]["containers"]
        assert container["args"][:2] == ["dask", role]
        assert container["envFrom"] == [{"secretRef": {"name": "bucket-credentials"}}]
        parsed[role] = program.main.make_context(role, container["args"][2:]).params
    assert (parsed["worker"]["nthreads"], parsed["worker"]["memory_limit"]) == (1, "4GiB")

    spec["worker"]["spec"]["nodeSelecter"] = {}
    assert not validator.is_valid(spec)


def test_kubernetes_options_are_named_as_the_library_names_them(monkeypatch):
    known = inspect.signature(operator.KubeCluster).parameters

    def refuse(**options):
        raise ConnectionError(
            f"unknown options {sorted(options.keys() - known.keys())} at https://me:hunter2@k8s"
        )

    monkeypatch.setattr(operator, "KubeCluster", refuse)
    with pytest.raises(LdtsaError) as caught, connect(f"{SHIPPED}/kubernetes.yaml"):
        pass
    assert str(caught.value) == "The kubernetes cluster did not start: unknown options [] at https://k8s"


def test_the_dockerfile_names_files_and_extras_that_exist():
    text = (SHIPPED / "Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    copied = {name for line in re.findall(r"(?m)^COPY (.*) \S+$", text) for name in line.split()}
    assert copied == {"pyproject.toml", "ldtsa_dask", project["readme"], *project["license-files"]}
    assert set(re.search(r"/src\[(.*?)\]", text)[1].split(",")) <= set(project["optional-dependencies"])
