"""Drawing with matplotlib: charts, episodes on maps, and video."""
