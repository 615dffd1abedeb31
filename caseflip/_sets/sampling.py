"""Seeded samples that are spread over groups."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from caseflip._base.jsonform import digest


def spread_order(groups: Mapping[str, Hashable], seed: int) -> list[str]:
    """The keys of `groups`, so that any head of the list has one of each group, then each in proportion.

    A key's place comes from a hash, not from its position, so reordering a file leaves the sample as it is.
    """
    members = defaultdict(list)
    for key, group in groups.items():
        members[group].append((digest([seed, key]), key))
    ranked = [
        (rank / len(group), digest([draw]), key)
        for group in members.values()
        for rank, (draw, key) in enumerate(sorted(group))
    ]
    return [key for _, _, key in sorted(ranked)]
