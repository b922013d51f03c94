"""Factors that turn laboratory units into ours, in which ħ and k_B are 1 and time is in ns."""

import math

from scipy import constants

#: An energy of h × 1 GHz, in radians per ns.
GHZ = 2 * math.pi
#: A temperature of 1 mK as an energy, in radians per ns.
MILLIKELVIN = constants.k * constants.milli / constants.hbar * constants.nano
#: A time of 1 µs, in ns.
MICROSECOND = 1000.0
