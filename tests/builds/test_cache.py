"""The cache compiles again what a change reaches, whatever read it, and survives damage and misuse."""

import os
import py_compile
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from hatch_kernels.diagnostics import BuildError
from hatch_kernels.project import build
from hatch_kernels.project.plan import make_plan
from hatch_kernels.settings.reading import read_settings
from tests.builds.projects import EMPTY_PTX, build_wheel, make_project, numbered_kernels, stores, write_files


@pytest.fixture
def compile_project(tmp_path):
    """Write files, build, and return the artifacts of the sources that had to be compiled, by name."""

    def compile_project(
        files=None, toml='targets = "cpu"', root=tmp_path / "project", show=lambda text: None
    ):
        write_files(root, files or {})
        plan = make_plan(root, read_settings(tomllib.loads(toml), "kernels", {}))
        results = zip(plan.steps, build.compile_plan(plan, show).results, strict=True)
        return {step.source.name: result.artifact for step, result in results if not result.is_reused}

    return compile_project


def values(artifacts):
    return {name: dict(artifact.module.constants)["VALUE"] for name, artifact in artifacts.items()}


def test_each_kind_of_input_recompiles_only_the_python_source_that_used_it(compile_project, monkeypatch):
    head = "import os\nfrom pathlib import Path"
    files = {
        "kernels/plain.py": stores("1"),
        "kernels/imports.py": stores("N", "from ._first import N"),
        "kernels/_first.py": "from ._deep.second import N",
        "kernels/_deep/second.py": "N = 2",
        "kernels/reads.py": stores("int(Path('data/n.txt').read_text())", head),
        "data/n.txt": "3",
        "kernels/probes.py": stores("int(os.path.exists('flag'))", head),
        "kernels/globs.py": stores("len(list(Path().glob('flag')))", head),
        "kernels/lists.py": stores("len(list(Path('tables').glob('*')))", head),
        "tables/one": "",
        "kernels/asks.py": stores("int(os.getenv('DEMO_TILE', 4))", head),
        "kernels/tries.py": stores("N", "try:\n    from ._local import N\nexcept ImportError:\n    N = 5"),
    }
    assert len(compile_project(files)) == 8
    assert compile_project({"kernels/notes.md": ""}) == {}
    assert values(compile_project({"kernels/_deep/second.py": "N = 7"})) == {"imports.py": 7}
    assert values(compile_project({"data/n.txt": "8", "flag": ""})) == {
        "reads.py": 8,
        "probes.py": 1,
        "globs.py": 1,
    }
    assert values(compile_project({"tables/two": "", "kernels/_local.py": "N = 9"})) == {
        "lists.py": 2,
        "tries.py": 9,
    }
    monkeypatch.setenv("DEMO_TILE", "16")
    assert values(compile_project({"kernels/plain.py": stores("6")})) == {"asks.py": 16, "plain.py": 6}


def test_what_no_tracing_could_see_reaches_the_code(compile_project, tmp_path):
    """Each value is private, so that only the kernel's code can tell the builds apart."""
    program = [sys.executable, "-c", "print(open('../n.txt').read())"]
    from_c = (
        "import ctypes\n_c, _text = ctypes.CDLL(None), ctypes.create_string_buffer(9)\n"
        "_c.read(_c.open(b'../n.txt', 0), _text, 8)"
    )
    sources = {
        "program": stores(f"int(subprocess.check_output({program}))", "import subprocess"),
        "clock": stores("time.time_ns() // 1000 % 2**31", "import time"),
        **({"c": stores("int(_text.value)", from_c)} if os.name == "posix" else {}),
    }
    files = {f"kernels/{name}.py": text.replace("VALUE", "_value") for name, text in sources.items()}
    for number in (b"7001", b"7002"):
        (tmp_path / "n.txt").write_bytes(number)
        built = compile_project(files, "targets = 80")
        assert len(built) == len(files)
        for name in sources.keys() - {"clock"}:
            assert number in built[f"{name}.py"].files[f"{name}.sm_80.ptx"]
    assert list(compile_project(toml="targets = 80")) == ["clock.py"]


def test_only_a_source_that_can_read_nothing_is_reused_without_running(compile_project, monkeypatch):
    files = {
        "kernels/pure.py": stores("N + _m.M", "import math\nfrom ._deep.n import N\nfrom . import _m"),
        "kernels/_deep/n.py": "from .._one import ONE\nN = ONE",
        "kernels/_one.py": "ONE = 1",
        "kernels/_m.py": "M = 10",
        "kernels/opens.py": stores("len([*map(open, [])])"),
        "kernels/late.py": stores("f()", "def f():\n    import time\n    return 1"),
        "kernels/helped.py": stores("N", "from ._impure import N"),
        "kernels/_impure.py": "from pathlib import Path\nN = 1",
        "kernels/inside/a.py": stores("1"),
        "kernels/inside/__init__.py": "import random",
    }
    compile_project(files)
    real, ran = build.compile_jobs, []
    monkeypatch.setattr(
        build,
        "compile_jobs",
        lambda jobs, *rest: ran.extend(job.source.name for job in jobs) or real(jobs, *rest),
    )
    assert compile_project() == {}
    assert ran == ["helped.py", "inside/a.py", "late.py", "opens.py"]
    for name, text, value in [
        ("_one.py", "ONE = 2", 12),
        ("_m/__init__.py", "M = 20", 22),  # a package hides the module of its name
        ("_deep/__init__.py", "from . import n\nn.N = 3", 23),
        ("__init__.py", "from . import _m\n_m.M = 30", 33),
    ]:
        assert values(compile_project({f"kernels/{name}": text})) == {"pure.py": value}


