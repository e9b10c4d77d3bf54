"""The examples in Taichi, with its own vectors and matrices, in the NumPy arrays' memory.

Each function takes the example's module, for its constants, and gives one with the arguments and result of its own.
"""

import math

import numpy as np
import taichi as ti
import user_kernels_taichi  # noqa: F401 (it starts Taichi)
from taichi.math import ivec3, mat3, vec3

Array, Vectors, Matrices = ti.types.ndarray(), ti.types.ndarray(vec3), ti.types.ndarray(mat3)


def molecular_dynamics(example):
    @ti.kernel
    def kernel(
        pos: Vectors, vel: Vectors, force: Vectors, counts: Array, members: Array, box: float, dt: float
    ):
        side = counts.shape[0]
        for i in pos:
            x, y, z = int(pos[i] * (side / box)) % side
            members[x, y, z, ti.atomic_add(counts[x, y, z], 1)] = i
        for i in pos:
            home, total = int(pos[i] * (side / box)), vec3(0)
            for neighbour in range(27):
                x, y, z = (home + ivec3(neighbour // 9, neighbour // 3 % 3, neighbour % 3) - 1) % side
                for slot in range(counts[x, y, z]):
                    j = members[x, y, z, slot]
                    d = pos[i] - pos[j]
                    d -= box * ti.round(d * (1 / box))
                    r = d.norm()
                    if j != i and r < example.CUTOFF:
                        s = 1 / (r * r)
                        total += 24 * s**4 * (2 * s**3 - 1) * d
            force[i] = total
        for i in pos:
            vel[i] = vel[i] + dt * force[i]
            pos[i] = (pos[i] + dt * vel[i]) % box

    def step(pos, vel, box, dt=0.002):
        cells = (int(box / example.CUTOFF),) * 3
        counts, members = np.zeros(cells, np.int32), np.empty((*cells, example.MOST_IN_CELL), np.int32)
        kernel(pos, vel, np.empty_like(pos), counts, members, box, dt)

    return {"step": step}


def k_means(example):
    rows = ti.types.ndarray(ti.types.vector(8, ti.f32))

    @ti.kernel
    def kernel(points: rows, centres: rows, label: Array, sums: rows, counts: Array):
        for i in points:
            least, best = math.inf, 0
            for k in range(centres.shape[0]):
                squared = (centres[k] - points[i]).norm_sqr()
                if squared < least:
                    least, best = squared, k
            label[i] = best
        ti.loop_config(serialize=True)  # which is many times quicker than atomics on so few sums
        for i in range(points.shape[0]):
            sums[label[i]] = sums[label[i]] + points[i]
            counts[label[i]] = counts[label[i]] + 1
        for k in centres:
            if counts[k] > 0:
                centres[k] = sums[k] / counts[k]

    def cluster(points, centres, steps):
        label = np.empty(len(points), np.int32)
        for _ in range(steps):
            kernel(points, centres, label, np.zeros_like(centres), np.zeros(len(centres), np.int32))
        return label

    return {"cluster": cluster}


def conjugate_gradient(example):
    @ti.kernel
    def begin(
        starts: Array, columns: Array, values: Array, scale: Array, b: Array, r: Array, p: Array
    ) -> ti.f64:
        residual = ti.f64(0.0)
        for i in b:
            for k in range(starts[i], starts[i + 1]):
                values[k] = values[k] * scale[i] * scale[columns[k]]
            r[i] = p[i] = b[i] * scale[i]
            residual += r[i] ** 2
        return residual

    @ti.kernel
    def step(
        starts: Array, columns: Array, values: Array, x: Array, r: Array, p: Array, q: Array, earlier: ti.f64
    ) -> ti.f64:
        curvature, residual = ti.f64(0.0), ti.f64(0.0)
        for i in x:
            total = ti.f64(0.0)
            for k in range(starts[i], starts[i + 1]):
                total += values[k] * p[columns[k]]
            q[i] = total
            curvature += p[i] * total
        length = earlier / curvature
        for i in x:
            x[i] = x[i] + length * p[i]
            r[i] = r[i] - length * q[i]
            residual += r[i] ** 2
        for i in x:
            p[i] = r[i] + residual / earlier * p[i]
        return residual

    def solve(starts, columns, values, scale, b, steps):
        x, r, p, q = np.zeros((4, len(b)))
        residual = begin(starts, columns, values, scale, b, r, p)
        for _ in range(steps):
            residual = step(starts, columns, values, x, r, p, q, residual)
        return x

    return {"solve": solve}


def option_price(example):
    drift = (example.RATE - example.VOLATILITY**2 / 2) / example.DATES
    shock, start = example.VOLATILITY * math.sqrt(1 / example.DATES), math.log(example.SPOT)

    @ti.kernel
    def kernel(paths: int) -> ti.types.vector(2, ti.f64):
        values, squares = ti.f64(0.0), ti.f64(0.0)
        for _ in range(paths):
            log_price, total = ti.f64(start), ti.f64(0.0)
            for _date in range(example.DATES):
                log_price += drift + shock * ti.randn(ti.f64)
                total += log_price
            value = ti.exp(-example.RATE) * ti.max(ti.exp(total / example.DATES) - example.STRIKE, 0)
            values += value
            squares += value * value
        return ti.Vector([values, squares])

    def price(paths):
        total, squares = kernel(paths)
        return total / paths, math.sqrt((squares / paths - (total / paths) ** 2) / (paths - 1))

    return {"price": price}


def ray_marcher(example):
    @ti.kernel
    def kernel(eye: vec3, light: vec3, centres: Vectors, radii: Array, colours: Vectors, picture: Vectors):
        size = picture.shape[0]
        for y, x in picture:
            direction = vec3(x - size / 2, size / 2 - y, size).normalized()
            travelled, thing = 0.0, -1
            for _ in range(example.STEPS):
                point = eye + travelled * direction
                least, thing = point[1], -1
                for k in range(radii.shape[0]):
                    distance = (point - centres[k]).norm() - radii[k]
                    if distance < least:
                        least, thing = distance, k
                travelled += least
                if least < example.NEAR or travelled > example.FAR:
                    break
            if travelled > example.FAR:
                picture[y, x] = vec3(0.1)
            elif thing < 0:
                picture[y, x] = colours[radii.shape[0]] * light[1]
            else:
                normal = (eye + travelled * direction - centres[thing]).normalized()
                picture[y, x] = colours[thing] * ti.max(normal.dot(light), 0.1)

    return {"draw": lambda scene, picture: kernel(vec3(scene.eye), vec3(scene.light), *scene[2:], picture)}


def material_point(example):
    cells, dt = example.CELLS, example.DT
    records = ti.types.ndarray(ti.types.matrix(8, 3, ti.f32))  # the rows are x, v, F and C

    @ti.func
    def stencil(x):
        base = int(x * cells - 0.5)
        place = x * cells - base
        return (
            base,
            place,
            ti.Matrix.rows([0.5 * (1.5 - place) ** 2, 0.75 - (place - 1) ** 2, 0.5 * (place - 0.5) ** 2]),
        )

    @ti.kernel
    def kernel(particles: records, momentum: Vectors, mass: Array):
        ti.loop_config(serialize=True)  # which is quicker than atomics on a few cores
        for n in range(particles.shape[0]):
            p, identity = particles[n], ti.Matrix.identity(float, 3)
            f = (identity + dt * p[5:8, :]) @ p[2:5, :]
            stress = (
                example.SHEAR * (f @ f.transpose() - identity)
                + example.BULK * ti.log(f.determinant()) * identity
            )
            affine = p[5:8, :] / cells - 4 * dt * cells * stress
            base, place, weights = stencil(p[0, :])
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                weight, node = weights[i, 0] * weights[j, 1] * weights[k, 2], base + ivec3(i, j, k)
                momentum[node] = momentum[node] + weight * (p[1, :] + affine @ (vec3(i, j, k) - place))
                mass[node] = mass[node] + weight
            for i, j in ti.static(ti.ndrange(3, 3)):
                particles[n][2 + i, j] = f[i, j]
        for node in ti.grouped(mass):
            if mass[node] > 0:
                v = momentum[node] / mass[node]
                v[1] = ti.max(v[1] - dt * example.GRAVITY, 0 if node[1] < 3 else -1e30)
                momentum[node] = v
        for n in particles:
            base, place, weights = stencil(particles[n][0, :])
            v, gradient = vec3(0), mat3(0)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                share = weights[i, 0] * weights[j, 1] * weights[k, 2] * momentum[base + ivec3(i, j, k)]
                v += share
                gradient += share.outer_product(vec3(i, j, k) - place)
            for j in ti.static(range(3)):
                particles[n][0, j] = particles[n][0, j] + dt * v[j]
                particles[n][1, j] = v[j]
                for i in ti.static(range(3)):
                    particles[n][5 + i, j] = 4 * cells * gradient[i, j]

    def step(particles):
        momentum, mass = np.zeros((cells, cells, cells, 3), np.float32), np.zeros((cells,) * 3, np.float32)
        kernel(particles.view(np.float32).reshape(-1, 8, 3), momentum, mass)

    return {"step": step}
