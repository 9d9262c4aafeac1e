"""The commands `init`, `inspect`, `show` and `doctor`."""

import json
import os
import tomllib
import zipfile
from types import SimpleNamespace

import pytest

from hatch_kernels.cli import main
from hatch_kernels.compiler.toolkit.drivers import driver_for
from tests.builds.projects import (
    CHECKOUT,
    EMPTY_PTX,
    FILL,
    build_wheel,
    command,
    error_in,
    failure_of,
    make_project,
    output_of,
    tree,
    write_files,
)

PLAIN = """\
# My library.
[build-system]
requires = [ 'hatchling>=1.20' ]   # keep this
build-backend = "hatchling.build"

[project]
name    = "demo"
version = "1.0"
dependencies = [
  "numpy",  # arrays
]

[tool.hatch.build.targets.wheel]
packages = ["demo"]

[tool.ruff]
line-length = 99"""

MIXED = """
from typing import Literal
from hatch_kernels import *

@kernel(block=64)
def tiled(x: Strided[Array2D[f32]], n: Literal[1, 2]) -> None:
    tile = cuda.shared.array(64, f32)
    tile[cuda.threadIdx.x] = x[0, cuda.threadIdx.x]
    cuda.syncthreads()
    x[n, cuda.threadIdx.x] = tile[63 - cuda.threadIdx.x]

@kernel(min_sm=90)
def fill(x: Array[f64]) -> None:
    x[0] = x[1] / 3

@kernel
def moves(x: Array[f64]) -> None:
    for i in range(1, len(x)):
        x[i - 1] = x[i]
"""
CALLS = """
__device__ __noinline__ float third(float x) { return x / 3.1; }
__global__ void calls(float* x) { *x = third(*x); }
__global__ void plain(float* x) { *x = 1; }
"""


@pytest.fixture
def cli(capsys):
    """Returns standard output, or with `fails` the error."""

    def cli(*arguments, fails=False):
        status = main(list(map(str, arguments)))
        captured = capsys.readouterr()
        assert status == fails, captured
        return captured.err if fails else captured.out

    return cli


@pytest.fixture
def project(tmp_path):
    files = {"demo/__init__.py": "", "kernels/a.py": FILL, "kernels/sub/b.py": MIXED, "kernels/c.cu": CALLS}
    return make_project(tmp_path / "project", files, 'targets = ["sm_80", "sm_100", "cpu"]')


def installed_from(origin, site, monkeypatch):
    files = {"METADATA": "Name: hatch-kernels\nVersion: 1\n"}
    files |= {"direct_url.json": json.dumps(origin)} if origin else {}
    write_files(site / "hatch_kernels-1.dist-info", files)
    monkeypatch.syspath_prepend(site)


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "ending"),
    [
        ({"url": CHECKOUT.as_uri(), "dir_info": {"editable": True}}, f" @ {CHECKOUT.as_uri()}"),
        ({"url": (CHECKOUT / "deleted.whl").as_uri(), "archive_info": {}}, ""),
        (
            {"url": "https://git.example/k k", "subdirectory": "a", **GIT},
            " @ git+https://git.example/k%20k@abc#subdirectory=a",
        ),
    ],
)
def test_init_asks_for_the_hatch_kernels_that_runs_it(cli, tmp_path, monkeypatch, origin, ending):
    installed_from(origin, tmp_path / "site", monkeypatch)
    cli("init", write_files(tmp_path, {"pyproject.toml": ""}))
    requires = tomllib.loads((tmp_path / "pyproject.toml").read_text())["build-system"]["requires"]
    assert requires == ["hatchling", f"hatch-kernels{ending}"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_init_keeps_the_formatting_and_a_second_run_changes_nothing(cli, tmp_path, monkeypatch, newline):
    installed_from(None, tmp_path / "site", monkeypatch)
    write_files(tmp_path, {"pyproject.toml": PLAIN.replace("\n", newline).encode(), "demo/__init__.py": ""})
    cli("init", tmp_path)
    expected = PLAIN.replace("1.20' ]", '1.20\', "hatch-kernels" ]')
    expected = expected.replace("arrays\n", "arrays\n  \"cuda-bindings>=12.8; sys_platform != 'darwin'\",\n")
    expected += "\n\n[tool.hatch.build.hooks.kernels]\n"
    assert (tmp_path / "pyproject.toml").read_bytes().decode() == expected.replace("\n", newline)
    before = tree(tmp_path)
    cli("init", tmp_path)
    assert tree(tmp_path) == before


@pytest.mark.parametrize(
    ("head", "backend"),
    [
        ("", "hatchling.build"),
        ("\ufeff", "hatchling.build"),
        ('[tool.setuptools]\npackages = ["demo"]\n', "hatch_kernels.plugins.setuptools"),
        (
            '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n',
            "hatch_kernels.plugins.setuptools",
        ),
    ],
)
def test_what_init_writes_builds(cli, tmp_path, head, backend):
    files = {"pyproject.toml": f'{head}[project]\nname = "demo"\nversion = "1"\n', "demo/__init__.py": ""}
    project = write_files(tmp_path / "project", files)
    cli("init", project)
    assert tomllib.loads((project / "pyproject.toml").read_text())["build-system"]["build-backend"] == backend
    assert build_wheel(project, HATCH_KERNELS_TARGETS="cpu").modules["blas"].kernels[0].name == "saxpy"


def test_init_keeps_kernels_and_dynamic_dependencies(cli, tmp_path):
    files = {"pyproject.toml": '[project]\nname = "demo"\ndynamic = ["dependencies"]\n', "kernels/k.cu": ""}
    cli("init", write_files(tmp_path, files))
    assert os.listdir(tmp_path / "kernels") == ["k.cu"]
    assert "dependencies" not in tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "make a project first"),
        ({"pyproject.toml": "[project"}, "is not valid TOML"),
        ({"pyproject.toml": "a = 1\nb =\u00a02"}, r"that line is 'b =\xa02'"),
        ({"pyproject.toml": b"# caf\xe9"}, "save it as UTF-8"),
        ({"pyproject.toml": '[build-system]\nbuild-backend = "uv_build"'}, "is built by uv_build"),
        ({"pyproject.toml": '[project]\ndependencies = "numpy"'}, "expected a list of strings"),
        ({"pyproject.toml": "[tool]\nhatch = { version = {} }"}, "written inline"),
        ({"pyproject.toml": "", "hatch.toml": "[build]"}, "hatch.toml has a [build] table"),
    ],
)
def test_init_refuses_what_it_cannot_amend_and_changes_nothing(cli, tmp_path, files, words):
    before = tree(write_files(tmp_path, files))
    assert words in cli("init", tmp_path, fails=True)
    assert tree(tmp_path) == before


