"""The codes of a split's subsets, and the words that files use for them."""

NONE, TRAIN, VALID, TEST = 0, 1, 2, 3
NAMES = (None, "train", "valid", "test")  # indexed by code
SUBSETS = {"train": TRAIN, "training": TRAIN, "valid": VALID, "val": VALID, "validation": VALID, "test": TEST}
LATER = 4  # a row that a model's fit neither labelled nor put in a subset: its label, if it has one by now, is known
