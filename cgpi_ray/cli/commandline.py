"""What every command shares: errors in one line, and exit statuses."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from cgpi_ray.credentials import without_logins
from cgpi_ray.errors import SweepError, UsageError


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1,1 is a value and not a flag

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see --help")


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        _exit(f"error: {error}", 2)
    except BrokenPipeError:  # as in `cgpi status | head`
        sys.exit(141)
    except (SweepError, OSError) as error:
        _exit(f"error: {error}. Finished work is kept; run the same command to continue.", 1)
    except KeyboardInterrupt:
        _exit("Interrupted. Run the same command to continue.", 130)


def _exit(message: str, status: int) -> NoReturn:
    print(without_logins(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(status)
