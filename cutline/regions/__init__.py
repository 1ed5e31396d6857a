"""From pictures to regions: a box, a feature and a class distribution each."""
