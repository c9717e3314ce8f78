"""Findings about records that could not be read."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from resolvers.model.finding import Finding, FindingKind


def of_malformed(scope: str, source_id: str, problems: Iterable[str]) -> Iterator[Finding]:
    """Such a record may have no name, so the id is made from what is wrong with it."""
    seen: Counter[int] = Counter()
    for problem in sorted(problems):
        digest = zlib.crc32(problem.encode(errors="replace"))
        seen[digest] += 1
        message = (
            f"A record from {source_id} was left out: {problem.rstrip('.')}."
            " Correct or remove it there."
        )
        subject = f"{source_id}/{digest:08x}-{seen[digest]}"
        yield Finding.of(FindingKind.MALFORMED_RECORD, scope, subject, message)
