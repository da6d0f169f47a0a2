"""An emulator for each instrument, speaking its real bytes."""
