"""What a run found, property by property."""

from typing import NamedTuple


class Verdict(NamedTuple):
    claim: str
    measured: str
    holds: bool
    # It depends on the machine's speed, so no test asserts it.
    timed: bool = False


def print_verdicts(verdicts):
    """Returns the exit status."""
    width = max(len(each.claim) for each in verdicts)
    for each in verdicts:
        print(f"{'ok    ' if each.holds else 'FAILED'}  {each.claim:{width}}  {each.measured}")
    return int(not all(each.holds for each in verdicts))
