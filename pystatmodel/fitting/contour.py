"""The edge of a two-parameter region: by rays if they see it all, or else by walking along it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import matrices
from .objective import Array, Indices, Smoothness
from .problem import Minima
from .section import Failed, Section

#: The most that the edge may turn, in radians, from one point to the next.
TURN = 0.4
MOST_STEPS = 4000


class _Point(NamedTuple):
    """A point on the edge, in the plane's coordinates."""

    place: Array
    #: The unit vector along the edge, with the region on its left.
    heading: Array
    #: The heading comes from a gradient or a bound, so the next point can be predicted.
    guided: bool
    fit: Minima
    #: How far the place was extrapolated from the fit.
    doubt: float = 0.0


class _Rays(NamedTuple):
    """Where rays from a valley leave the region."""

    angles: Array
    places: Array
    #: NaN where the edge has no gradient.
    headings: Array
    at_bound: np.ndarray
    fits: Minima


def _left(vectors: Array) -> Array:
    return vectors[..., ::-1] * [-1.0, 1.0]


def _angle(first: Array, second: Array) -> Array:
    """From the first vector to the second, anticlockwise."""
    return np.arctan2((_left(first) * second).sum(axis=-1), (first * second).sum(axis=-1))


def _turned(vector: Array, angles: Array | float) -> Array:
    return np.multiply.outer(np.cos(angles), vector) + np.multiply.outer(
        np.sin(angles), _left(vector)
    )


class _Plane:
    """The two parameters, in coordinates in which the local parabola's contour is a unit circle."""

    def __init__(self, section: Section, indices: Indices, level: float, origin: Minima) -> None:
        self.section, self.indices, self.level, self.origin = section, indices, level, origin
        problem = section.problem
        self.lower, self.upper = problem.lower[indices], problem.upper[indices]
        self.held = np.isin(np.arange(len(problem.lower)), indices)
        self.centre = origin.points[0, indices]
        self.smooth = problem.objective.smoothness > Smoothness.JUMPS

        inwards = np.where(self.centre < self.upper, 1.0, -1.0)
        sides = np.minimum(self._reach(np.diag(inwards)), self.upper - self.lower)
        self.axes = np.diag(sides)
        if self.smooth and not origin.at_bound[0, indices].any():
            rising, falling = self._reach(np.array([[1.0, 1.0], [1.0, -1.0]]) * sides) ** -2.0
            tilt = (rising - falling) / (rising + falling)
            if abs(rising + falling - 4) < 1e-3 and abs(tilt) < 1 - 1e-9:
                self.axes = self.axes @ np.linalg.cholesky(np.linalg.inv([[1, tilt], [tilt, 1]]))
                spans = np.linalg.norm(self.axes, axis=1) / (self.upper - self.lower)
                self.axes[:, 0] /= max(1.0, spans[0])

    def reshape(self, places: Array) -> bool:
        """Change the coordinates if points on the edge show that they are far from round."""
        variances, directions = np.linalg.eigh(2 * np.cov(np.r_[places, [[0.0, 0.0]]].T))
        if not variances[0] > 0 or variances[1] < 9 * variances[0]:
            return False
        directions[:, 1] = _left(directions[:, 0])
        self.axes = self.axes @ (directions * np.sqrt(variances))
        return True

    def _embed(self, pairs: Array) -> tuple[np.ndarray, Array]:
        full = np.zeros((len(pairs), len(self.held)))
        full[:, self.indices] = pairs
        return np.broadcast_to(self.held, full.shape), full

    def _reach(self, directions: Array) -> Array:
        origins = self.origin.repeated(len(directions))
        return self.section.reach(*self._embed(directions), origins, self.level)

    def parameters(self, places: Array) -> Array:
        pairs = self.centre + places @ self.axes.T
        slack = 1e-9 * np.linalg.norm(self.axes, axis=1)
        pairs = np.where(pairs < self.lower + slack, self.lower, pairs)
        return np.where(pairs > self.upper - slack, self.upper, pairs)

    def places(self, pairs: Array) -> Array:
        return np.linalg.solve(self.axes, (pairs - self.centre).T).T

    def box(self, places: Array) -> tuple[Array, Array]:
        """The distance beyond the nearest bound, and that bound's outward normal."""
        lengths = np.linalg.norm(self.axes, axis=1)
        pairs = self.centre + places @ self.axes.T
        beyond = np.c_[(self.lower - pairs) / lengths, (pairs - self.upper) / lengths]
        normals = np.r_[-self.axes / lengths[:, None], self.axes / lengths[:, None]]
        return beyond.max(axis=1), normals[beyond.argmax(axis=1)]

    def rise(self, fits: Minima) -> tuple[Array, Array]:
        """The excess of √(2Δnll) over its value on the level, and its gradient."""
        z = np.sqrt(self.section.statistic(fits))
        return z - np.sqrt(self.level), fits.gradient[:, self.indices] @ self.axes / z[:, None]

    def curvature(self, fit: Minima, direction: Array) -> float:
        """About the most that √(2Δnll) can curve along a direction, on the level."""
        _, move = self._embed(direction[None] @ self.axes.T)
        return abs((move * matrices.product(fit.hessian, move)).sum()) / np.sqrt(self.level)

    def fit(self, places: Array, near: Minima) -> Minima:
        origins = near.repeated(len(places))
        return self.section.fit(*self._embed(self.parameters(places)), origins)

    def is_allowed(self, point: _Point) -> bool:
        """Whether the last small move from its fit has kept it clear of any wall."""
        moved = self.section.predict(*self._embed(self.parameters(point.place[None])), point.fit)
        return bool(self.section.problem.derivatives(moved)[0][0] < np.inf)

    def verify(self, fits: Minima) -> None:
        """Raise if a chain of fits stayed in a valley that is no longer the lowest."""
        if fits.free.any():
            again = self.fit(self.places(fits.points[:, self.indices]), self.origin)
            gains = np.where(again.converged, fits.values - again.values, 0.0)
            if gains.max() > 5e-3:
                raise Failed(again.take([gains.argmax()]))

    def rays(self, angles: Array) -> _Rays:
        directions = _turned(np.array([1.0, 0.0]), angles)
        origins = self.origin.repeated(len(angles))
        held, rays = self._embed(directions @ self.axes.T)
        distance, at_bound, fits = self.section.cross(held, rays, origins, self.level)
        if not np.isfinite(distance).all():
            raise self.endless()
        places = distance[:, None] * directions
        excess, gradient = self.rise(fits)
        normals = gradient / np.linalg.norm(gradient, axis=1)[:, None]
        normals[~(abs(excess) < 1e-2) | (not self.smooth)] = np.nan
        normals[at_bound] = self.box(places)[1][at_bound]
        return _Rays(angles, places, _left(normals), at_bound, fits)

    def endless(self) -> ValueError:
        first, second = (self.section.problem.objective.names[index] for index in self.indices)
        return ValueError(
            f"the contour of {first!r} and {second!r} does not close at this level: "
            "give them bounds, or ask for a lower confidence level"
        )


