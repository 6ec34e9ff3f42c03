"""The `dist-cs` program and its commands."""

import shlex
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from dist_cs import __version__
from dist_cs.cli import backtest, compare, download, init, jobs, live, prepare
from dist_cs.cli.console import Program, reporting
from dist_cs.cli.lists import spread
from dist_cs.cli.options import COMMAND_LINE, GIVEN


class _Command(TyperCommand):
    """Keeps the command line for the report, reads `--drop A B` as `--drop A --drop B`, and refuses repeated flags.

    A job file in place of the rows gives whatever flags the command line leaves out.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[COMMAND_LINE] = shlex.join(["dist-cs", ctx.info_name, *args])
        args = spread(args, self.params)
        values, _, given = self.make_parser(ctx).parse_args(args=list(args))
        ctx.meta[GIVEN] = values
        for one, count in Counter(given).items():
            if count > 1 and not one.multiple:  # the parser would keep the last in silence
                ctx.fail(f"{one.opts[-1]} was given {count} times. Give it once.")
        if not any(".toml" in word.lower() for word in args):
            return super().parse_args(ctx, args)
        return self._parse_with_job(ctx, args, values)

    def _parse_with_job(self, ctx: Any, args: list[str], given: dict[str, Any]) -> list[str]:
        with reporting():
            from dist_cs.cli.job_keys import job_flags, job_in, sources_among

            job = job_in(self, given)
            flags = {} if job is None else job_flags(job, self, given)
        ctx.default_map = flags
        try:
            rest = super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if error.param is not None and error.param.name in flags:
                error.param_hint = f'"{str(error.param.name).rstrip("_")}" in the job file'
            raise
        ctx.params |= sources_among(flags)
        return rest


# Rich's help pages and tracebacks would double the start-up time.
app = typer.Typer(
    cls=Program,
    help="Find the rare, costly items in a graph or a table. Start with `dist-cs demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dist-cs {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


_JOBS = (jobs.demo, jobs.fit, jobs.predict, jobs.explain, live.serve, live.forget)
for command in (*_JOBS, backtest.backtest, init.init, prepare.prepare, compare.compare, download.download):
    app.command(cls=_Command)(command)
