"""One module a command, each with `add_parser`. Heavy imports wait until the command runs."""
