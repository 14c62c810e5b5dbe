"""The `dbnav` command. Each public module of this folder holds the subcommand of its name."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, NoReturn

from dbnav.cli._report import plain_warnings, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    import typer

COMMANDS = [each.name.replace("_", "-") for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]
INTERRUPTED = 130
FIRST_GC_OBJECTS = 300_000


def make_app(commands: Iterable[str] = COMMANDS) -> "typer.Typer":
    """The `dbnav` command with these subcommands. Only their modules are imported."""
    import typer

    from dbnav.cli._groups import spread

    def print_version(is_asked: bool) -> None:
        if is_asked:
            from importlib.metadata import version

            print(f"dbnav {version('dbnav')}")
            raise typer.Exit

    def dbnav(
        _: Annotated[bool, typer.Option("--version", callback=print_version, help="Print the version.")] = False,
    ) -> None:
        """Dynamic Bayesian networks declared in YAML. `dbnav COMMAND --help` describes a command."""

    app = typer.Typer(
        callback=dbnav,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
    )
    for name in commands:
        module = name.replace("-", "_")
        command = getattr(importlib.import_module(f"{__name__}.{module}"), module)
        # Without `short_help`, the list of commands cuts each description off at the edge of the screen.
        app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(spread(command))
    return app


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run one command. A user's mistake exits 2 with its message on stderr.

    Without `arguments` they are the process's own, and the command is the whole of the process.
    """
    if arguments is not None:
        sys.exit(_run(arguments))
    # Searching the imported modules for garbage, as they load and again at exit, is a fifth of a quick command.
    usual = gc.get_threshold()
    gc.set_threshold(FIRST_GC_OBJECTS)
    gc.callbacks.append(lambda *_: gc.set_threshold(*usual))
    atexit.register(gc.freeze)
    # From Python 3.14 a helper process frees the thread pool's locks after Ctrl-C, and would report them as leaked.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    if (status := _run(sys.argv[1:])) == INTERRUPTED:
        # Dying of the signal stops the worker threads at once, and a shell's loop too.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    if status:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what could not be printed must not fail again at exit
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    named = [name for name in arguments[:1] if name in COMMANDS]  # Setting up all of them would slow every start.
    try:
        try:
            with plain_warnings():
                return make_app(named or COMMANDS)(arguments, prog_name="dbnav")
        finally:
            print(end="", flush=True)
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return 1
    except DbnavError as error:
        say([str(error)])
    except OSError as error:  # such as a full disk under the standard output
        say([f"{error.filename or 'dbnav'}: {error.strerror or error}"])
    except MemoryError:
        say(["dbnav: there is not enough memory"])
    return 2
