"""PTX is read, marked with its lowest version, assembled, and checked against the argument layout."""

from pathlib import Path

import pytest

from hatch_kernels.compiler.assembly.images import assemble
from hatch_kernels.compiler.records import Options, Source, Translation, Unit
from hatch_kernels.compiler.toolkit import find_toolkit, ptx, ptxas
from hatch_kernels.diagnostics import BuildError, InternalError
from hatch_kernels.manifest import (
    Architecture,
    Array,
    Entry,
    FastBody,
    Kernel,
    Module,
    Parameter,
    Scalar,
    lay_out_arguments,
)

SOURCE = Source(Path("/project/kernels/a.py"), Path("/project/kernels"), Path("/project"), "a")


def module_text(body="", parameters="", target="sm_75"):
    header = f"// .version 1.0\n.version 8.8\n.target {target}\n.address_size 64\n"
    return f"{header}.visible .entry a_scale({parameters})\n{{\n{body}\nret;\n}}\n"


def assemble_text(text, *parameters, fast=None):
    entry = Entry("a_scale", parameters, lay_out_arguments(parameters, can_fail=False), fast=fast)
    module = Module("a", SOURCE.label, kernels=(Kernel("scale", "", (entry,)),))
    unit = Unit(text, Architecture(75), entry.symbols, (), (Architecture(75), Architecture(90)), ships=True)
    return assemble(
        SOURCE, Translation(module, (unit, unit), ptx_author="hatch-kernels"), Options(), find_toolkit("12")
    )


def test_parameters_are_read_with_their_own_size_and_alignment():
    parameters = """
        .param .u8 flag, // .param .u64 commented,
        .param .u64 .ptr.global .align 1 data,
        .param .align 64 .b8 map[128], /* , */ .param .f32 pair[0x2]
    """
    entry = ptx.entries_of(module_text(parameters=parameters))["a_scale"]
    assert entry.places == [(0, 1), (8, 8), (64, 128), (192, 8)]
    assert [parameter.is_pointer for parameter in entry.parameters] == [False, True, False, False]


def test_variables_are_told_from_instructions_and_from_those_defined_elsewhere():
    declarations = """
        .visible .const .align 4 .b8 table[16] = {1, 2};
        .global .attribute(.managed) .align 8 .u64 count;
        .extern .global .u32 elsewhere;
    """
    variables = ptx.variables_of(module_text("ld.global.u32 value, [count];") + declarations)
    assert {name: variable.size for name, variable in variables.items()} == {"table": 16, "count": 8}


def test_one_declaration_may_define_several_variables():
    declarations = (
        ".global .u64 z; .global .u64 a, b[2] = {generic(z), z}, c = 1, d[2][2] = {{z, z}, {z, z}};"
    )
    text = module_text(parameters=".param .u64 .ptr .global .align 8 x, .param .u32 n") + declarations
    sizes = {name: variable.size for name, variable in ptx.variables_of(text).items()}
    assert sizes == {"z": 8, "a": 8, "b": 16, "c": 8, "d": 32}


@pytest.mark.parametrize("toolkit", ["12", "13"])
@pytest.mark.parametrize(
    ("text", "lowest"),
    [
        pytest.param(module_text(), (6, 3), id="the target's first"),
        pytest.param(module_text(target="sm_120"), (8, 7), id="a later target's first"),
        pytest.param(
            module_text("cp.async.wait_all; fence.proxy.alias;", target="sm_80"), (7, 5), id="instructions"
        ),
        pytest.param(module_text(parameters=".param .b8 big[5000]"), (8, 1), id="large parameters"),
    ],
)
def test_ptx_gets_the_lowest_version_that_assembles(toolkit, text, lowest):
    program, target = find_toolkit(toolkit).ptxas, ptx.target_of(text)
    lowered = ptxas.with_lowest_version(program, text)
    assert lowered == text.replace(".version 8.8", f".version {lowest[0]}.{lowest[1]}")
    assert ptxas.assemble(program, lowered, target).code.startswith(b"\x7fELF")
    with pytest.raises(ptxas.Rejected):
        ptxas.assemble(program, ptx.with_version(text, (lowest[0], lowest[1] - 1)), target)


def test_each_image_has_its_own_file_and_the_resources_that_ptxas_reported():
    body = """
        .shared .align 4 .b8 tile[256]; .local .align 4 .b8 stack[64]; .reg .u32 i, a, b;
        mov.u32 i, %tid.x; mov.u32 a, stack; add.u32 a, a, i; st.local.u32 [stack], i; ld.local.u32 b, [a];
        st.volatile.shared.u32 [tile], b;
    """
    images = [image for image, _ in assemble_text(module_text(body))]
    assert len({image.file for image in images}) == 6
    assert [image.ptx_version for image in images[:3]] == [None, None, "6.3"]
    assert {image.resources[0][1:] for image in images} == {(256, 64, 0)}


@pytest.mark.parametrize(
    "declared", [".param .f32 a, .param .u64 x", ".param .f64 a, .param .u64 x, .param .u64 n"]
)
def test_a_layout_that_differs_from_the_ptx_is_our_bug(declared):
    parameters = Parameter("a", Scalar("f32")), Parameter("x", Array(Scalar("f32"), 1))
    with pytest.raises(InternalError, match="argument layout of kernel 'scale'"):
        assemble_text(module_text(parameters=declared), *parameters)


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        ("cp.async.wait_all;", "@kernel(min_sm=80)"),
        (".shared .b8 big[60000]; .reg .u32 i; st.volatile.shared.u32 [big], i;", "dynamic shared memory"),
        ("// begin inline asm\nfrobnicate;\n// end inline asm", "correct the inline PTX"),
    ],
)
def test_a_refusal_that_the_user_can_mend_names_the_python_kernel(body, remedy):
    with pytest.raises(
        BuildError, match=r"kernel 'scale' in kernels/a\.py does not assemble for sm_75"
    ) as caught:
        assemble_text(module_text(body))
    assert remedy in caught.value.help
    assert "a_scale" not in str(caught.value)


def test_any_other_refusal_of_a_python_kernel_is_our_bug():
    with pytest.raises(InternalError, match="kernel 'scale'"):
        assemble_text(module_text("frobnicate;"))


def assemble_bodies(general, fast, parameters=""):
    text = module_text(general) + f".visible .entry a_scale__fast({parameters})\n{{\n{fast}\nret;\n}}\n"
    return assemble_text(text, fast=FastBody("a_scale__fast"))


def test_the_fast_bodys_layout_is_checked_too():
    with pytest.raises(InternalError, match="argument layout of the fast body of kernel 'scale'"):
        assemble_bodies("", "", ".param .f32 a")


@pytest.mark.parametrize("in_both", [False, True])
def test_a_refusal_of_the_fast_body_names_the_kernel_once(in_both):
    body = ".shared .b8 big[60000]; .reg .u32 i; st.volatile.shared.u32 [big], i;"
    with pytest.raises(BuildError, match="kernel 'scale' in") as caught:
        assemble_bodies(body * in_both, body)
    assert str(caught.value).count("too much shared data") == 1 and "_fast" not in str(caught.value)
