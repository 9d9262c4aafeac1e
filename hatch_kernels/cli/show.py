"""The command `show`: one stage of one kernel."""

from __future__ import annotations

import io
import zipfile
from argparse import Namespace
from dataclasses import replace

from hatch_kernels.compiler.records import Artifact
from hatch_kernels.compiler.workers import compile_jobs
from hatch_kernels.diagnostics import BuildError, did_you_mean
from hatch_kernels.manifest import CPU_ENTRY_PREFIX, Kernel
from hatch_kernels.project.build import compile_plan, job_for
from hatch_kernels.project.plan import Plan, Step
from hatch_kernels.project.reporting import say
from hatch_kernels.project.toolkits import fetch_for, prepare, toolkit_for
from hatch_kernels.settings import values


def show(options: Namespace) -> None:
    plan = prepare(options.path)
    step, kernel = _find(plan, options.kernel)
    if options.stage == "ir" and not step.front_end.uses_llvm:
        raise BuildError(f"{step.source.label} does not pass through LLVM IR", help="use --stage ptx")
    if options.target:
        step = replace(step, settings=replace(step.settings, targets=_target(options.target)))
        plan = replace(plan, steps=(step,))
        fetch_for(plan, say)
    job = job_for(step, toolkit_for(plan))
    on_cpu = not job.options.architectures
    if on_cpu and options.stage == "ptx":
        raise BuildError("the CPU target has no PTX", help="add --target sm_90, or use --stage ir")
    job = replace(job, only=kernel.name, options=replace(job.options, cpu=on_cpu, keep_ir=True))
    artifact = compile_jobs([job], lambda output: None)[0].artifact
    if on_cpu:
        text: str | None = artifact.ir or _cpu_ir(artifact, kernel)
    else:
        text = artifact.ir if options.stage == "ir" else _ptx(artifact, kernel)
    if not text:
        reason = kernel.entries[0].cpu_obstacle if on_cpu else None
        raise BuildError(f"{kernel.name} has no code for that target", notes=[reason] if reason else [])
    print(text.rstrip())


def _target(typed: str) -> tuple[str, ...]:
    try:
        return values.targets(values.SettingValue(typed, "target"))
    except BuildError as error:
        raise BuildError(f"--target: {error.message.partition('target: ')[2]}", help=error.help) from None


def _find(plan: Plan, wanted: str) -> tuple[Step, Kernel]:
    kernels = {
        f"{artifact.module.name}.{kernel.name}": (step, kernel)
        for step, artifact in zip(plan.steps, compile_plan(plan, say).artifacts, strict=True)
        for kernel in artifact.module.kernels
    }
    matches = [wanted] if wanted in kernels else [name for name in kernels if name.endswith(f".{wanted}")]
    if len(matches) > 1:
        raise BuildError(
            f"several kernels are named {wanted!r}", help=f"name one of: {', '.join(matches[:10])}"
        )
    if not matches:
        nearest = did_you_mean(wanted, [*kernels, *(kernel.name for _, kernel in kernels.values())])
        raise BuildError(
            f"there is no kernel {wanted!r}", help=nearest or "`hatch-kernels inspect` lists them"
        )
    return kernels[matches[0]]


def _ptx(artifact: Artifact, kernel: Kernel) -> str | None:
    images = (image for image in artifact.module.images if image.kind == "ptx")
    found = next((image for image in images if kernel.entries[0].symbol in image.symbols), None)
    return artifact.files[found.file].decode() if found else None


def _cpu_ir(artifact: Artifact, kernel: Kernel) -> str:
    import llvmlite.binding as llvm

    wanted = {f"{CPU_ENTRY_PREFIX}{symbol}.bc" for entry in kernel.entries for symbol in entry.symbols}
    texts = []
    for image in artifact.files.values():
        with zipfile.ZipFile(io.BytesIO(image)) as archive:
            texts += [
                str(llvm.parse_bitcode(archive.read(name))) for name in archive.namelist() if name in wanted
            ]
    return "\n".join(texts)
