"""astropy's named cosmologies, in the terms that distances need. Importing its own takes over a second."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from targets.sky.regions import Array

_FERMI_DIRAC = 0.22710731766  # the energy of one kind of light neutrino, to that of the photons


def astropy_cosmology(name: str) -> Any:
    from astropy import cosmology

    return getattr(cosmology, name)


@dataclass(frozen=True)
class FlatUniverse:
    """Densities are today's, as fractions of the critical one."""

    hubble_mpc: float
    matter: float
    photons: float
    dark_energy: float
    neutrino_kinds: float
    neutrino_mass: float = 0.0  # of the one heavy kind, over its kT

    def inv_efunc(self, redshift: Array) -> Array:
        """H0 / H. A heavy neutrino follows equation 26 of Komatsu et al. (2011), as in astropy."""
        stretch = redshift + 1.0
        neutrinos: Any = _FERMI_DIRAC * self.neutrino_kinds
        if self.neutrino_mass:
            heavy = (1.0 + (0.3173 * (self.neutrino_mass / stretch)) ** 1.83) ** 0.54644808743
            neutrinos = _FERMI_DIRAC * (self.neutrino_kinds / 3) * (heavy + 2)
        radiation = self.photons + self.photons * neutrinos
        return np.asarray((stretch**3 * (radiation * stretch + self.matter) + self.dark_energy) ** -0.5)


NAMED = {
    "Planck18": FlatUniverse(
        4430.866952409105, 0.30966, 5.402015137139353e-05, 0.6888463055445441, 3.046, 357.9121209673803
    ),
    "Planck15": FlatUniverse(
        4425.63416002362, 0.3075, 5.389263261651471e-05, 0.6910098315260953, 3.046, 357.9121209673803
    ),
    "Planck13": FlatUniverse(
        4423.675047956323, 0.30712, 5.3844929469821816e-05, 0.6913911505510131, 3.046, 357.9121209673803
    ),
    "WMAP9": FlatUniverse(4324.761367570687, 0.2865, 5.142614341364592e-05, 0.7134130689259821, 3.04),
    "WMAP7": FlatUniverse(4258.415596590909, 0.272, 4.986039863979377e-05, 0.7279157156707268, 3.04),
    "WMAP5": FlatUniverse(4270.547834757835, 0.277, 5.0144908183091115e-05, 0.7229152347340179, 3.04),
    "WMAP3": FlatUniverse(4276.639914407989, 0.276, 5.028807701298946e-05, 0.7239149927205336, 3.04),
    "WMAP1": FlatUniverse(4163.784138888889, 0.257, 4.766900334155099e-05, 0.7429194200190258, 3.04),
}
