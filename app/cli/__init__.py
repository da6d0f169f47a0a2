"""The lesionscope command."""
