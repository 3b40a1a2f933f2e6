"""Seeded choices of sizes, axes and elements, from which the tests of the model importers make their cases."""

import math
import random

import numpy as np

FLOATS = ("float16", "float32", "float64")
_ROUND_NUMBERS = (0.0, -0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 6.0, 10.0, 100.0, 1000.0, 8192.0, 1e-3, 1e-6)


class Generators(dict):
    """The generator of each operator, by name."""

    def draws(self, names):
        def declare(generator):
            self.update(dict.fromkeys(names.split(), generator))
            return generator

        return declare


class Draw:
    """One case. The same name and seed always give the same one."""

    def __init__(self, name, seed):
        self.name, self.seed = name, seed
        self.random = random.Random(f"{name} {seed}")
        self.numpy = np.random.default_rng(self.random.getrandbits(64))
        self.may_be_empty = self.chance(0.15)
        self.is_symbolic = self.chance(0.4)
        self.scale = self.pick(1, 1, 10, 300)  # the square of 300 is beyond float16
        self.dtype = "float32"
        self.floor = None  # below this size, an error counts as absolute. By default it is the largest result
        self.looseness = 1  # multiplies the tolerance of floats
        self.precision = "float64"  # the narrowest type that the operator's definition computes in
        self.integer_error = 0
        self.unsettled = None  # why no oracle can judge this case

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def between(self, lowest, highest):
        return self.random.randint(lowest, highest)

    def several(self, count, lowest, highest):
        return [self.between(lowest, highest) for _ in range(count)]

    def maybe(self, value):
        return value if self.chance() else None

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def size(self, least=0):
        return 0 if self.may_be_empty and not least and self.chance(0.3) else max(self.pick(1, 2, 3, 3, 4, 5, 7), least)

    def shape(self, lowest_rank=0, highest_rank=4, least=0):
        return [self.size(least) for _ in range(self.between(lowest_rank, highest_rank))]

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        if self.chance():
            return list(shape)
        return [self.pick(size, size, 1) for size in shape[self.between(0, len(shape)) :]]

    def axis(self, rank):
        return self.between(-max(rank, 1), max(rank, 1) - 1)

    def axes(self, rank, least=1):
        chosen = self.shuffled(range(rank))[: self.between(min(least, rank), rank)]
        return [axis - self.pick(0, rank) for axis in chosen]

    def parts(self, total, count):
        """So many sizes with this sum."""
        return np.diff([0, *sorted(self.several(count - 1, 0, total)), total]).tolist()

    def factors(self, shape):
        """Another shape with as many elements."""
        sizes = [*self.shuffled(shape), *[1] * self.between(0, 1)]
        cut = self.between(0, len(sizes))
        return self.shuffled([math.prod(sizes[:cut]), *sizes[cut:]])

    def integers(self, shape, lowest, highest, dtype="int64"):
        return np.asarray(self.numpy.integers(lowest, highest, shape, dtype, endpoint=True))

    def uniform(self, shape, lowest, highest, dtype=None):
        """Float32 holds them all, so an oracle without doubles can be given the same numbers."""
        return np.asarray(self.numpy.uniform(lowest, highest, shape), np.float32).astype(dtype or self.dtype)

    def ordinary(self, shape, dtype=None, scale=None):
        """Finite elements, for operators that add many up."""
        dtype, scale = np.dtype(dtype or self.dtype), scale or self.scale
        if dtype.kind == "f":
            return self.uniform(shape, -2 * scale, 2 * scale, dtype)
        if dtype.kind == "b":
            return self.integers(shape, 0, 1, dtype)
        return self.integers(shape, max(-4 * scale, np.iinfo(dtype).min), min(4 * scale, np.iinfo(dtype).max), dtype)

    def extreme(self, shape, dtype=None, nan=True):
        """Ordinary elements, mixed with round numbers and with the ends of the type's range."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            limits = np.finfo("float16" if dtype == "float16" else "float32")
            sizes = [*_ROUND_NUMBERS, limits.max, limits.max / 3, limits.smallest_normal, np.inf, *[np.nan] * nan]
            special = [sign * float(size) for size in sizes for sign in (1, -1)]
        elif dtype.kind == "b":
            special = [False, True]
        else:
            limits = np.iinfo(dtype)
            near = (0, 1, -1, 2, limits.min, limits.min + 1, limits.max, limits.max - 1, 2**24 + 1, 2**53 + 1)
            special = [each for each in near if limits.min <= each <= limits.max]
        chosen = self.numpy.choice(np.array(special, "float32" if dtype.kind == "f" else dtype), shape).astype(dtype)
        return np.where(self.numpy.random(shape) < 0.5, chosen, self.ordinary(shape, dtype))

    def with_ties(self, shape, dtype=None):
        return self.integers(shape, 0, 3).astype(dtype or self.dtype) if self.chance() else self.ordinary(shape, dtype)

    def distinct_places(self, shape, axis, size):
        """Indices below `size` that do not repeat along the axis."""
        whole = [*shape[:axis], size, *shape[axis + 1 :]]
        return self.numpy.random(whole).argsort(axis).take(range(shape[axis]), axis)

    def einsum(self):
        """An equation, and the shapes of its operands."""
        sizes, batch = {letter: self.size() for letter in "ijkL"}, self.shape(0, 2) if self.chance(0.3) else None
        terms = ["".join(self.random.choices("ijkL", k=self.between(0, 3))) for _ in range(self.between(1, 3))]
        dots, letters = "" if batch is None else "...", sorted(set("".join(terms)))
        kept = "".join(self.shuffled(letters)[: self.between(0, len(letters))])
        equation = ",".join(dots + term for term in terms) + self.pick("", f"->{dots}{kept}", f" -> {kept}{dots}")
        return equation, [[*(batch or []), *(sizes[letter] for letter in term)] for term in terms]
