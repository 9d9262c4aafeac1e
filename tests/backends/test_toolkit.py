"""Toolkits are found as asked, and never one in place of another."""

import shutil
import subprocess
from importlib import metadata
from types import SimpleNamespace

import pytest

from hatch_kernels.compiler.toolkit import find_toolkit
from hatch_kernels.compiler.toolkit.locate import targets_of
from hatch_kernels.compiler.toolkit.releases import RELEASES
from hatch_kernels.diagnostics import BuildError
from hatch_kernels.manifest import Architecture
from tests.language.harness import compile_file, ptx_of, write_source


@pytest.mark.parametrize("name", RELEASES)
def test_each_pinned_release_has_the_parts_and_the_targets_that_we_list(name):
    toolkit = find_toolkit(name)
    assert toolkit.version.startswith(RELEASES[name].series)
    assert targets_of(toolkit.ptxas) == RELEASES[name].targets
    assert toolkit.libdevice.is_file()
    assert f".{name}" in toolkit.nvrtc().name


def test_missing_wheels_are_an_error_even_beside_a_system_toolkit(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setenv("CUDA_HOME", str(find_toolkit("13").root))
    monkeypatch.setattr(metadata, "distribution", missing)
    with pytest.raises(BuildError, match=r"pip install 'cuda-toolkit\[nvcc\]==12\.9\.\*'"):
        find_toolkit("12")


def test_wheels_of_another_release_are_refused(monkeypatch):
    monkeypatch.setattr(metadata, "distribution", lambda name: SimpleNamespace(version="12.8.93"))
    with pytest.raises(BuildError, match=r"12\.9, but 12\.8\.93 is installed"):
        find_toolkit("12")


def test_the_system_toolkit_is_found_on_the_path(monkeypatch):
    root = find_toolkit("13").root
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setenv("PATH", str(root / "bin"))
    assert find_toolkit("system").root == root.resolve()


def test_a_system_toolkit_does_not_borrow_the_parts_that_it_lacks(monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(find_toolkit("12").root))  # only ptxas and libdevice
    with pytest.raises(BuildError, match="lacks NVRTC"):
        find_toolkit("system").nvrtc()


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(
    ("library", "cause"),
    [
        (None, "lacks libNVVM"),
        ("void absent(); void (*needed)() = absent;", "cannot load libNVVM"),
        ("int nvvmIRVersion(int *major) { return *major = 1, 0; }", "older than CUDA 12"),
    ],
)
def test_a_system_toolkit_with_no_usable_libnvvm_names_the_other_back_end(
    tmp_path, monkeypatch, library, cause
):
    real, root = find_toolkit("12"), tmp_path / "cuda"
    for part in (real.ptxas, real.libdevice):
        link = root / part.relative_to(real.root)
        link.parent.mkdir(parents=True)
        link.symlink_to(part)
    if library:
        (root / "lib").mkdir()
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", root / "lib/libnvvm.so"]
        subprocess.run(command, input=library, text=True, check=True)
    monkeypatch.setenv("CUDA_HOME", str(root))
    monkeypatch.setenv("HATCH_KERNELS_TOOLKIT", "system")
    path = write_source(tmp_path, "@kernel\ndef k(x: Array[f32]): x[0] = math.exp(x[1])")
    with pytest.raises(BuildError, match=f'(?s){cause}.*backend = "llvm"'):
        compile_file(path, "80")
    assert "ex2." in ptx_of(compile_file(path, "80", backend="llvm"))


@pytest.mark.parametrize(
    ("name", "target", "remedy"),
    [
        ("13", 70, 'set toolkit = "12", which can'),
        ("12", 110, 'set toolkit = "13", which can'),
        ("12", 91, None),
    ],
)
def test_a_target_that_a_toolkit_lacks_names_one_that_has_it(name, target, remedy):
    with pytest.raises(BuildError, match=f"cannot build for sm_{target}") as caught:
        find_toolkit(name).require_targets([Architecture(80), Architecture(target)])
    assert caught.value.help == remedy
