"""What every command shares: errors in one line, and exit statuses."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from cgpi_ray.settings.errors import SweepError, UsageError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see --help")


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        _exit(f"error: {error}", 2)
    except (SweepError, OSError) as error:
        _exit(f"error: {error}. Finished work is kept; run the same command to continue.", 1)
    except KeyboardInterrupt:
        _exit("Interrupted. Run the same command to continue.", 130)


def _exit(message: str, status: int) -> NoReturn:
    print(" ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
