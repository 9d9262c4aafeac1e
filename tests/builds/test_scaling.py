"""Growth is linear, by counts, and a source that is compiled in parts behaves as one."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hatch_kernels.compiler import workers
from hatch_kernels.compiler.frontends.python.frontend import PART_ENTRIES
from hatch_kernels.compiler.frontends.python.local_modules import MAX_PYTHON_BYTES
from hatch_kernels.compiler.pipeline import compile_source
from hatch_kernels.compiler.records import Options, Source
from hatch_kernels.compiler.targets.gpu import nvptx, nvvm
from hatch_kernels.compiler.toolkit import find_toolkit
from hatch_kernels.diagnostics import BuildError
from hatch_kernels.manifest import Architecture
from hatch_kernels.project.generate import generate_package
from tests.builds.projects import (
    CHECKOUT,
    failure_of,
    make_project,
    numbered_kernels,
    output_of,
    run,
    write_files,
)

ONE_TARGET = Options((Architecture(80),))
TABLE = """
table = cuda.const.array(4, i32)
@kernel(block=1, grid=1)
def {name}(out: Array[i32]) -> None:
    out[0] = table[1]
"""
# Holds a worker in its first part until all three have one.
WORKER_BARRIER = """
import os, time
from hatch_kernels.compiler.frontends.python import frontend

def _generate(*arguments, real=frontend._generate):
    open(f"ran-{os.getpid()}", "w").close()
    deadline = time.monotonic() + 60
    while sum(name.startswith("ran-") for name in os.listdir()) < 3 and time.monotonic() < deadline:
        time.sleep(0.01)
    return real(*arguments)

