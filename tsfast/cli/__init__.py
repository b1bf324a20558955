"""The `tsfast` command. Subcommands import the library only when they run, to keep --help quick."""

import logging
from typing import Any

import click

from tsfast.cli.backtest import backtest
from tsfast.cli.bench import bench
from tsfast.cli.classify import classify
from tsfast.cli.dependencies import dependencies
from tsfast.cli.detect import detect
from tsfast.cli.embed import embed
from tsfast.cli.evaluate import evaluate
from tsfast.cli.export import export
from tsfast.cli.forecast import forecast
from tsfast.cli.impute import impute
from tsfast.cli.info import info
from tsfast.cli.irregular import irregular
from tsfast.cli.periods import periods
from tsfast.cli.pretrain import pretrain

_USER_ERRORS = (
    ValueError,
    TypeError,
    OSError,
    FloatingPointError,
    ImportError,
    MemoryError,
    RuntimeError,
)


class _OneLineErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.exceptions.Exit, click.Abort):
            raise  # click ends these quietly.
        except _USER_ERRORS as error:
            raise click.ClickException(" ".join(str(error).split()) or repr(error)) from error


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(
    cls=_OneLineErrors,
    commands=[
        forecast,
        backtest,
        impute,
        classify,
        detect,
        irregular,
        pretrain,
        embed,
        periods,
        dependencies,
        evaluate,
        export,
        bench,
        info,
    ],
)
@click.version_option(package_name="tsfast")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Published time-series models, many times faster, with the same numbers."""
    logger, handler = logging.getLogger("tsfast"), _Echo()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    ctx.call_on_close(lambda: logger.removeHandler(handler))
