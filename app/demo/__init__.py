"""The simulator put to work as a rig."""
