"""The `me2vec` command. Each command imports heavy libraries as it runs, so help is instant."""

import logging
from typing import Any

import click

from me2vec_pipeline.cli import inputs, lookups, outputs, running, scoring, validating
from me2vec_pipeline.config.secrets import redact
from me2vec_pipeline.errors import EXPECTED, UnknownId, describe
from me2vec_pipeline.garbage import collect_rarely

_HELP = {"help_option_names": ["-h", "--help"], "show_default": True}
_NAMING = {"--patient", "--patients", "--like", "--doctor", "--specialty", "--system", "--task"}
_NAMING |= {"--input", "--config", "--samples", "--model", "--previous"}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except EXPECTED as error:
            if isinstance(error, UnknownId) and error.kind == "patient" and error.suggestions:
                # An answer, so it goes where answers go; error streams end up in logs.
                click.echo(f"Did you mean {' or '.join(error.suggestions)}?")
            raise click.ClickException(redact(describe(error))) from None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click keeps the last value of a repeated option, which suits an override of `--home`.
        Someone who names two patients or two inputs means both."""
        name, command, rest = super().resolve_command(ctx, args)
        given = [argument.partition("=")[0] for argument in rest]
        for option in command.params if command else ():
            if (
                not option.multiple
                and (flag := option.opts[0]) in _NAMING
                and given.count(flag) > 1
            ):
                raise click.UsageError(f"{flag} can be given only once.", ctx)
        return name, command, rest

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(cls=_Commands, context_settings=_HELP)
@click.version_option(package_name="me2vec-pipeline")
def main() -> None:
    """Vectors for medical services, doctors and patients, from health records."""
    log = logging.getLogger("me2vec_pipeline")
    log.handlers, log.propagate = [_Progress()], False
    log.setLevel(logging.INFO)


def start() -> None:
    collect_rarely()
    main()


for module in (running, scoring, validating, outputs, lookups, inputs):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
