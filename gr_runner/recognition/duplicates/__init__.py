"""Finding copies of one recording, so that no episode is both learnt from and scored."""
