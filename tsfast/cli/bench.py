import json
from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@click.argument("name", required=False)
@options.settings("sizes", "A size, as in 'batch=1', or any argument of the model.")
@click.option("--backward", is_flag=True, help="Time the backward pass too, with dropout.")
@options.names_option("--backends", "Back ends to time.  [default: all that can serve]")
@click.option("--threads", type=options.COUNT, help="[default: torch's]")
@click.option("--seconds", type=click.FloatRange(0, 600), help="For each back end.  [default: 0.5]")
@click.option("--output", type=options.OUTPUT, help="JSON file to write.")
@options.together(options.plot, options.device)
def bench(name: str | None, threads: int | None, **given: Any) -> None:
    """Time the op or model NAME on each back end, beside its plain layers.

    Without NAME, list them with their sizes.
    """
    command = Command(given)

    import torch

    from tsfast import benchmarking

    if name is None:
        for each in benchmarking.names():
            click.echo(f"{each}: {_settings(benchmarking.usual_sizes(each))}")
        return
    torch.set_num_threads(threads or torch.get_num_threads())
    found = benchmarking.compare(name, **command.arguments)
    machine = {key: value for key, value in found.machine.items() if key != "peak_gflops"}
    click.echo(f"{name}: {_settings(found.sizes)}\n{_settings(machine)}")
    click.echo(
        f"peak {found.machine['peak_gflops']:,.0f} GFLOP/s; at the peak, the plain layers' "
        f"{found.bound} takes {found.least_ms:.3g} ms\n"
    )
    click.echo(f"{'back end':<10}{'ms':>10}{'speed-up':>10}{'of peak':>10}")
    for row in found.results:
        cells = f"  not timed: it differs by {row.get('error', 0):.2g}"
        if "ms" in row:
            cells = f"{row['ms']:>10.3f}{row['speed_up']:>9.1f}x{row['share_of_peak']:>10.0%}"
        click.echo(f"{row['backend']:<10}{cells}")
    command.write(output=lambda path: path.write_text(json.dumps(vars(found), indent=2)))
    command.finish(None, found.plot)
    if any("error" in row for row in found.results):
        raise ValueError("not every back end gives the plain layers' numbers")


def _settings(values: dict[str, Any]) -> str:
    return " ".join(f"{k}={str(v).replace(' ', '')}" for k, v in values.items() if v is not None)
