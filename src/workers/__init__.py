"""Running calculators on Celery workers, through Redis."""