def outline(
    section: Section, indices: Indices, level: float, points: int, valleys: Minima
) -> list[Array]:
    """Closed paths around the minimum, and around the other `valleys` below the level."""
    origins, angles = Minima.join([section.best, valleys]), np.arange(points) * 2 * np.pi / points
    paths: list[Array] = []
    for row in range(len(origins.values)):
        origin = origins.take([row])
        if _winds_around(paths, origin.points[0, indices]):
            continue
        plane = _Plane(section, indices, level, origin)
        rays = plane.rays(angles + 0.05)
        for _ in range(4):
            if not plane.reshape(rays.places):
                break
            rays = plane.rays(rays.angles)
        distances = np.linalg.norm(rays.places, axis=1)
        # A minimum against a wall lies just inside it, and most rays from a corner end at once.
        stubs = (distances < 1e-4 * distances.max()) & np.isnan(rays.headings[:, 0])
        rays.places[stubs] = distances[stubs] = 0.0
        stride = float(np.median(distances[distances > 0])) * 2 * np.pi / points
        star = _star(plane, rays, stride) if distances.all() else None
        known = [plane.places(path) for path in paths]
        edges = _walks(plane, rays, stride, known) if star is None else [star]
        paths += [plane.parameters(edge) for edge in edges]
    return paths


def _winds_around(paths: list[Array], point: Array) -> bool:
    return sum(_angle(path[:-1] - point, path[1:] - point).sum() for path in paths) > np.pi


def _star(plane: _Plane, rays: _Rays, stride: float) -> Array | None:
    """The edge through the rays' ends, with more rays at corners; None if it hides from them."""
    angles, places, headings = rays[:3]
    most_bend = max(0.75 * TURN, 1.5 * np.pi / len(angles))
    for turn in range(6):
        chords = np.roll(places, -1, axis=0) - places
        bends = abs(np.array([_angle(headings, chords), _angle(chords, np.roll(headings, -1, 0))]))
        lengths = np.linalg.norm(chords, axis=1)
        rough = ~(bends.max(axis=0) < most_bend) & (lengths > 0.02 * stride)
        if not rough.any():
            return np.r_[places, places[:1]]
        # A chord that does not shrink with the angle spans a shadow.
        if np.isnan(headings).any() or lengths[rough].max() > 16 * stride / 3**turn:
            break
        gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
        more = plane.rays((angles[rough, None] + gaps[rough, None] * [0.25, 0.5, 0.75]).ravel())
        order = np.argsort(np.r_[angles, more.angles])
        angles, places, headings = (
            np.r_[old, new][order]
            for old, new in zip((angles, places, headings), more[:3], strict=True)
        )
    return None


