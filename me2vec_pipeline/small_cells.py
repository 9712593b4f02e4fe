"""The one limit below which a count of people is never shown."""

MIN_SHOWN_COUNT = 11  # the usual cell-size rule for sharing health statistics