def test_an_edit_to_one_part_of_a_large_source_compiles_only_that_part(compile_project, cache):
    text = "import os\n" + numbered_kernels(110)
    compile_project({"kernels/a.py": text})
    assert len(list(cache.glob("compiled/*"))) == 2
    assert list(compile_project({"kernels/a.py": text.replace("= 105", "= 5")})) == ["a.py"]
    assert len(list(cache.glob("compiled/*"))) == 3


def test_a_local_modules_old_bytecode_is_not_run(compile_project, tmp_path, monkeypatch):
    module = write_files(tmp_path / "project", {"tools/tuning.py": "N = 1"}) / "tools/tuning.py"
    monkeypatch.syspath_prepend(module.parent)
    os.utime(module, (1, 1))
    py_compile.compile(module, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    module.write_text("N = 2")
    os.utime(module, (1, 1))
    assert values(compile_project({"kernels/a.py": stores("N", "from tuning import N")})) == {"a.py": 2}


def test_a_compiled_helper_is_not_taken_for_a_missing_one(compile_project, tmp_path):
    files = {"kernels/__init__.py": "", "kernels/a.py": stores("N", "from ._table import N")}
    for number in (1, 2):
        write_files(tmp_path, {"table.py": f"N = {number}"})
        py_compile.compile(tmp_path / "table.py", tmp_path / "project/kernels/_table.pyc")
        assert values(compile_project(files)) == {"a.py": number}


def test_a_copy_of_the_project_shares_entries_unless_its_data_differs(compile_project, tmp_path):
    source = stores("int((Path(__file__).parents[2] / 'n.txt').read_text())", "from pathlib import Path")
    files = {
        "kernels/a.py": source,
        "kernels/b.py": stores("1", "HERE = __file__"),
        "kernels/c.ptx": EMPTY_PTX,
    }
    write_files(tmp_path, {"one/n.txt": "1", "two/n.txt": "2"})
    assert len(compile_project(files, "targets = 80", root=tmp_path / "one/project")) == 3
    assert values(compile_project(files, "targets = 80", root=tmp_path / "two/project")) == {"a.py": 2}


def test_headers_count_wherever_and_however_they_are_included(compile_project):
    def kernel(head):
        return f"{head}\n__global__ void k(int* out) {{ *out = N; }}"

    def changed(files):
        found = compile_project(files, 'targets = 80\ninclude-dirs = ["include"]')
        return {name: artifact.files[f"{name[:-3]}.sm_80.ptx"] for name, artifact in found.items()}

    files = {
        "kernels/nested.cu": kernel('#  /* why */ include \\\n "outer.h"'),
        "include/outer.h": '#include "../common/n.h"',
        "common/n.h": "#define N 1001",
        "common/m.h": "#define N 3001",
        "kernels/asks.cu": kernel('#if __has_include("own.h")\n#define N 2002\n#else\n#define N 1\n#endif'),
    }
    assert len(changed(files)) == 2
    assert changed({"include/unused.h": ""}) == {}
    for name, content, source, number in [
        ("common/n.h", "#define N 1002", "nested.cu", b"1002"),
        ("kernels/outer.h", "#define N 1003", "nested.cu", b"1003"),  # now hides the one in include/
        ("include/own.h", "", "asks.cu", b"2002"),
        ("kernels/macro.cu", kernel('#define H "../common/m.h"\n#include H'), "macro.cu", b"3001"),
        ("common/m.h", "#define N 3002", "macro.cu", b"3002"),
    ]:
        found = changed({name: content})
        assert list(found) == [source]
        assert number in found[source]


def test_cpp_that_reads_the_clock_is_not_kept(compile_project):
    files = {"kernels/a.cu": "__global__ void k(char* out) { *out = __TIME__[7]; }"}
    assert list(compile_project(files, "targets = 80")) == ["a.cu"]
    assert list(compile_project(files, "targets = 80")) == ["a.cu"]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc")
def test_a_header_that_only_the_host_compiler_finds_counts(compile_project, tmp_path, monkeypatch):
    gcc = f'#!/bin/sh\nexec {shutil.which("gcc")} -isystem {tmp_path}/host "$@"\n'
    write_files(tmp_path, {"bin/gcc": gcc, "host/outer.h": "#include <inner.h>"})
    (tmp_path / "bin/gcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    files = {"kernels/a.cu": "#include <outer.h>\n__global__ void k(int* out) { *out = n(); }"}
    toml = 'targets = 80\ntoolkit = 13\nfiles."a.cu".compiler = "nvcc"\nlineinfo = true'
    for number in (b"7001", b"7002"):
        (tmp_path / "host/inner.h").write_bytes(
            b"#include <assert.h>\n__device__ int n() { return %s; }" % number
        )
        code = compile_project(files, toml)["a.cu"].files["a.sm_80.ptx"]
        assert number in code
        assert os.fsencode(tmp_path) not in code
    assert compile_project(files, toml) == {}


def test_each_back_end_has_its_own_code_and_libnvvm_is_the_default(compile_project):
    files = {"kernels/plain.py": stores("1"), "kernels/runs.py": stores("1", "import os")}
    for setting, by_nvvm in [("", True), ('backend = "llvm"', False)]:
        artifacts = compile_project(files, f"targets = 80\n{setting}").values()
        assert [b"NVIDIA NVVM" in b"".join(each.files.values()) for each in artifacts] == [by_nvvm] * 2
    assert compile_project(toml='targets = 80\nbackend = "nvvm"') == {}


def test_a_setting_or_another_toolkit_recompiles(compile_project):
    compile_project({"kernels/a.ptx": EMPTY_PTX, "kernels/b.ptx": EMPTY_PTX}, "targets = 80")
    assert list(compile_project(toml='targets = 80\nfiles."b.ptx".lineinfo = true')) == ["b.ptx"]
    assert len(compile_project(toml="targets = 90")) == 2
    assert len(compile_project(toml="targets = 80\ntoolkit = 13")) == 2
    assert compile_project(toml="targets = 80") == {}


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data.replace(b".entry", b".entrx"), lambda data: b""]
)
def test_a_damaged_entry_is_compiled_again_and_replaced(compile_project, cache, damage):
    compile_project({"kernels/a.ptx": EMPTY_PTX}, "targets = 80")
    (entry,) = cache.glob("compiled/*.zip")
    entry.write_bytes(damage(entry.read_bytes()))
    assert list(compile_project(toml="targets = 80")) == ["a.ptx"]
    assert compile_project(toml="targets = 80") == {}


