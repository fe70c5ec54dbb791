"""Until the commands are registered from their new place."""

from innocap.cli.analyze import paper, report

__all__ = ["paper", "report"]
