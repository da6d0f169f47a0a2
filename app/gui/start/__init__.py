"""What `lesionscope` opens when it is given no command."""
