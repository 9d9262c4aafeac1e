"""With no GPU, each compiler path must still turn the whole language table into cubins."""

from pathlib import Path

import pytest

from hatch_kernels.compiler.pipeline import compile_source
from hatch_kernels.compiler.records import Options, Source
from hatch_kernels.compiler.toolkit import find_toolkit
from hatch_kernels.manifest import Architecture
from tests.language.harness import compile_file, ptx_of, write_source

TABLE = sorted(path for path in (Path(__file__).parents[1] / "language").glob("test_*.py"))
TABLE = [path for path in TABLE if "\nfrom hatch_kernels import" in path.read_text("utf-8")]


@pytest.mark.parametrize("path", TABLE, ids=lambda path: path.stem)
@pytest.mark.parametrize(("backend", "targets"), [("llvm", "75 90"), ("nvvm", "75"), ("nvvm", "100")])
def test_the_language_table_assembles(path, backend, targets):
    module = compile_file(path, targets, backend=backend).module
    shipped = {symbol for image in module.images for symbol in image.symbols}
    assert shipped >= {entry.symbol for kernel in module.kernels for entry in kernel.entries} != set()


@pytest.mark.parametrize("target", [90, 100])
def test_the_other_toolkit_s_libnvvm_takes_tensor_copies_and_clusters(target):
    path = next(path for path in TABLE if path.stem == "test_tensor_copies")
    source = Source(path, path.parent, path.parent.parent, "k")
    artifact = compile_source(source, Options((Architecture(target),), backend="nvvm"), find_toolkit("13"))
    assert "release 13." in ptx_of(artifact)
    assert {"multicast", "neighbours"} <= {s for image in artifact.module.images for s in image.symbols}


@pytest.mark.parametrize("backend", ["llvm", "nvvm"])
def test_a_cubin_takes_instructions_newer_than_its_architecture_s_first_ptx(tmp_path, backend):
    text = "@kernel\ndef plain(): pass\n@kernel(min_sm=90)\ndef fenced(): cuda.fence_proxy_async()"
    images = compile_file(write_source(tmp_path, text), "75 90", backend=backend).module.images
    assert {image.target: image.ptx_version for image in images if image.kind == "ptx"}["sm_90"] == "8.0"
    assert ("cubin", "sm_90", ("plain", "fenced")) in [(i.kind, i.target, i.symbols) for i in images]


@pytest.mark.parametrize(
    ("targets", "is_modern"),
    [
        ("75 90 100 120", {"sm_75": False}),  # older PTX serves plain cubins
        ("100 120", {"sm_100": True}),
        ("75 100a 120", {"sm_75": False, "sm_100a": True}),
        ("90a 100", {"sm_90a": False, "sm_100": True}),
    ],
)
def test_libnvvm_changes_dialect_at_sm_100(tmp_path, monkeypatch, targets, is_modern):
    from hatch_kernels.compiler.targets.gpu import nvvm

    seen, real = {}, nvvm.compile_ir

    def spy(text, architecture, **options):
        seen[str(architecture)] = "fneg" in text
        return real(text, architecture, **options)

    monkeypatch.setattr(nvvm, "compile_ir", spy)
    path = write_source(tmp_path, "@kernel\ndef k(x: Array[f32]): x[0] = -x[1]")
    artifact = compile_file(path, targets)
    assert seen == is_modern
    assert "NVIDIA NVVM Compiler" in ptx_of(artifact)
    cubins = [image.target for image in artifact.module.images if image.kind == "cubin"]
    assert sorted(cubins) == sorted(f"sm_{name}" for name in targets.split())


@pytest.mark.parametrize("targets", ["75", "100"])
def test_libnvvm_follows_fast_math_lineinfo_and_block(tmp_path, targets):
    path = write_source(tmp_path, "@kernel(block=64)\ndef k(x: Array[f32]): x[0] = math.sqrt(x[1]) / x[2]")
    exact = ptx_of(compile_file(path, targets, backend="nvvm"))
    assert all(text in exact for text in ("sqrt.rn.f32", "div.rn.f32", ".reqntid 64, 1, 1"))
    fast = ptx_of(compile_file(path, targets, backend="nvvm", fast_math=True, lineinfo=True))
    assert all(text in fast for text in ("sqrt.approx.ftz.f32", "div.approx.ftz.f32", "kernels/k.py", ".loc"))
    assert "div.rn" not in fast
