"""Times in a recording, as the replay and the report show them."""


def clock(seconds: float) -> str:
    """From the first shot, so an earlier event has a minus sign."""
    minutes, tenths = divmod(round(10 * abs(seconds)), 600)
    sign = "-" if seconds < 0 and (minutes or tenths) else ""
    return f"{sign}{minutes}:{tenths / 10:04.1f}"
