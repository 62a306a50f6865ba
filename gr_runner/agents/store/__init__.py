"""Models on disk: the files of an entry, and how one is built only once."""
