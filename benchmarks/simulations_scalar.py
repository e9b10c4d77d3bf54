"""The examples' kernels with every vector written out as scalars. This text runs in the example's own namespace."""
# ruff: noqa: F821

import math

import numpy as np

import anysize as az


@az.kernel
def find_forces(pos, box, counts, members, force):
    i = az.index()
    side, width, inverse = len(counts), np.float32(box), np.float32(1 / box)
    px, py, pz, scale = pos[i, 0], pos[i, 1], pos[i, 2], np.float32(len(counts) / box)
    hx, hy, hz = int(px * scale), int(py * scale), int(pz * scale)
    fx = fy = fz = np.float32(0)
    for neighbour in range(27):
        x, y, z = (
            (hx + neighbour // 9 - 1) % side,
            (hy + neighbour // 3 % 3 - 1) % side,
            (hz + neighbour % 3 - 1) % side,
        )
        for slot in range(counts[x, y, z]):
            j = members[x, y, z, slot]
            dx, dy, dz = px - pos[j, 0], py - pos[j, 1], pz - pos[j, 2]
            dx -= width * np.rint(dx * inverse)
            dy -= width * np.rint(dy * inverse)
            dz -= width * np.rint(dz * inverse)
            r = math.sqrt(dx * dx + dy * dy + dz * dz)
            if j != i and r < CUTOFF:
                s = np.float32(1) / (r * r)
                size = np.float32(24) * s**4 * (np.float32(2) * s**3 - np.float32(1))
                fx, fy, fz = fx + size * dx, fy + size * dy, fz + size * dz
    force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


@az.kernel
def move(pos, vel, force, box, dt):
    i = az.index()
    for axis in range(3):
        vel[i, axis] += dt * force[i, axis]
        pos[i, axis] = (pos[i, axis] + dt * vel[i, axis]) % box


@az.kernel
def find_nearest(points, centres, label):
    i = az.index()
    least, best = np.float32(np.inf), 0
    for k in range(len(centres)):
        squared = np.float32(0)
        for axis in range(points.shape[1]):
            squared += (centres[k, axis] - points[i, axis]) ** 2
        if squared < least:
            least, best = squared, k
    label[i] = best


@az.kernel
def add_up(points, label, sums, counts):
    i = az.index()
    k = label[i]
    for axis in range(points.shape[1]):
        sums[k, axis] += points[i, axis]
    counts[k] += 1


@az.kernel(disjoint=["values"])
def scale_matrix(starts, columns, values, scale):
    i = az.index()
    for k in range(starts[i], starts[i + 1]):
        values[k] *= scale[i] * scale[columns[k]]


@az.kernel
def multiply(starts, columns, values, p, q):
    i = az.index()
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * p[columns[k]]
    q[i] = total
    return p[i] * total


@az.kernel
def render(scene, picture):
    y, x = az.index()
    size = len(picture)
    dx, dy, dz = np.float32(x - size / 2), np.float32(size / 2 - y), np.float32(size)
    length = math.sqrt(dx * dx + dy * dy + dz * dz)
    dx, dy, dz, travelled, thing = dx / length, dy / length, dz / length, np.float32(0), -1
    ex, ey, ez, centres = scene.eye[0], scene.eye[1], scene.eye[2], scene.centres
    for _ in range(STEPS):
        px, py, pz = ex + travelled * dx, ey + travelled * dy, ez + travelled * dz
        least, thing = py, -1
        for k in range(len(scene.radii)):
            gap = (
                math.sqrt((px - centres[k, 0]) ** 2 + (py - centres[k, 1]) ** 2 + (pz - centres[k, 2]) ** 2)
                - scene.radii[k]
            )
            if gap < least:
                least, thing = gap, k
        travelled += least
        if least < NEAR or travelled > FAR:
            break
    brightness = scene.light[1]
    if thing >= 0:
        nx, ny = ex + travelled * dx - centres[thing, 0], ey + travelled * dy - centres[thing, 1]
        nz = ez + travelled * dz - centres[thing, 2]
        facing = nx * scene.light[0] + ny * scene.light[1] + nz * scene.light[2]
        brightness = max(facing / math.sqrt(nx * nx + ny * ny + nz * nz), np.float32(0.1))
    for channel in range(3):
        picture[y, x, channel] = 0.1 if travelled > FAR else scene.colours[thing, channel] * brightness


@az.func
def spline(x):
    base = int(x * np.float32(CELLS) - np.float32(0.5))
    place, half, one = x * np.float32(CELLS) - np.float32(base), np.float32(0.5), np.float32(1)
    return (
        base,
        place,
        (half * (one + half - place) ** 2, np.float32(0.75) - (place - one) ** 2, half * (place - half) ** 2),
    )


@az.func
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@az.func
def deformed_row(p, i):
    dt = np.float32(DT)
    row = (
        np.float32(i == 0) + dt * p.C[i, 0],
        np.float32(i == 1) + dt * p.C[i, 1],
        np.float32(i == 2) + dt * p.C[i, 2],
    )
    return (
        dot(row, (p.F[0, 0], p.F[1, 0], p.F[2, 0])),
        dot(row, (p.F[0, 1], p.F[1, 1], p.F[2, 1])),
        dot(row, (p.F[0, 2], p.F[1, 2], p.F[2, 2])),
    )


@az.func
def affine_entry(p, f, i, j, pressure):
    stress = np.float32(SHEAR) * (dot(f[i], f[j]) - np.float32(i == j)) + pressure * np.float32(i == j)
    return p.C[i, j] / np.float32(CELLS) - np.float32(4 * DT * CELLS) * stress


@az.func
def affine_row(p, f, i, pressure):
    return (
        affine_entry(p, f, i, 0, pressure),
        affine_entry(p, f, i, 1, pressure),
        affine_entry(p, f, i, 2, pressure),
    )


@az.kernel
def to_grid(particles, momentum, mass):
    p = particles[az.index()]
    f = a, b, c = deformed_row(p, 0), deformed_row(p, 1), deformed_row(p, 2)
    for i in range(3):
        p.F[i, 0], p.F[i, 1], p.F[i, 2] = f[i]
    volume = dot(a, (b[1] * c[2] - b[2] * c[1], b[2] * c[0] - b[0] * c[2], b[0] * c[1] - b[1] * c[0]))
    pressure = np.float32(BULK) * math.log(volume)
    ax, ay, az_ = affine_row(p, f, 0, pressure), affine_row(p, f, 1, pressure), affine_row(p, f, 2, pressure)
    (bx, fx, wx), (by, fy, wy), (bz, fz, wz) = spline(p.x[0]), spline(p.x[1]), spline(p.x[2])
    vx, vy, vz = p.v[0], p.v[1], p.v[2]
    for i in range(3):
        for j in range(3):
            for k in range(3):
                weight, gap = (
                    wx[i] * wy[j] * wz[k],
                    (np.float32(i) - fx, np.float32(j) - fy, np.float32(k) - fz),
                )
                x, y, z = bx + i, by + j, bz + k
                momentum[x, y, z, 0] += weight * (vx + dot(ax, gap))
                momentum[x, y, z, 1] += weight * (vy + dot(ay, gap))
                momentum[x, y, z, 2] += weight * (vz + dot(az_, gap))
                mass[x, y, z] += weight


@az.func
def plus(row, factor, gap):
    return row[0] + factor * gap[0], row[1] + factor * gap[1], row[2] + factor * gap[2]


@az.kernel
def to_particles(particles, velocity):
    p = particles[az.index()]
    (bx, fx, wx), (by, fy, wy), (bz, fz, wz) = spline(p.x[0]), spline(p.x[1]), spline(p.x[2])
    v = cx = cy = cz = np.float32(0), np.float32(0), np.float32(0)
    for i in range(3):
        for j in range(3):
            for k in range(3):
                weight, gap = (
                    wx[i] * wy[j] * wz[k],
                    (np.float32(i) - fx, np.float32(j) - fy, np.float32(k) - fz),
                )
                x, y, z = bx + i, by + j, bz + k
                sx, sy, sz = (
                    weight * velocity[x, y, z, 0],
                    weight * velocity[x, y, z, 1],
                    weight * velocity[x, y, z, 2],
                )
                v = v[0] + sx, v[1] + sy, v[2] + sz
                cx, cy, cz = plus(cx, sx, gap), plus(cy, sy, gap), plus(cz, sz, gap)
    for axis in range(3):
        p.v[axis] = v[axis]
        p.C[0, axis], p.C[1, axis], p.C[2, axis] = (
            4 * CELLS * cx[axis],
            4 * CELLS * cy[axis],
            4 * CELLS * cz[axis],
        )
        p.x[axis] += DT * v[axis]
