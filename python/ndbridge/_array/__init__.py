"""The parts of Array that are written in Python. The extension calls them."""