def _walks(plane: _Plane, rays: _Rays, stride: float, known: list[Array]) -> list[Array]:
    """The edges, but those `known`, on which the rays end: the outside, or a hole."""
    _, places, headings, at_bound, fits = rays
    edges: list[Array] = []
    distances = np.linalg.norm(places, axis=1)
    for k in np.lexsort((-distances, at_bound, np.isnan(headings[:, 0]))):
        if distances[k]:
            guided = not np.isnan(headings[k, 0])
            heading = headings[k] if guided else _left(places[k]) / distances[k]
            seed = _Point(places[k], heading, guided, fits.take([k]), np.inf)
            seed = _polished(plane, seed, 1e-3 * stride)
            slack = (0.01 if guided else 0.5) * stride
            if not any(_passes(path, seed, slack) for path in known + edges):
                edges.append(_walk(plane, seed, stride, len(places)))
    return edges


def _passes(path: Array, point: _Point, slack: float) -> bool:
    """Whether a path goes through a point, and the same way."""
    chords, offsets = np.diff(path, axis=0), point.place - path[:-1]
    lengths = np.linalg.norm(chords, axis=1)
    along = ((offsets * chords).sum(axis=1) / lengths**2).clip(0.0, 1.0)
    gaps = np.linalg.norm(offsets - along[:, None] * chords, axis=1)
    same_way = chords @ point.heading > 0 if point.guided else True
    return bool(((gaps <= 0.15 * lengths + slack) & same_way).any())


def _walk(plane: _Plane, seed: _Point, stride: float, points: int) -> Array:
    """Follow the edge from a point on it until it returns."""
    least = stride * (2e-3 if plane.smooth else 0.25)
    path, here, length, bend = [seed.place], seed, 0.5 * stride, 0.0
    away, winding, fits = False, 0.0, [seed.fit]
    for _ in range(MOST_STEPS):
        there, limit = None, 0.5
        if here.guided:
            here = _polished(plane, here, 0.03 * length)
            path[-1] = here.place
            there, limit = _step(plane, here, length, bend * length / 2)
        if there is None and here.guided and length > least:
            length = max(least, limit * length)
            bend *= limit > 0.3
            continue
        if there is None:
            there = _pivot(plane, here, length)
            if there is None and not here.guided:
                if length > (10 * least if plane.smooth else 10 * stride):
                    break  # the edge is nowhere near: the other parameters found a lower valley
                length *= 4
                continue
            if there is None or (
                abs(_angle(here.heading, there.heading)) > TURN and length > least
            ):
                if length < 1e-6 * least:
                    break
                length *= 0.3
                continue
            corner = _corner(here, there)
            if 0 < corner < 1 and there.guided and here.guided:
                path.append(here.place + corner * length * here.heading)
            bend, limit = 0.0, 8.0 if there.guided else 1.5
        else:
            turn = float(_angle(here.heading, there.heading))
            strain = np.sqrt(abs(turn) * length * _steepness(plane, there))
            bend, limit = turn / length, 1 / max(0.25, abs(turn) / (0.6 * TURN), 1.5 * strain)
        chord = np.array([here.place, there.place])
        ahead = (seed.place - here.place) @ (there.place - here.place) <= length**2 * 1.0001
        if away and ahead and _passes(chord, seed, 0.0 if seed.guided else least):
            plane.verify(Minima.join(fits))
            return np.array([*path, seed.place])
        away = away or float(np.linalg.norm(there.place - seed.place)) > (
            1.5 * length if seed.guided else 2 * least + length
        )
        path.append(there.place)
        fits.append(there.fit)
        winding += float(_angle(here.heading, there.heading))
        if abs(winding) > 7 * np.pi:
            break  # it circles without meeting its beginning
        distance = float(np.linalg.norm(there.place))
        if distance > 1e9:
            raise plane.endless()
        here, length = there, min(limit * length, max(stride, 2 * distance * np.pi / points))
    raise Failed(here.fit)


