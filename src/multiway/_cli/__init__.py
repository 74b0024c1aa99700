"""The command line. Commands import their work when they run, which keeps `--help` quick."""

from __future__ import annotations

import errno
import gc
import shlex
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from multiway import __version__
from multiway._base.names import legible
from multiway._cli import commands
from multiway._cli.console import escape_unwritable, talking
from multiway._cli.reproduce import reproduce


def build_app() -> App:
    """Return the parser of all the commands."""
    app = App(
        name="multiway",
        help="Low-rank regression and classification for samples that are matrices or tensors.\n\n"
        "Try `multiway demo`, then `multiway fit X LABELS --out model.npz --report report.html`.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
    )
    app.command(commands.demo, sort_key=0)
    app.command(commands.fit, sort_key=1)
    app.command(commands.predict, sort_key=2)
    app.command(commands.compare, sort_key=3)
    app.command(commands.inspect, sort_key=4)
    app.command(reproduce, sort_key=5)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for bad input."""
    ends_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    escape_unwritable()
    try:
        command, bound, unparsed = build_app().parse_args(
            arguments, exit_on_error=False, print_error=False
        )
        extra = {"typed": shlex.join(["multiway", *arguments])} if "typed" in unparsed else {}
        with talking():
            command(*bound.args, **bound.kwargs, **extra)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        return 141
    except KeyboardInterrupt:
        print("multiway: interrupted", file=sys.stderr)
        return 130
    except (CycloptsError, ValueError, OSError, ImportError, MemoryError) as error:
        print(f"multiway: error: {legible(_explain(error))}", file=sys.stderr)
        return 2
    finally:
        if not ends_process:
            gc.unfreeze()
    return 0


def _explain(error: Exception) -> str:
    """Add what Python's own errors lack. The library's already name the cause and the remedy."""
    from multiway._base.memory import Shortage

    if isinstance(error, OSError) and error.filename is not None:
        remedy = "" if error.errno in (errno.ENOSPC, errno.EDQUOT) else " Check the path."
        return f"{error.filename}: {error.strerror}.{remedy}"
    if isinstance(error, MemoryError) and not isinstance(error, Shortage):
        return f"Memory ran out; use fewer or smaller samples, or fewer --jobs. {error}".rstrip()
    return str(error)
