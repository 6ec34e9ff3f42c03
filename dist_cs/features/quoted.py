"""The features of history that a reason quotes beside another, so that a value stands against its own usual one."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from dist_cs.features.declarations import Feature

COMPARISONS = ("usual", "spread", "in_spreads", "against_usual")
VERDICTS = ("known_costly", "known_costly_share", "time_since_innocent", "time_since_costly")


def of_same_events(feature: Feature, aggregate: str) -> Feature:
    """Return the feature that gives this aggregate, which reads no column, of all the same events."""
    return Feature(aggregate, feature.keys, feature.held, feature.table)


def quoted_with(feature: Feature) -> list[Feature]:
    wholes = ("usual", "in_spreads") if feature.aggregate in COMPARISONS else (feature.aggregate,)
    others = ["rows", "time_since_first"]
    if feature.aggregate in VERDICTS:
        others += ["known_costly", "time_since_costly"]
    of_all_time = [replace(feature, aggregate=aggregate, scale=None) for aggregate in wholes]
    return of_all_time + [of_same_events(feature, aggregate) for aggregate in others]


def with_quoted(read: Collection[str], features: Mapping[str, Feature]) -> set[str]:
    """Return the names of the features that are `read`, and of those others that their reasons quote."""
    quoted = {other for name in read if name in features for other in quoted_with(features[name])}
    return {name for name, feature in features.items() if name in read or feature in quoted}