def _corner(here: _Point, there: _Point) -> float:
    """Where the two points' tangents meet, along the first, as a share of the chord."""
    chord, normal = there.place - here.place, _left(there.heading)
    return float(chord @ normal / (here.heading @ normal) / np.linalg.norm(chord))


def _edge(plane: _Plane, place: Array, fit: Minima) -> tuple[float, Array, bool]:
    """How far outside the region a place is, the outward normal, and whether that is close."""
    (excess,), (gradient,) = plane.rise(fit)
    (beyond,), (normal,) = plane.box(place[None])
    steepness = np.linalg.norm(gradient)
    if excess < 0 and not (steepness > 0 and excess / steepness > beyond):
        return beyond, normal, abs(beyond) < 1e-11
    if not (fit.converged[0] and plane.smooth):
        return np.nan, normal, False
    if beyond > max(excess / steepness, 1e-11):
        return beyond, normal, False
    # Near a sharp tip the valley is so shallow that a slight excess may mean that it has ended.
    depth = steepness**2 / plane.curvature(fit, gradient / steepness)
    return excess / steepness, gradient / steepness, abs(excess) < min(2e-3, max(depth / 20, 1e-8))


def _steepness(plane: _Plane, point: _Point) -> float:
    """The inverse of the valley's half width; zero on a bound."""
    (excess,), (gradient,) = plane.rise(point.fit)
    return float(np.linalg.norm(gradient) / np.sqrt(plane.level)) if abs(excess) < 1e-2 else 0.0


def _polished(plane: _Plane, point: _Point, precision: float) -> _Point:
    """The point, moved onto the edge to well within `precision`."""
    for _ in range(4):
        if not point.guided or point.doubt < precision:
            break
        fit = plane.fit(point.place[None], point.fit)
        outside, normal, close = _edge(plane, point.place, fit)
        if not close:
            return point._replace(doubt=0.0)
        point = _Point(point.place - outside * normal, _left(normal), True, fit, abs(outside))
    return point


def _step(plane: _Plane, here: _Point, length: float, angle: float) -> tuple[_Point | None, float]:
    """The next point, by Newton's method on a circle; or by what factor to shorten the step."""
    near = here.fit
    for _ in range(6):
        place = here.place + length * _turned(here.heading, angle)
        fit = plane.fit(place[None], near)
        outside, normal, close = _edge(plane, place, fit)
        if not np.isfinite(outside):
            break
        there = _Point(place - outside * normal, _left(normal), True, fit, abs(outside))
        turn = _angle(here.heading, there.heading)
        if abs(turn) > TURN:
            # At a corner, go most of the way to it at once.
            corner = _corner(here, there)
            return (
                None,
                0.9 * corner if 0 < corner < 0.6 else 0.85 * corner if 0 < corner < 1 else 0.5,
            )
        # To stray from the tangent by the valley's width is to risk landing on another edge.
        stray = abs((there.place - here.place) @ _left(here.heading))
        if stray * _steepness(plane, here) > 0.5:
            break
        if close and abs(outside) < 0.03 * length and plane.box(there.place[None])[0][0] < 1e-9:
            if plane.is_allowed(there):
                return there, 1.0
            break
        ratio = np.clip((there.place - here.place) @ normal / length, -1.0, 1.0)
        angle, near = float(turn - np.arcsin(ratio)), fit
        if abs(angle) > TURN:
            break
    return None, 0.5


def _pivot(plane: _Plane, here: _Point, length: float) -> _Point | None:
    """The next point, by sweeping a circle from outside to inside; this needs no gradient."""
    # At a sharp tip the inside is a thin wedge, almost straight behind.
    angles = np.r_[np.linspace(-np.pi + 0.2, np.pi - 0.2, 15), np.pi - np.geomspace(0.05, 1e-4, 4)]
    for _ in range(5):
        places = here.place + length * _turned(here.heading, angles)
        fits = plane.fit(places, here.fit)
        inside = (plane.rise(fits)[0] < 0) & (plane.box(places)[0] <= 1e-12)
        entries = np.flatnonzero(inside[1:] & ~inside[:-1])
        if not entries.size:
            return None
        k = entries[abs(angles[entries]).argmin()]
        angles = np.linspace(angles[k], angles[k + 1], 9)
    plane.section.require(fits.take([k]))
    place, fit = places[k + 1], fits.take([k + 1])
    outside, normal, close = _edge(plane, place, fit)
    if abs(outside) < (0.3 if close and fits.converged[k] else 1e-3) * length:
        return _Point(place - outside * normal, _left(normal), True, fit, abs(outside))
    return _Point(place, (place - here.place) / length, False, fit)
