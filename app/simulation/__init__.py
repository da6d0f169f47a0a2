"""The simulator put to work: as a rig, and in benchmarks."""
