"""Timing, and how figures are printed."""
import statistics
import time


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def median(samples):
    return duration(statistics.median(samples))


def against(ours, name, theirs):
    return f"{statistics.median(ours) / statistics.median(theirs):.2f} x {name} ({median(theirs)})"
