import click


@click.command()
def info() -> None:
    """Show the back ends, instruction set and threads in use."""
    import torch

    import tsfast
    from tsfast import native
    from tsfast.native.backends import available_backends, requested_backend
    from tsfast.ops.dispatch import resolve

    in_use = resolve(requested_backend(), torch.empty(0))
    threads = str(torch.get_num_threads())
    instructions = "none: the C++ extension was not built"
    if native.instruction_sets():
        available = ", ".join(native.instruction_sets())
        instructions = f"{native.instruction_set()} (available: {available})"
        if not native.kernels().has_threads():
            threads += " (the C++ kernels use 1: they were built without OpenMP)"
    gpu = "none"
    if torch.cuda.is_available():
        name = resolve("auto", torch.empty(0, device="cuda"))
        gpu = f"{torch.cuda.get_device_name()}, on the {name} back end"
    rows = {
        "tsfast": tsfast.__version__,
        "torch": torch.__version__,
        "back end": f"{in_use} (available: {', '.join(available_backends())})",
        "instruction set": instructions,
        "threads": threads,
        "GPU": gpu,
    }
    for name, value in rows.items():
        click.echo(f"{name:<17}{value}")
