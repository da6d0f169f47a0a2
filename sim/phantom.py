"""Blocks for training: any tissue, lit in any way, with lesions that are burnt or drawn in any shape.

Every range here is wider than we believe, so that a network learns what a lesion does to the signal, and not
what this simulator's lesions look like.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .head import Head
from .light import Lamp, Light
from .sound import receive
from .tissue import X_MM, Z_MM, Family, Floats
from .world import CLUTTER_PER_MJ, World

BURNT_SHARE = 0.25  # of the blocks; the rest have drawn lesions
LINE_SHARE = 0.45  # of the drawn states: a long lesion, which can be most of what is lit
MOST_SLIP_MM = 0.5
MOST_SHRINKAGE = 0.22  # of a length, as in liver at 95 C


class Phantom:
    """One block, first as it was and then in each of several later states."""

    def __init__(self, seed: int, head: Head) -> None:
        self._rng = rng = np.random.default_rng([seed, 2])
        self._half_view_mm = head.probe.elements * head.probe.pitch_mm / 2
        focus_mm = (
            0.0,
            head.focus_mm[1] * rng.uniform(0.8, 1.4) if not head.standoff_mm else head.focus_mm[1],
        )
        self.world = world = World(seed, head=head, focus_mm=focus_mm, family=self._family(head))
        world.clutter_per_mj = CLUTTER_PER_MJ * self._maybe(0.5, 0, 2)
        self._lamp = Lamp(
            half_length_mm=rng.uniform(12, 30),
            sharpness=rng.uniform(3, 12),
            diffusing=rng.random() < 0.7,
            out_of_plane_per_mm=rng.uniform(0, 0.35),
        )
        world.light = Light(world.block, world.heat, self._lamp)
        self._composition = world.block.composition
        self._wavelength_error_nm = rng.uniform(-2, 2)
        self._regrowth = np.ones(len(world.block.scatterers.x_mm), np.float32)
        self.spectrum_changes = True  # False where the lesion differs only in brightness and scattering
        if rng.random() < 0.05:
            world.heat.rise_k[:] = self._warm_spot()

    def channels(self, wavelength_nm: float) -> Floats:
        """(element, time) counts for each mJ of a pulse, with no noise."""
        world, heat = self.world, self.world.heat
        # The wavelengths take turns, so each meets the tissue at a slightly different temperature.
        rise_k = heat.rise_k
        heat.rise_k = rise_k * np.float32(self._rng.normal(1, 0.008))
        true_nm = float(np.clip(wavelength_nm + round(self._wavelength_error_nm, 1), 690, 950))
        pressure = world.light.pressure(true_nm, world.stage_mm) * self._regrowth
        heat.rise_k = rise_k
        parts = [world.impulses_per_mj(wavelength_nm, pressure, each) for each in range(world.head.apertures)]
        return receive(world.head, np.concatenate(parts), 0, self._rng)

    def later_states(self, count: int) -> Iterator[None]:
        """Put the block in each of this many states. About one in five has no lesion."""
        states = self._burnt() if self._rng.random() < BURNT_SHARE else self._drawn()
        for _ in range(count):
            self._draw_ablated_traits()
            next(states)
            self._disturb()
            yield

    def _family(self, head: Head) -> Family:
        rng = self._rng
        thickness_mm = rng.uniform(10, 15) * min(8 / head.centre_mhz, 1) ** 0.7
        blood = self._spread(0.015, 0.12)
        oxygenation = rng.uniform(0, 0.35) if rng.random() < 0.75 else rng.uniform(0.3, 0.8)
        surface = self._spread(0.15, 1.8)
        tilt = rng.normal(0, 0.06)
        bloom_mm = self._spread(0.15, 3.0)
        return Family(
            width_mm=(22, 56),
            focus_under_surface_mm=(0.8, 5.0),
            surface_ripple_mm=(0.0, 0.5),
            sound_speed_m_per_s=(1490, 1630),
            attenuation_np_per_m=(15, 60),
            blood_equivalent=(blood, blood),
            oxygenation=(oxygenation, oxygenation),
            fat_share=(0.001, 0.12),
            scattering_per_cm=(2.5, 12),
            thickness_mm=(thickness_mm, thickness_mm),
            tilt=(tilt, tilt),
            bloom_mm=(bloom_mm, bloom_mm),
            bloom_oxygenation=(0.0, 0.8),
            surface_strength=(surface, surface),
        )

    def _draw_ablated_traits(self) -> None:
        block, rng = self.world.block, self._rng
        block.ablated_scattering_factor = rng.uniform(1.3, 5.5)
        block.ablated_absorption_factor = self._spread(0.6, 2.6)
        block.ablated_graininess = self._spread(0.8, 3.5) if rng.random() < 0.45 else 1.0
        block.ablated_echo_factor = rng.uniform(0.9, 2.0)
        block.ablated_spectral_power = rng.uniform(-1.0, 2.5)
        block.ablated_peak_at_840_nm = self._maybe(0.6, 0, 0.2)
        block.ablated_methaemoglobin_share = rng.uniform(0, 1) if rng.random() < 0.3 else rng.uniform(0, 0.3)
        block.ablated_native_share = rng.uniform(0, 0.35)
        block.ablated_peak_shift_nm = 0.0
        block.ablated_deoxygenation = 0.0
        kind = rng.random()
        self.spectrum_changes = kind > 0.06
        if not self.spectrum_changes:
            block.ablated_native_share = 1.0
        elif kind < 0.25:  # the 760 nm peak weakens
            block.ablated_native_share = rng.uniform(0.3, 0.7)
        elif kind < 0.42:  # or it moves
            block.ablated_native_share = rng.uniform(0.4, 1.0)
            block.ablated_peak_shift_nm = round(rng.uniform(4, 20))
            block.ablated_deoxygenation = self._maybe(0.3, 0, 1)

    def _burnt(self) -> Iterator[None]:
        """Moments of sonications along a line, and of the cooling after them."""
        heat, rng = self.world.heat, self._rng
        x_mm = rng.uniform(-0.4, 0.4) * self._half_view_mm
        stride_mm = rng.choice([-1, 1]) * rng.uniform(1, 6)
        absorbed = (self.world.head.bowl.frequency_mhz / 5) ** 1.5
        while True:
            power_w = (rng.uniform(0.2, 0.9) if rng.random() < 0.2 else self._spread(1, 7)) / absorbed
            spells = [(self._spread(0.6, 5), power_w), (self._spread(2, 20), power_w)][: rng.integers(1, 3)]
            for seconds, watts in [*spells, (self._spread(0.5, 20), 0.0)]:
                steps = math.ceil(seconds / 0.4)
                for _ in range(steps):
                    heat.advance(seconds / steps, watts * seconds / steps, x_mm)
                if watts or rng.random() < 0.7:
                    yield
            x_mm += stride_mm

    def _drawn(self) -> Iterator[None]:
        """States that have nothing to do with each other."""
        heat, rng, inside = self.world.heat, self._rng, self.world.block.inside
        while True:
            if rng.random() < LINE_SHARE:
                self._draw_line()
                yield
                continue
            heat.coagulation[:] = 0
            heat.rise_k[:] = self._warm_spot() if rng.random() < 0.2 else 0
            hot = rng.random() < 0.15
            for _ in range(rng.choice(4, p=(0.17, 0.45, 0.25, 0.13))):
                inwards_mm = self._shape()
                edge = 0.5 + inwards_mm / self._spread(0.08, 0.8)
                np.maximum(heat.coagulation, edge.clip(0, 1) * inside, out=heat.coagulation)
                if hot:
                    halo_k = rng.uniform(5, 35) * np.exp(np.minimum(inwards_mm / rng.uniform(1, 4), 0.5))
                    np.maximum(heat.rise_k, halo_k, out=heat.rise_k)
            yield

    def _draw_line(self) -> None:
        """A band with an uneven, notched floor. Most are still warm, and hottest where HIFU was last."""
        heat, block, rng = self.world.heat, self.world.block, self._rng
        reach = min(self._half_view_mm / 12, 1)
        half_length_mm = reach * rng.uniform(1.5, 11)
        along_mm = X_MM - rng.uniform(-0.3, 0.3) * self._half_view_mm
        grain_mm = reach * self._spread(0.3, 2.5)
        unevenness = self._spread(0.03, 0.2) * block.texture(grain_mm, grain_mm)[0]
        floor_mm = reach * rng.uniform(2, 6) * (1 + unevenness)
        for _ in range(rng.integers(4)):
            across = (along_mm - rng.uniform(-1, 1) * half_length_mm) / (reach * self._spread(0.3, 1.5))
            floor_mm *= 1 - self._spread(0.1, 1) * np.exp(-(across**2))
        top_mm = reach * rng.uniform(-1, 0.8) + 0.2 * block.texture(0.5, 0.5)[0]
        depth_mm = Z_MM[:, None] - block.surface_mm
        rounding_mm = reach * rng.uniform(0.15, 0.6)
        sides_mm = np.broadcast_arrays(floor_mm - depth_mm, depth_mm - top_mm, half_length_mm - abs(along_mm))
        inwards_mm = -rounding_mm * np.logaddexp.reduce(np.array(sides_mm, np.float32) / -rounding_mm)
        heat.coagulation[:] = (0.5 + inwards_mm / self._spread(0.1, 0.7)).clip(0, 1) * block.inside

        heat.rise_k[:] = 0
        if rng.random() < 0.75:
            hottest_mm = half_length_mm * np.clip(rng.uniform(-2, 2), -0.9, 0.9)
            recency = np.exp(-abs(along_mm - hottest_mm) / self._spread(1.5, 10))
            stored_k = rng.uniform(2, 20)
            at_edge_k = stored_k + recency * rng.uniform(0, 40 - stored_k)
            halo_mm = rng.uniform(2, 5) - recency
            bath = 1 - np.exp(-np.maximum(depth_mm + 0.2, 0) / rng.uniform(0.2, 1.5))
            heat.rise_k[:] = at_edge_k * np.exp(np.minimum(inwards_mm / halo_mm, 0.7)) * bath

    def _shape(self) -> NDArray:
        """Roughly how far each (z, x) lies inside a warped blob, or a chain of them, in mm."""
        rng, block = self._rng, self.world.block
        reach = min(self._half_view_mm / 12, 1)  # a small probe sees small lesions
        centre_x_mm = rng.uniform(-0.75, 0.75) * self._half_view_mm
        half_width_mm, half_height_mm = reach * self._spread(0.6, 7), reach * self._spread(0.7, 4)
        buried = rng.random() < 0.35
        depth_mm = half_height_mm + rng.uniform(0.3, 3.5) if buried else half_height_mm * rng.uniform(-0.4, 1)
        centre_z_mm = np.interp(centre_x_mm, X_MM, block.surface_mm) + min(depth_mm, 6.5)
        angle = rng.normal(0, 0.5) * (rng.random() < 0.6)
        squareness = rng.uniform(1.6, 3.5)
        taper = rng.uniform(-0.6, 0.6)
        links = rng.integers(2, 6) if half_width_mm < 2.5 and rng.random() < 0.3 else 1
        stride_mm = half_width_mm * rng.uniform(1, 2.6)
        inwards_mm = np.full(block.inside.shape, -np.inf, np.float32)
        for link in range(links):
            x_mm = (X_MM - centre_x_mm - (link - (links - 1) / 2) * stride_mm).astype(np.float32)
            z_mm = (Z_MM[:, None] - centre_z_mm - rng.normal(0, 0.3) * (link > 0)).astype(np.float32)
            down = (z_mm * math.cos(angle) - x_mm * math.sin(angle)) / half_height_mm
            across = (x_mm * math.cos(angle) + z_mm * math.sin(angle)) / half_width_mm
            across /= 1 + taper * down.clip(-1, 1)
            radius = (abs(across) ** squareness + abs(down) ** squareness) ** (1 / squareness)
            np.maximum(inwards_mm, (1 - radius) * min(half_width_mm, half_height_mm), out=inwards_mm)
        grain_mm = self._spread(0.4, 2)
        roughness_mm = rng.uniform(0, 0.2) * min(half_width_mm, half_height_mm, 2)
        return inwards_mm + roughness_mm * block.texture(grain_mm, grain_mm)

    def _warm_spot(self) -> NDArray:
        """A (z, x) rise in temperature that does no harm."""
        rng = self._rng
        x_mm = rng.uniform(-0.7, 0.7) * self._half_view_mm
        z_mm = np.interp(x_mm, X_MM, self.world.block.surface_mm) + rng.uniform(0.5, 5)
        across = (X_MM - x_mm) / self._spread(1, 7)
        down = (Z_MM[:, None] - z_mm) / self._spread(1.5, 6)
        return rng.uniform(3, 28) * np.exp(-(across**2) - down**2)

    def _disturb(self) -> None:
        """All else that happens between a reference and a later image."""
        world, rng = self.world, self._rng
        block, points = world.block, world.block.scatterers
        composition = self._composition
        if rng.random() < 0.25:  # the top layer takes up or loses oxygen
            depth_mm = np.maximum(Z_MM[:, None] - block.surface_mm, 0)
            drift = (
                rng.normal(0, 0.1)
                * np.exp(-depth_mm / self._spread(0.3, 4))
                * (1 + 0.4 * block.texture(3, 3))
            )
            taken = np.clip(drift * (composition[0] + composition[1]), -composition[0], composition[1])
            composition = composition.copy()
            composition[0] += taken
            composition[1] -= taken
        if composition is not block.composition:
            block.composition = composition
            world.light = Light(block, world.heat, self._lamp)

        # Coagulation may rearrange the fine structure too.
        renewed = self._maybe(0.3, 0, 1) * world.heat.coagulation[points.row, points.column]
        self._regrowth = 1 + renewed * rng.uniform(-1, 1, len(renewed)).astype(np.float32)
        pitch_mm = world.head.probe.pitch_mm
        pitches = self._maybe(0.5, -0.55, 0.55) * self._half_view_mm / pitch_mm
        world.stage_mm = pitch_mm * (round(pitches) if rng.random() < 0.5 else pitches)
        if rng.random() < 0.4:
            slip_x_mm, slip_z_mm = rng.uniform(-MOST_SLIP_MM, MOST_SLIP_MM, 2)
            world.displace((slip_x_mm, slip_z_mm), self._maybe(0.8, 0, MOST_SHRINKAGE), self._spread(1, 5))
        else:
            world.replace()

    def _spread(self, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return math.exp(self._rng.uniform(math.log(low), math.log(high)))

    def _maybe(self, chance: float, low: float, high: float) -> float:
        return self._rng.uniform(low, high) if self._rng.random() < chance else 0.0
