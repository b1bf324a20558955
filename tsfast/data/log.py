"""The logger on which tsfast says what it inferred and how a fit went."""

import logging
import sys
from collections.abc import Iterable
from typing import SupportsInt

logger = logging.getLogger("tsfast")


class _UnlessConfigured(logging.Handler):
    """Users must see a guess even if they never set logging up."""

    def emit(self, record: logging.LogRecord) -> None:
        if logger.handlers == [self] and not logging.getLogger().handlers:
            print(record.getMessage(), file=sys.stderr)


logger.addHandler(_UnlessConfigured())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 6) -> str:
    """For a message that must stay one short line."""
    texts = [repr(item) if isinstance(item, str) else str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
