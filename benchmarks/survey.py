"""The synthetic survey of `targets demo --rows`."""

from targets.cli.survey import survey_parts, write_survey

__all__ = ["survey_parts", "write_survey"]