def test_inspect_tells_the_same_of_a_project_and_of_its_wheel(cli, project):
    before = tree(project)
    found = json.loads(cli("inspect", project, "--json"))["kernels"]
    assert tree(project) == before
    wheel = build_wheel(project).path
    assert sorted(json.loads(cli("inspect", "--json", wheel))["kernels"], key=str) == sorted(found, key=str)

    by_name = {f"{each['module']}.{each['name']}": each for each in found}
    assert {name for name, each in by_name.items() if each["uses_f64"]} == {"sub.b.fill", "c.calls"}
    tiled = by_name["sub.b.tiled"]
    assert tiled["signature"] == "x: Strided[Array2D[f32]], n: Literal[2]"
    assert [
        (each["target"], each["kind"], each["shared_bytes"], each["oldest_driver"])
        for each in tiled["targets"]
    ] == [
        ("sm_80", "cubin", 256, 525),
        ("sm_80", "ptx", 256, 525),
        ("sm_100", "cubin", 256, 570),
        ("cpu", "cpu", None, None),
    ]
    registers = by_name["a.fill"]["targets"][0]["registers"]
    table = cli("inspect", wheel).splitlines()
    assert table[:2] == ["a.fill(out: Array[i32])", "  from kernels/a.py, no f64"]
    assert table[3].split() == ["sm_80", "cubin", str(registers), "0", "0", "0", "525"]
    fast = by_name["sub.b.moves"]["fast_body"]
    start = table.index("  fast body, if:", table.index("sub.b.moves(x: Array[f64])")) + 1
    assert fast["needs"] and [line.strip() for line in table[start:][: len(fast["needs"])]] == fast["needs"]
    assert [each["target"] for each in fast["targets"]] == [
        each["target"] for each in by_name["sub.b.moves"]["targets"]
    ]
    assert fast["targets"][0]["registers"] > 0
    assert by_name["a.fill"]["fast_body"] is by_name["c.calls"]["fast_body"] is None


def test_inspect_goes_by_the_fast_body_for_f64_and_says_so(cli, project):
    (project / "kernels/centres.py").write_text(
        "from hatch_kernels import *\n"
        "@kernel\ndef centres(x: Array[f32]) -> None:\n    x[cuda.grid(1)] *= (len(x) - 1) / 2\n"
    )
    (found,) = (k for k in json.loads(cli("inspect", project, "--json"))["kernels"] if k["name"] == "centres")
    assert (found["uses_f64"], found["general_body_uses_f64"]) == (False, True)
    assert "  from kernels/centres.py, no f64 in its fast body" in cli("inspect", project).splitlines()


