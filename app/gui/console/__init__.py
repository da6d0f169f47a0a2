"""The operator's console, for live runs and replays."""
