"""The table estimators, for a cost of a miss that may be known only as an interval: CIHL and its competitors."""