def test_inspect_refuses_what_it_cannot_read(cli, tmp_path):
    assert "does not exist" in cli("inspect", tmp_path / "none.whl", fails=True)
    assert "no pyproject.toml" in cli("inspect", tmp_path, fails=True)
    (tmp_path / "a.whl").write_text("text")
    assert "as a wheel" in cli("inspect", tmp_path / "a.whl", fails=True)
    for name, words in [("a.py", "holds no kernels"), ("k/_code/a/manifest.json", "upgrade hatch-kernels")]:
        with zipfile.ZipFile(tmp_path / "a.whl", "w") as archive:
            archive.writestr(name, '{"format": 999}')
        assert words in cli("inspect", tmp_path / "a.whl", fails=True)
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as archive:
        archive.writestr("k/_code/a/manifest.json", '{"format": 1, "module": 3}')
    assert "manifest.json is damaged" in cli("inspect", tmp_path / "a.whl", fails=True)


def test_a_bad_value_in_hatch_toml_is_blamed_on_that_file(cli, project):
    write_files(project, {"hatch.toml": "[build.hooks.kernels]\nchecks = 2"})
    for shown in (cli("build", project, fails=True), failure_of(project)):
        assert "error: hatch.toml: build.hooks.kernels.checks: expected true or false" in shown


def test_doctor_says_why_it_passes_over_a_project(tmp_path):
    write_files(tmp_path, {"pyproject.toml": "[project"})
    shown = output_of(command("doctor", tmp_path, HATCH_KERNELS_TARGETS="cpu"))
    assert f"default settings are tried: {tmp_path / 'pyproject.toml'} is not valid TOML" in shown


def test_show_prints_one_stage_of_one_kernel(cli, project):
    ptx = cli("show", "b.fill", project)
    assert (ptx.count(".entry"), ".target sm_90" in ptx, "div.rn.f64" in ptx) == (1, True, True)
    ptx = cli("show", "moves", project, "--target", "12.0")
    assert (ptx.count(".entry"), ".target sm_120" in ptx, ".entry moves__fast(" in ptx) == (2, True, True)
    ir = cli("show", "moves", project, "--stage", "ir")
    assert (ir.count("define "), '@"moves"' in ir) == (2, True)
    on_cpu = cli("show", "moves", project, "--stage", "ir", "--target", "cpu")
    assert "@kernel.moves(" in on_cpu and "@kernel.moves__fast(" in on_cpu
    assert ".entry _Z5plainPf" in cli("show", "plain", project)

    assert "name one of: a.fill, sub.b.fill" in cli("show", "fill", project, fails=True)
    assert "did you mean 'moves'?" in cli("show", "move", project, fails=True)
    assert "use --stage ptx" in cli("show", "plain", project, "--stage", "ir", fails=True)
    assert "--target: expected a target" in cli("show", "moves", project, "--target", "hopper", fails=True)


def test_doctor_fails_where_the_projects_toolkit_is_missing(cli, tmp_path, monkeypatch, capsys):
    make_project(tmp_path, {"kernels/a.ptx": EMPTY_PTX}, 'toolkit = "system"')
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert main(["doctor", str(tmp_path)]) == 1
    shown = capsys.readouterr()
    assert "no CUDA toolkit was found" in shown.out
    assert "these checks failed: toolkit" in shown.err


@pytest.mark.gpu
def test_doctor_runs_its_kernel_on_the_gpu(cli, tmp_path):
    shown = cli("doctor", tmp_path)
    assert "GPU 0          NVIDIA" in shown
    assert "run on GPU     ok" in shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.hatch.build.hooks]\nkernels = true", "tool.hatch.build.hooks.kernels: expected a table"),
        ("[tool]\nuv = 1", "tool.uv: expected a table"),
        ("[project]\ndynamic = true", "project.dynamic: expected a list"),
    ],
)
def test_init_names_a_value_of_the_wrong_type_and_writes_nothing(tmp_path, text, message):
    before = tree(write_files(tmp_path, {"pyproject.toml": text}))
    assert message in error_in(command("init", tmp_path))
    assert tree(tmp_path) == before


def test_init_warns_of_a_requires_python_that_is_no_range(tmp_path):
    write_files(tmp_path, {"pyproject.toml": '[project]\nname = "demo"\nrequires-python = "3.12"'})
    assert "which is no range of versions" in output_of(command("init", tmp_path))


@pytest.mark.parametrize(("version", "driver"), [("7.8", 525), ("8.5", 555), ("9.1", 590), ("9.3", 610)])
def test_ptx_needs_the_driver_that_introduced_its_version(version, driver):
    assert driver_for(SimpleNamespace(kind="ptx", ptx_version=version), "13.0") == driver
