"""The sub-commands of `lesionscope study`, one to a module."""
