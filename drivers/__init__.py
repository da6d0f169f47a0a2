"""Instrument drivers: a protocol for each role, a module for each instrument."""
