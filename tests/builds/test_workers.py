"""Worker processes: results in order, whole errors, and an explanation for each way that one can die."""

import pytest

from hatch_kernels.compiler.records import Options, Source
from hatch_kernels.compiler.toolkit import find_toolkit
from hatch_kernels.compiler.workers import Job, compile_jobs
from hatch_kernels.diagnostics import BuildError, InternalError
from hatch_kernels.manifest import Architecture
from tests.builds.projects import EMPTY_PTX, FILL, write_files


def compile_files(project, files, show=lambda output: None, **settings):
    folder = write_files(project / "kernels", files)
    options, toolkit = Options((Architecture(75),), **settings), find_toolkit("12")
    sources = [Source(folder / name, folder, project, name.partition(".")[0]) for name in files]
    return [
        each.artifact for each in compile_jobs([Job(source, options, toolkit) for source in sources], show)
    ]


def error_of(project, files, **settings):
    with pytest.raises(BuildError) as caught:
        compile_files(project, files, **settings)
    return caught.value


def test_artifacts_come_back_in_the_order_of_their_sources(tmp_path):
    files = {"slow.py": FILL, **{f"fast{index}.ptx": EMPTY_PTX for index in range(4)}}
    names = [artifact.module.name for artifact in compile_files(tmp_path, files)]
    assert names == ["slow", "fast0", "fast1", "fast2", "fast3"]


def test_what_a_source_prints_or_reads_does_not_disturb_the_worker(tmp_path):
    noisy = (
        "import os, sys\nprint('größe' * 20000)\nos.write(1, b'\\x80\\x05raw')\nassert sys.stdin.read() == ''"
    )
    shown = []
    (artifact,) = compile_files(tmp_path, {"a.py": noisy + FILL}, shown.append)
    assert artifact.module.kernels[0].name == "fill"
    (output,) = (text for text in shown if not text.startswith("compiling "))
    assert output.count("größe") == 20000
    assert "raw" in output


def test_the_first_sources_error_arrives_whole_though_a_later_one_fails_sooner(tmp_path):
    files = {"a.cu": "__device__ int f();\n__global__ void k() { new Missing; }", "b.ptx": "nonsense"}
    error = error_of(tmp_path, files)
    assert (error.span.place, error.span.underlined) == ("kernels/a.cu:2", "Missing")
    assert type(error) is BuildError


# Stands in for a bug in LLVM, which aborts the process on the IR of one kernel.
CRASH_ON_SECOND = """
import os
from hatch_kernels.compiler.targets.gpu import {module} as _compiler

def _compile_ir(text, *args, real=_compiler.compile_ir, **keywords):
    if "second" in text:
        os.write(2, b"LLVM ERROR: Cannot select: t9\\n  t8: a dump\\n")
        os.abort()
    return real(text, *args, **keywords)

_compiler.compile_ir = _compile_ir
"""


@pytest.mark.parametrize(("backend", "module"), [("llvm", "nvptx"), ("nvvm", "nvvm")])
def test_a_crash_in_llvm_is_our_bug_and_names_the_one_kernel_behind_it(tmp_path, backend, module):
    kernels = "".join(FILL.replace("def fill", f"def {name}") for name in ("first", "second", "third"))
    error = error_of(tmp_path, {"a.py": CRASH_ON_SECOND.format(module=module) + kernels}, backend=backend)
    assert isinstance(error, InternalError)
    assert "LLVM crashed on kernel 'second' in kernels/a.py" in error.message
    assert error.notes == ["LLVM ERROR: Cannot select: t9"]


def test_ir_that_makes_llvm_abort_is_the_files_fault(tmp_path):
    text = """
        define ptx_kernel void @k(ptr %p, i32 %x) {
          %sum = call i32 @llvm.nvvm.redux.sync.add(i32 %x, i32 -1)
          store i32 %sum, ptr %p
          ret void
        }
    """
    error = error_of(tmp_path, {"a.ll": text})
    assert type(error) is BuildError
    assert "LLVM ERROR" in error.notes[0]
    assert "min-sm" in error.help


@pytest.mark.parametrize(
    ("ending", "words"), [("os._exit(3)", "exited with status 3"), ("os.kill(os.getpid(), 9)", "memory")]
)
def test_a_worker_that_ends_outside_llvm_is_not_blamed_on_it(tmp_path, ending, words):
    error = error_of(tmp_path, {"a.py": f"import os\n{ending}"})
    assert type(error) is BuildError
    assert "kernels/a.py" in error.message
    assert words in str(error)
