"""A job's input files, such as its map: finding them, and saving them so that `own_files/` can launch the job again."""
