"""Running stored jobs again from their records, and comparing what comes of it."""
