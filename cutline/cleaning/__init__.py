"""From a corpus to the captions that models train on: cleaning, leaks and the filter."""
