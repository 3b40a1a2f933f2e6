"""Generators for the operators whose results' sizes depend on data."""

from tests.compiler.oracles.pytorch_draws import draws


@draws("nonzero argwhere nonzero_numpy")
def nonzero(d):
    return [d.with_ties(d.shape()) if d.chance() else d.data(d.shape())]


@draws("masked_select")
def masked_select(d):
    shape = d.shape()
    return [d.data(d.narrowed(shape)), d.ordinary(d.narrowed(shape), "bool")]


@draws("_unique _unique2 unique_dim")
def unique(d):
    shape = d.shape(1, 3, least=1)
    d.is_symbolic &= d.name != "unique_dim"  # its slices need a fixed size
    axis = [d.axis(len(shape))] * (d.name == "unique_dim")
    return [d.with_ties(shape), *axis, True, True, *[True] * (d.name != "_unique")]