frontend._generate = _generate
"""


def source_of(root, text, name="k"):
    folder = write_files(root / "kernels", {f"{name}.py": text})
    return Source(folder / f"{name}.py", folder, root, name.replace("/", "."))


def in_workers(source, options=ONE_TARGET, show=lambda text: None):
    toolkit = find_toolkit(os.environ.get("HATCH_KERNELS_TOOLKIT", "12")) if options.architectures else None
    return workers.compile_jobs([workers.Job(source, options, toolkit)], show)[0].artifact


def in_one_file(count):
    return {"k": numbered_kernels(count)}


def nested_and_conditional(count):
    """Ten kernels a file, of which half are switched off or need a later GPU."""
    optional = (
        "@kernel(min_sm=90)\ndef late{n}(x: i32) -> None: pass\nif feature('off'):\n    off{n} = 1 / 0\n"
    )
    return {
        f"a{n // 40}/b{n // 20}/k{n}": numbered_kernels(5, n)
        + "".join(optional.format(n=k) for k in range(5))
        for n in range(0, count, 10)
    }


@pytest.mark.parametrize(("backend", "compiler"), [("llvm", nvptx), ("nvvm", nvvm)], ids=["llvm", "nvvm"])
@pytest.mark.parametrize(("layout", "count"), [(in_one_file, 100), (nested_and_conditional, 20)])
def test_four_times_the_kernels_make_about_four_times_the_ir_and_bytes(
    tmp_path, monkeypatch, layout, count, backend, compiler
):
    real, texts, options = compiler.compile_ir, [], replace(ONE_TARGET, backend=backend)
    monkeypatch.setattr(compiler, "compile_ir", lambda ir, *a, **k: texts.append(ir) or real(ir, *a, **k))

    def counts(size):
        texts.clear()
        sources = [source_of(tmp_path / str(size), text, name) for name, text in layout(size).items()]
        artifacts = [compile_source(source, options, find_toolkit("12")) for source in sources]
        assert max(len(image.symbols) for each in artifacts for image in each.module.images) <= PART_ENTRIES
        files = {n: data for n, data in generate_package("demo", artifacts).items() if "_runtime" not in n}
        python = sum(len(data) for name, data in files.items() if name.endswith(".py"))
        return len(texts), sum(text.count("\n") for text in texts), python, sum(map(len, files.values()))

    for small, large in zip(counts(count), counts(4 * count), strict=True):
        assert 3 * small < large <= 4.2 * small


def test_launching_one_of_800_kernels_loads_one_part_and_looks_up_one_function(tmp_path):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("the stand-in driver needs Linux and gcc")
    artifact = in_workers(source_of(tmp_path, numbered_kernels(800)))
    assert [kernel.name for kernel in artifact.module.kernels] == [f"k{n}" for n in range(800)]
    sizes = " ".join(str(slot.size) for slot in artifact.module.kernels[0].entries[0].slots)
    for image in artifact.module.images:  # the stand-in reads text: a name, then each entry's sizes
        lines = [image.file, *(f"{symbol} 0 {sizes}" for symbol in image.symbols)]
        artifact.files[image.file] = "\n".join(lines).encode() + b"\n"
    images = tuple(image._replace(crc32=None) for image in artifact.module.images)
    artifact = replace(artifact, module=artifact.module._replace(images=images))
    write_files(tmp_path / "big", generate_package("big", [artifact]))
    library = [CHECKOUT / "tests/runtime/libcuda.c", "-o", tmp_path / "libcuda.so.1", "-ldl", "-lpthread"]
    subprocess.run(["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", *library], check=True)
    program = (
        "import pathlib, big.k; from tests.runtime.standin import Driver;"
        "driver = Driver(pathlib.Path.cwd());"
        "big.k.k555(big.Buffer.zeros(1, 'int32')); print(driver.log('load', 'function'))"
    )
    done = run(
        sys.executable, "-c", program, cwd=tmp_path, PYTHONPATH=str(CHECKOUT), LD_LIBRARY_PATH=str(tmp_path)
    )
    assert output_of(done).strip() == "[['load', '0', 'k.part6.sm_80.ptx'], ['function', 'k555']]"


def test_the_number_of_workers_changes_no_byte(tmp_path, monkeypatch):
    source = source_of(tmp_path, numbered_kernels(210) + WORKER_BARRIER)
    options = Options((Architecture(80),), cpu=True)
    monkeypatch.setenv("HATCH_KERNELS_JOBS", "3")
    real, shares = workers.scheduler._combine, []
    monkeypatch.setattr(
        workers.scheduler, "_combine", lambda outcomes: shares.extend(outcomes) or real(outcomes)
    )
    shared = in_workers(source, options)
    assert [len(outcome.parts) for outcome in shares] == [1, 1, 1]
    monkeypatch.setenv("HATCH_KERNELS_JOBS", "1")
    assert in_workers(source, options) == shared


@pytest.mark.parametrize("device", ["cpu", pytest.param(0, marks=pytest.mark.gpu)])
def test_every_part_runs_and_all_see_the_same_module_level_values(tmp_path, monkeypatch, device):
    monkeypatch.setenv("HATCH_KERNELS_JOBS", "3")
    text = "import os\n_PID = os.getpid()\n" + numbered_kernels(210).replace("out[0] = ", "out[0] = _PID + ")
    options = Options(cpu=True) if device == "cpu" else ONE_TARGET
    write_files(tmp_path / "big", generate_package("big", [in_workers(source_of(tmp_path, text), options)]))
    program = f"""if True:
        import big.k
        out, found = big.Buffer.zeros(1, "int32", device={device!r}), set()
        for n in (0, 99, 100, 199, 200, 209):
            getattr(big.k, f"k{{n}}")(out)
            found.add(out.tolist()[0] - n)
        print(len(found), min(found) > 0)
    """
    assert output_of(run(sys.executable, "-c", program, cwd=tmp_path)).strip() == "1 True"


def with_a_shared_table(tmp_path):
    reader = TABLE.partition("@")[2].format(name="last")
    text = "from hatch_kernels import *\n" + TABLE.format(name="first") + numbered_kernels(150) + "@" + reader
    return in_workers(source_of(tmp_path, text))


def test_kernels_that_share_a_variable_stay_in_one_image(tmp_path):
    cubins = [image.symbols for image in with_a_shared_table(tmp_path).module.images if image.kind == "cubin"]
    assert cubins[0] == ("first", "last", "table")
    assert [len(symbols) for symbols in cubins[1:]] == [100, 50]


@pytest.mark.gpu
def test_a_variable_reaches_its_kernels_in_a_split_module(tmp_path):
    write_files(tmp_path / "big", generate_package("big", [with_a_shared_table(tmp_path)]))
    program = """if True:
        from big import Buffer, k
        k.table.set([5, 6, 7, 8])
        out = Buffer.zeros(1, "int32")
        for kernel in (k.first, k.k149, k.last):
            kernel(out)
            print(out.tolist()[0])
    """
    assert output_of(run(sys.executable, "-c", program, cwd=tmp_path)).split() == ["6", "149", "6"]


def test_of_errors_in_several_parts_the_first_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("HATCH_KERNELS_JOBS", "3")
    text = numbered_kernels(300).replace("= 199\n", "= early\n").replace("= 200\n", "= late\n")
    with pytest.raises(BuildError) as caught:
        in_workers(source_of(tmp_path, text), Options(cpu=True))
    assert caught.value.span.underlined == "early"


def test_a_long_build_shows_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(workers.scheduler, "_HEARTBEAT_SECONDS", 0.01)
    waits = "import os, time\nwhile not os.path.exists('seen'):\n    time.sleep(0.01)\n"
    shown = []

    def show(text):
        shown.append(text)
        Path(tmp_path, "seen").touch()

    in_workers(source_of(tmp_path, waits + numbered_kernels(1)), show=show)
    assert shown[0] == "compiling kernels/k.py: 0 of 1 sources done"


@pytest.mark.parametrize("name", ["a.py", "_data.py"])
def test_a_source_past_the_size_limit_is_refused(tmp_path, name):
    files = {
        "demo/__init__.py": "",
        "kernels/a.py": "from . import _data",
        f"kernels/{name}": b"#" * MAX_PYTHON_BYTES + b"\n",
    }
    shown = failure_of(make_project(tmp_path / "project", files))
    assert f"{name} has 8,388,609 bytes, and the limit for such a source is 8 MiB" in shown
