"""The synthetic survey of `targets demo --rows`."""

from targets.cli.survey import write_survey

__all__ = ["write_survey"]