def test_what_compiled_before_an_error_is_kept_and_its_output_shown_again(compile_project):
    with pytest.raises(BuildError):
        compile_project({"kernels/a.py": stores("1", "print('hello')"), "kernels/b.py": "1 / 0"})
    shown = []
    assert list(compile_project({"kernels/b.py": stores("2")}, show=shown.append)) == ["b.py"]
    assert "hello" in shown


def test_a_compilers_warning_comes_from_the_cache_too(compile_project):
    files, shown = {"kernels/a.cu": "#warning careful\n__global__ void k() {}"}, []
    compile_project(files, "targets = 80")
    assert compile_project(files, "targets = 80", show=shown.append) == {}
    assert any("careful" in text for text in shown)


def test_an_unwritable_cache_is_one_warning(compile_project, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HATCH_KERNELS_CACHE_DIR", str(tmp_path / "file/cache"))
    shown = []
    built = compile_project(
        {"kernels/a.ptx": EMPTY_PTX, "kernels/b.ptx": EMPTY_PTX}, "targets = 80", show=shown.append
    )
    assert len(built) == 2
    assert sum("warning: cannot write the cache" in line for line in shown) == 1


def test_the_cache_drops_what_was_used_longest_ago(compile_project, cache, monkeypatch):
    monkeypatch.setenv("HATCH_KERNELS_CACHE_SIZE", "1")
    versions = [{"kernels/a.py": stores(number, "print('x' * 400_000)")} for number in "123"]
    compile_project(versions[0])
    compile_project(versions[1])
    for entry in cache.glob("compiled/*.zip"):
        os.utime(entry, (1, 1))
    assert compile_project(versions[0]) == {}
    compile_project(versions[2])
    assert sum(entry.stat().st_size for entry in cache.glob("compiled/*")) <= 1 << 20
    assert compile_project(versions[0]) == {}
    assert list(compile_project(versions[1])) == ["a.py"]


def test_concurrent_builds_share_a_cache_and_give_the_bytes_of_a_cold_one(tmp_path, cache):
    files = {"demo/__init__.py": "", **{f"kernels/k{n}.ptx": EMPTY_PTX for n in range(4)}}
    projects = [make_project(tmp_path / str(n) / "project", files) for n in range(4)]
    with ThreadPoolExecutor(3) as threads:
        wheels = list(threads.map(build_wheel, projects[:3]))
    wheels.append(build_wheel(projects[3]))
    assert "4 of 4 from the cache" in wheels[3].output
    assert len({wheel.path.read_bytes() for wheel in wheels}) == 1
    assert len(list(cache.glob("compiled/*"))) == 4
