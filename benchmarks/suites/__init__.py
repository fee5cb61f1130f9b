"""Each module here is a suite: it defines COMPARISONS, and the command finds it by its file name."""
