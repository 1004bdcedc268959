"""Each kind of file, read into a frame whose text is not yet interpreted."""
