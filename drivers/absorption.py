"""Optical absorption spectra, which the simulator and unmixing share."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@functools.cache
def absorption_table() -> NDArray[np.float64]:
    """Columns: wavelength in nm, then HbO2, Hb, metHb, water and fat in 1/cm."""
    return np.loadtxt(Path(__file__).with_name("absorption.csv"), delimiter=",")


@functools.cache
def absorption_per_cm(wavelength_nm: float) -> NDArray[np.float64]:
    """(5,) coefficients: of oxy-, deoxy- and methaemoglobin, standing in for the myoglobins; water; fat."""
    table = absorption_table()
    return np.array([np.interp(wavelength_nm, table[:, 0], column) for column in table.T[1:]])
